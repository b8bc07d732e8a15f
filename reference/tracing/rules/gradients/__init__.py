"""Rules for the operators that autograd calls in a backward pass.

Most such operators need no rule, since PyTorch decomposes them. Those here have no decomposition,
or one whose bounds would admit only one way to compute them. `grad` or dy is the incoming gradient,
and a *slope* is a derivative. rules/__init__.py shows how to read a rule.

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
