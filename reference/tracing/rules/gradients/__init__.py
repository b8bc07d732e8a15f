"""The backward operators whose decompositions are missing, or admit only one way to compute them.

activations.py  slopes that are chosen by a comparison
convolution.py  the gradients of the input, the weight and the bias
losses.py       the negative log-likelihood
norms.py        layer, group and batch norm
softmax.py      softmax, alone or inside attention
"""

from opcert.reference.tracing.rules.gradients import (  # noqa: F401 (each declares its rules)
    activations,
    convolution,
    losses,
    norms,
    softmax,
)
