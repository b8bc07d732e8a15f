"""The bounds of each ATen operator. An operator that has no rule here is decomposed by PyTorch.

A rule adapts the operator's arguments onto reference/primitives/.

step.py       what a rule is given, and how it is declared
integers.py   integers and masks, which PyTorch computes exactly
freedoms/     what a kernel may do across several steps, such as collecting like terms
elementwise/  arithmetic, elementary functions, comparisons, casts and activations
reducing/     sums, contractions, softmax, norms, pooling and sorts
indexing/     views, gathers, scatters and interpolation
gradients/    the operators that autograd calls for convolution, softmax, norms and activations
"""

from typing import Any

from opcert.backends.torch.internals import schema_of
from opcert.reference.tracing.rules import (  # noqa: F401 (each declares its rules)
    elementwise,
    gradients,
    indexing,
    reducing,
)
from opcert.reference.tracing.rules.step import RULES

__all__ = ["RULES", "has_rule"]


def has_rule(overload: Any) -> bool:
    namespace, _, name = schema_of(overload).name.partition("::")
    return namespace == "aten" and name in RULES and RULES[name].takes(overload)
