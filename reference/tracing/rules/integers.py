"""Integers and masks. They are exact, unless they come from a float that is near a step."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from opcert.backends.torch.tensors import to_numpy, to_tensor
from opcert.reference.arithmetic.combining import either
from opcert.reference.arithmetic.real import Real, Settled, settled_later
from opcert.reference.primitives import elementwise
from opcert.reference.primitives.elementwise import clip
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.step import Step, Value, rule
from opcert.specs.dtypes import DTYPES, Array, DType, is_float, limits


def called(node: Node, tensor_of: Callable[[Node], torch.Tensor], **changes: Any) -> Array:
    """What PyTorch gives for a node, with a tensor in place of each operand."""

    def argument(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(argument, value))
        return tensor_of(value) if isinstance(value, Node) else value

    args = {name: argument(value) for name, value in (node.args | changes).items()}
    if args.get("device") is not None:
        args["device"] = torch.device("cpu")
    result = node.function(**args)
    return to_numpy(result[node.output] if isinstance(result, list | tuple) else result)


def plain(step: Step, node: Node) -> torch.Tensor:
    """A node's exact value, in its own dtype."""
    value = step.value(node)
    return to_tensor(value.value.astype(node.dtype) if isinstance(value, Real) else value)


def doubt(step: Step, node: Node) -> Array:
    """Marks the elements of a node on which right kernels may differ."""
    if not isinstance(step.value(node), Real):
        return np.zeros((), bool)
    lo, hi, open = step.real(node).settled()
    return np.asarray(open | (lo < hi))


def by_torch(step: Step) -> Value:
    """For a result that is not a float, and has no rule. Open: it depends on a doubtful element."""
    node = step.node
    values, open = called(node, partial(plain, step)), np.zeros((), bool)
    for operand in node.operands:
        open = open | (doubt(step, operand) if node.pointwise else doubt(step, operand).any())
    return Real(values, step.precision).open_where(open) if open.any() else values


def between(step: Step, value: Array, lo: Array, hi: Array, dtype: DType | None = None) -> Value:
    """Whole numbers, of which a right kernel may give any from `lo` to `hi`."""
    value, lo, hi = np.broadcast_arrays(value, lo, hi)
    if np.array_equal(lo, hi):
        return value.astype(dtype or step.node.dtype)
    exact = step.precision.exact
    bounds = Settled(lo.astype(exact), hi.astype(exact), np.zeros(value.shape, bool))
    return settled_later(value, step.precision, lambda: bounds)


def compared(step: Step, name: str, a: Real, b: Real) -> Value:
    """a < b and the like, by the name of the ATen operator."""
    if name in ("gt", "ge"):
        return compared(step, name.replace("g", "l"), b, a)
    (lo, hi, open), (low, high, also_open) = a.settled(), b.settled()
    if name in ("lt", "le"):
        below = np.less if name == "lt" else np.less_equal
        value, surely, maybe = below(a.value, b.value), below(hi, low), below(lo, high)
    else:
        value, surely = a.value == b.value, (lo == high) & (hi == low)
        maybe = (lo <= high) & (low <= hi)
        if name == "ne":
            value, surely, maybe = ~value, ~maybe, ~surely
    open = open | also_open
    return between(step, value, surely & ~open, maybe | open, np.dtype(bool))


@rule("lt", "le", "gt", "ge", "eq", "ne", exact=True)
def comparison(step: Step, x: Node, other: Any) -> Value:
    right = step.real(other) if isinstance(other, Node) else step.number(other, x.dtype)
    return compared(step, step.node.op, step.real(x), right)


@rule("isnan", "isinf", "isposinf", "isneginf", exact=True)
def is_special(step: Step, x: Node) -> Value:
    test, real = getattr(np, step.node.op), step.real(x)
    lo, hi, open = real.settled()
    surely, maybe = test(lo) & test(hi) & ~open, test(lo) | test(hi) | open
    return between(step, test(real.value), surely, maybe)


@rule("_to_copy", exact=True)
def cast(step: Step, x: Node) -> Value:
    """Open: a float that does not fit the integer dtype, which C leaves undefined."""
    dtype = step.node.dtype
    if x.dtype == dtype:
        return step.unrounded(x) if isinstance(step.value(x), Real) else step.value(x)
    if step.is_float:
        source = Step(x, step.precision, step.held).real(x)
        step.rounds = not _holds_all(dtype, x.dtype, source)
        if dtype == DTYPES["float8_e4m3fn"]:  # it has no infinity, so it gives NaN or saturates
            return either(source, clip(source, -limits(dtype).max, limits(dtype).max))
        return source
    real = step.real(x)
    if dtype.kind == "b":
        return compared(step, "ne", real, real.lift(0))
    info = np.iinfo(dtype)
    whole = real.apply(np.trunc)
    lo, hi, open = whole.settled()
    if (open := open | ~((lo >= info.min) & (hi < float(info.max + 1)))).any():
        return whole.open_where(open)
    return between(step, whole.value, lo, hi)


def _holds_all(dtype: DType, source: DType, values: Real) -> bool:
    if is_float(source):
        own, other = limits(dtype), limits(source)
        return own.digits >= other.digits and own.max >= other.max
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
