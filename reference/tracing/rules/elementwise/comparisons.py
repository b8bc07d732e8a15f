"""Comparisons, casts and roundings to whole numbers, which may go either way near a threshold."""

from typing import Any

import numpy as np

from opcert.reference.arithmetic.combining import either
from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives import elementwise
from opcert.reference.primitives.elementwise import clip
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.integers import between
from opcert.reference.tracing.rules.step import Step, Value, rule
from opcert.specs.dtypes import DTYPES, DType, is_float, limits

_MIRRORED = {"gt": "lt", "ge": "le"}


def compared(step: Step, name: str, a: Real, b: Real) -> Value:
    """The mask a < b, or another comparison, by the `name` of its ATen operator.

    Where the bounds of a and b allow both answers, the result is uncertain. It is then a `Real`
    that accepts both 0 and 1, and otherwise a plain array.
    """
    if name in _MIRRORED:
        return compared(step, _MIRRORED[name], b, a)
    a_lo, a_hi, a_open = a.settled()
    b_lo, b_hi, b_open = b.settled()
    # `surely`: true for all values within the bounds. `maybe`: true for some of them.
    if name in ("lt", "le"):
        below = np.less if name == "lt" else np.less_equal
        value = below(a.value, b.value)
        surely = below(a_hi, b_lo)
        maybe = below(a_lo, b_hi)
    else:
        value = a.value == b.value
        surely = (a_lo == b_hi) & (a_hi == b_lo)
        maybe = (a_lo <= b_hi) & (b_lo <= a_hi)
        if name == "ne":
            value, surely, maybe = ~value, ~maybe, ~surely
    open = a_open | b_open
    return between(step, value, surely & ~open, maybe | open, np.dtype(bool))


@rule("lt", "le", "gt", "ge", "eq", "ne", exact=True)
def comparison(step: Step, x: Node, other: Any) -> Value:
    right = step.real(other) if isinstance(other, Node) else step.number(other, x.dtype)
    return compared(step, step.node.op, step.real(x), right)


@rule("isnan", "isinf", "isposinf", "isneginf", exact=True)
def is_special(step: Step, x: Node) -> Value:
    test, real = getattr(np, step.node.op), step.real(x)
    lo, hi, open = real.settled()
    surely = test(lo) & test(hi) & ~open
    maybe = test(lo) | test(hi) | open
    return between(step, test(real.value), surely, maybe)


@rule("_to_copy", exact=True)
def cast(step: Step, x: Node) -> Value:
    """x converted to the node's dtype.

    Open: a float that does not fit an integer dtype, which C leaves undefined.
    """
    dtype = step.node.dtype
    if x.dtype == dtype:
        return step.unrounded(x) if isinstance(step.value(x), Real) else step.value(x)
    if step.is_float:
        # x is read in its own dtype. The rounding into the new one is added by later steps.
        source = Step(x, step.precision, step.held).real(x)
        step.rounds = not _is_exact_cast(dtype, x.dtype, source)
        if dtype == DTYPES["float8_e4m3fn"]:  # it has no infinity, so it gives NaN or saturates
            return either(source, clip(source, -limits(dtype).max, limits(dtype).max))
        return source
    real = step.real(x)
    if dtype.kind == "b":
        return compared(step, "ne", real, real.lift(0))
    info = np.iinfo(dtype)
    whole = real.apply(np.trunc)
    lo, hi, open = whole.settled()
    fits = (lo >= info.min) & (hi < float(info.max + 1))
    open = open | ~fits
    if open.any():
        return whole.open_where(open)
    return between(step, whole.value, lo, hi)


def _is_exact_cast(dtype: DType, source: DType, values: Real) -> bool:
    """Whether a cast from the dtype `source` to the float `dtype` leaves these values exact."""
    if is_float(source):
        new, old = limits(dtype), limits(source)
        return new.digits >= old.digits and new.max >= old.max
    return bool(np.all(np.abs(values.value) <= 2.0 ** limits(dtype).digits))


@rule("copy", exact=True)
def copy(step: Step, target: Node, src: Node) -> Value:
    return cast(step, src)


@rule("floor", "ceil", "trunc", "round", exact=True)
def to_whole(step: Step, x: Node) -> Real:
    return step.real(x).apply(getattr(np, step.node.op))


@rule("sign", "sgn", exact=True)
def sign(step: Step, x: Node) -> Real:
    return elementwise.sign(step.real(x))
