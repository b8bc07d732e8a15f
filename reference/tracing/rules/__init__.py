"""The bounds of each ATen operator. An operator that has no rule here is decomposed by PyTorch.

A rule adapts the operator's arguments onto reference/primitives/. How to read one:

    @rule("leaky_relu")
    def leaky_relu(step, x, negative_slope):
        return activations.leaky_relu(step.real(x), step.real(negative_slope))

After `step` comes ATen's first argument, under any name, and then the others under the names of
its schema. A tensor arrives as a `Node`, and `step` gives its value:

step.real(x)       x as a `Real`, allowing for its rounding into its dtype
step.unrounded(x)  x before that rounding, for a rule that only picks or moves elements
step.factor(x)     as `real`, but a kernel may have computed a number such as 1/√d itself
step.value(x)      x as its rule gave it, which is a plain array for exact integers and masks
step.node          the result's node, with its `op`, `shape`, `dtype` and `args`
step.is_alone      whether a kernel has no other step to fuse this one with

`exact=True` says that the operator rounds nothing. A rule for several results returns a tuple. Any
result may be a function, which is called only if it is needed. `node.comes_from` and
`node.goes_into` look at earlier and later steps. "Open:" in a docstring lists the elements for
which any result is accepted, and u is the largest relative error of one rounding.

An integer or a mask is *uncertain* if right kernels may differ on it. It is then a `Real` too.
primitives/__init__.py lists the methods of `Real` that add error, such as `within_roundings`.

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
    """Whether an ATen overload has a rule that takes all of its arguments."""
    namespace, _, name = schema_of(overload).name.partition("::")
    return namespace == "aten" and name in RULES and RULES[name].takes(overload)
