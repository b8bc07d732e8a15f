"""What a rule is given, and how it is declared.

A rule returns its result before the rounding into the node's dtype. `Step.rounds` records that this
rounding is still to come, and `Step.real` adds its error when a later rule reads the value.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np

from opcert.backends.torch.internals import schema_of
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset, with_signs_kept
from opcert.reference.tracing.graph import VIEW, WRITE, Node
from opcert.specs.dtypes import Array, DType, is_float, limits, rounded

F = TypeVar("F", bound=Callable[..., Any])

#: Floats are `Real`s. Integers and masks are arrays, unless right kernels may differ on them.
Value = Real | Array

#: A rule is not given these arguments, since the node's shape and dtype show their effect.
_IMPLIED = {"dtype", "keepdim", "layout", "device", "pin_memory", "memory_format", "non_blocking"}
#: A step in the working precision is allowed this many roundings, so that a kernel may rearrange
#: it.
WIDE_ROUNDINGS = 2
#: A kernel may compute a constant such as 1/√d itself, with an error of this many ULP.
_CONSTANT_ULPS = 2


@dataclass
class NodeValue:
    """The value of a node."""

    value: Value
    #: Whether the value has yet to be rounded into the node's dtype.
    rounds: bool
    #: The value after that rounding, kept once a step has asked for it.
    stored: Real | None = None


class Step:
    """The node that a rule is to compute, with the values of the nodes before it."""

    def __init__(self, node: Node, precision: Precision, held: dict[Node, NodeValue]) -> None:
        self.node = node
        self.precision = precision
        #: The value of each earlier node.
        self.held = held
        self.is_float = is_float(node.dtype)
        #: Whether the result has yet to be rounded into the node's dtype.
        self.rounds = False

    @property
    def is_alone(self) -> bool:
        """Whether the operands are exact, and no later step computes with the result.

        A kernel then has no other step to fuse this one with. So the step gets the bounds of the
        built-in operator, which for some operators are tighter than those of a fused step.
        """
        if self.node.is_intermediate:
            return False
        return all(x.is_exact and x.open is None for x in map(self.real, self.node.operands))

    def value(self, node: Node) -> Value:
        """A node's value as its rule gave it, before any rounding."""
        return self.held[node].value

    def real(self, operand: Any) -> Real:
        """A node or a number as a `Real`, whose bounds allow for its rounding into its dtype."""
        if not isinstance(operand, Node):
            return self.number(operand, self.node.dtype)
        held = self.held[operand]
        if held.stored is None:
            held.stored = self._lifted(held.value)
            if held.rounds and is_float(operand.dtype):
                held.stored = stored(held.stored, operand.dtype)
        # PyTorch first converts an integer, or a tensor of rank 0, to the dtype of the result.
        if self.is_float and _digits(operand.dtype) > _digits(self.node.dtype):
            return _converted(held.stored, self.node.dtype)
        return held.stored

    def unrounded(self, operand: Any) -> Real:
        """An operand before its rounding, for a rule that only picks or moves elements.

        Rounding before or after such a step is the same, so the step takes over the pending
        rounding, and it is counted only once. An operand of another dtype is given as by `real`.
        """
        if not isinstance(operand, Node) or operand.dtype != self.node.dtype:
            return self.real(operand)
        self.rounds |= self.held[operand].rounds
        return self._lifted(self.value(operand))

    def number(self, value: float, dtype: DType) -> Real:
        """A Python number, which a kernel may round to its working precision, or to `dtype`."""
        real = Real(value, self.precision)
        return _converted(real, dtype if is_float(dtype) else self.precision.working)

    def factor(self, operand: Any) -> Real:
        """As `real`, with more error for an inexact Python number, which a kernel may compute."""
        real = self.real(operand)
        is_constant = not isinstance(operand, Node) and not real.is_exact
        return real.within_ulps(_CONSTANT_ULPS) if is_constant else real

    def _lifted(self, value: Value) -> Real:
        return value if isinstance(value, Real) else Real(value, self.precision)


def _digits(dtype: DType) -> int:
    """The number of significant bits of a dtype."""
    if is_float(dtype):
        return limits(dtype).digits
    return 1 if dtype.kind == "b" else 8 * dtype.itemsize


def _converted(real: Real, dtype: DType) -> Real:
    """Widens the bounds for a possible rounding into `dtype` or the working precision.

    The narrower of the two counts. Values that it represents exactly are returned unchanged.
    """
    narrowest = min(dtype, real.precision.working, key=_digits)
    if real.is_exact and np.array_equal(rounded(real.value, narrowest), real.value, equal_nan=True):
        return real
    return real.maybe_stored(narrowest)


def stored(real: Real, dtype: DType) -> Real:
    """Widens a result's bounds by the error of rounding it into `dtype`.

    The full relative error is allowed in both directions, since a kernel may round a multiple of
    the value, as flash attention does. There are two exceptions. If `dtype` is not narrower than
    the working precision, an exact value that needs no rounding stays exact. And rounding into 8
    bits is the very job of a quantiser, so that rounding must be done, and to nearest.
    """
    precision = real.precision
    if dtype.itemsize == 1:
        return real.apply(lambda x: rounded(x, dtype).astype(precision.exact))
    is_narrow = _digits(dtype) < _digits(precision.working)
    dtype = dtype if is_narrow else precision.working
    info = limits(dtype)
    u = 2.0**-info.digits * (1 if is_narrow else WIDE_ROUNDINGS)
    underflow = info.tiny if precision.flushes else info.least

    def bounds(select: Subset) -> list[Interval]:
        lo, hi = real.hull(select)
        low = np.minimum(lo * (1 + u), lo * (1 - u)) - underflow
        high = np.maximum(hi * (1 + u), hi * (1 - u)) + underflow
        low, high = with_signs_kept((lo, hi), low, high)
        if is_narrow:  # the rounding may overflow
            np.copyto(low, -np.inf, where=low < -info.max)
            np.copyto(high, np.inf, where=high > info.max)
        elif np.count_nonzero(is_point := lo == hi):
            exact = is_point & (lo.astype(dtype) == lo)
            return [(np.where(exact, lo, low), np.where(exact, hi, high))]
        return [(low, high)]

    return real.with_bounds(bounds)


@dataclass(frozen=True)
class AtenRule:
    """A function that `@rule` has declared, with its options."""

    #: It is called with the step, the first argument, and the others by their schema's names.
    function: Callable[..., Any]
    #: Whether the result needs no rounding into the node's dtype.
    exact: bool
    #: False for a view and a write, which the recorder makes.
    is_aten: bool

    def takes(self, overload: Any) -> bool:
        """Whether the rule knows all the overload's arguments. If not, PyTorch decomposes it."""
        return not self.is_aten or _binds(self.function, overload)

    def apply(self, step: Step) -> Value:
        """Calls the rule, and returns the one result that the step's node stands for."""
        (_, first), *others = step.node.args.items()
        step.rounds = not self.exact
        result = self.function(step, first, **{k: v for k, v in others if k not in _IMPLIED})
        if isinstance(result, tuple):
            result = result[step.node.output]
        value: Value = result() if callable(result) else result
        return value


@cache
def _binds(function: Callable[..., Any], overload: Any) -> bool:
    """Whether a rule can be called with a step, a first argument and the overload's others."""
    names = [argument.name for argument in schema_of(overload).arguments[1:]]
    try:
        inspect.signature(function).bind(None, None, **{n: 0 for n in names if n not in _IMPLIED})
    except TypeError:
        return False
    return True


RULES: dict[str, AtenRule] = {}


def rule(*names: str, exact: bool = False) -> Callable[[F], F]:
    """Declare the bounds of these ATen operators. `exact` says that they round nothing.

    For several results, the function returns a tuple. An item of it may be a function of no
    arguments, which is called only if that result is needed.
    """

    def declare(function: F) -> F:
        for name in names:
            RULES[name] = AtenRule(function, exact, is_aten=name not in (VIEW, WRITE))
        return function

    return declare


def axes_of(dim: Any, x: Node | Real) -> tuple[int, ...]:
    """The axes that a reduction's `dim` names. None and an empty list mean all of them."""
    rank = len(x.shape)
    if not rank:
        return ()
    dims = [dim] if isinstance(dim, int) else dim
    return tuple(sorted(axis % rank for axis in dims or range(rank)))
