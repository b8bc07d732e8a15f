"""The bounds of each ATen operator. An operator that has no rule here is decomposed by PyTorch.

step.py          what a rule is given, and how it is declared
integers.py      integers and masks, which PyTorch computes exactly; comparisons and casts
movement.py      views, copies, gathers and joins
arithmetic.py    + - × ÷, powers and elementary functions
rearranging.py   what it may cost to collect like terms, or to move constants
choices.py       where, clamp and the like
activations.py   gelu, silu and the like
reductions.py    sums, extrema, products and norms of vectors
contractions.py  matmul, convolution, and operators that add up parts of their input
operands.py      their operands in 16 bits; block_scales.py has scales that wait for the sum
softmax.py       softmax, and its place in attention
written_out.py   a softmax or a sigmoid that is written out with exp
norms.py         layer, group and batch norm, and variances
pooling.py       the greatest and the mean of windows
ordering.py      sort and topk
scans.py         running extrema, and logcumsumexp
segments.py      scatter_reduce and embedding_bag
resizing.py      linear and cubic interpolation
quantised.py     matmul of scaled float8
gradients/       the operators that autograd calls for convolution, softmax, norms and activations
"""

from typing import Any

from opcert.reference.tracing.rules import (  # noqa: F401 (each declares its rules)
    activations,
    arithmetic,
    choices,
    contractions,
    gradients,
    integers,
    movement,
    norms,
    ordering,
    pooling,
    quantised,
    reductions,
    resizing,
    scans,
    segments,
    softmax,
)
from opcert.reference.tracing.rules.step import RULES

__all__ = ["RULES", "has_rule"]


def has_rule(overload: Any) -> bool:
    namespace, _, name = overload._schema.name.partition("::")
    return namespace == "aten" and name in RULES and RULES[name].takes(overload)
