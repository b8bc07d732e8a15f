"""Makes Triton's interpreter compute as a GPU does, above all in bfloat16.

The interpreter holds bfloat16 as uint16 and computes on the bit patterns. Given a real bfloat16
dtype, NumPy gets most operations right by itself, and the wrappers here see to the rest. Where
float16 or float8 has the same fault, they get the same fix.

Each wrapper takes the interpreter's own function, and then that function's arguments. `Private`, in
internals.py, says which function that is. A *handle* is the interpreter's record of a value: a
NumPy array as `data`, and Triton's `dtype`.
"""

import ctypes
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opcert.backends.base import Unsupported
from opcert.backends.triton.internals import Patch, Private, language, new_handle
from opcert.specs.dtypes import DTYPES, Array, bits, limits, rounded

_BFLOAT16 = DTYPES["bfloat16"]
#: By Triton's names.
_FLOATS = {
    "fp8e4nv": DTYPES["float8_e4m3fn"],
    "fp8e5": DTYPES["float8_e5m2"],
    "bf16": _BFLOAT16,
    "fp16": DTYPES["float16"],
    "fp32": DTYPES["float32"],
    "fp64": DTYPES["double"],
}
_BITWISE: dict[str, np.ufunc] = {
    "triton.language.standard._xor_combine": np.bitwise_xor,
    "triton.language.standard._or_combine": np.bitwise_or,
}
_INTEGERS = {f"{sign}{width}" for sign in "iu" for width in (8, 16, 32, 64)}
#: `tl.max`, `tl.argmax` and their like pass over NaN.
_SKIPPING_NAN: dict[Any, Any] = {
    np.min: np.nanmin,
    np.max: np.nanmax,
    np.argmin: np.nanargmin,
    np.argmax: np.nanargmax,
}


def patches() -> list[Patch]:
    wrappers: dict[Private, Callable[..., Any]] = {
        Private.NUMPY_DTYPE: _numpy_dtype,
        Private.CONVERT_FLOAT: _convert_float,
        Private.LOAD: _on_bits,
        Private.STORE: _on_bits,
        Private.ATOMIC_CAS: _on_bits,
        Private.ATOMIC_RMW: _on_bits,
        Private.RUN_GRID: _run_grid,
        Private.CAST: _cast,
        Private.BINARY: _elementwise,
        Private.TERNARY: _elementwise,
        Private.FMA: _fma,
        Private.ATOMIC: _atomic,
        Private.MIN_OR_MAX: _min_or_max,
        Private.SUM: _sum,
        Private.CUMSUM: partial(_scan, np.add),
        Private.CUMPROD: partial(_scan, np.multiply),
        # These two round after each element in turn, which loses far more than a GPU's tree.
        Private.CUSTOM_REDUCE: _custom_reduce,
        Private.CUSTOM_SCAN: partial(_not_in_bfloat16, "tl.associative_scan with its own function"),
    }
    if Private.SCALED_DOT.exists():  # it goes through float16
        wrappers[Private.SCALED_DOT] = partial(_not_in_bfloat16, "tl.dot_scaled")
    return [name.wrapped_by(wrapper) for name, wrapper in wrappers.items()]


def _numpy_dtype(original: Any, dtype: Any) -> Any:
    """Map Triton's bf16 to a real bfloat16 dtype, and not to uint16."""
    return _BFLOAT16 if dtype.scalar.name == "bf16" else original(dtype)


def _on_bits(original: Any, *args: Any) -> Any:
    """Call a load, store or atomic with contiguous arrays, and with bfloat16 as uint16.

    These functions are in C++, and take nothing else.
    """
    plain_args: list[Any] = []
    has_bfloat16 = False
    for arg in args:
        if isinstance(arg, np.ndarray):
            arg = np.asarray(arg, order="C")
        if getattr(arg, "dtype", arg) is _BFLOAT16:  # such an array, or the dtype itself
            has_bfloat16 = True
            arg = np.dtype(np.uint16) if arg is _BFLOAT16 else bits(arg)
        plain_args.append(arg)
    result = original(*plain_args)
    return result.view(_BFLOAT16) if has_bfloat16 and result is not None else result


def _not_in_bfloat16(what: str, original: Any, owner: Any, *args: Any) -> Any:
    """Decline the operation `what` if an operand is bfloat16, and otherwise run it as usual."""
    operands = args[0] if isinstance(args[0], (tuple, list)) else args
    if any(str(getattr(operand, "dtype", "")) == "bf16" for operand in operands):
        raise Unsupported(f"Triton's interpreter cannot compute {what} in bfloat16")
    return original(owner, *args)


def _custom_reduce(original: Any, ops: Any, operands: Any) -> Any:
    """The interpreter calls a reduction's function for each element, which makes `tl.sort` slow."""
    function = ops.combine_fn.fn
    combine = _BITWISE.get(f"{function.__module__}.{function.__name__}")
    if not combine:
        return _not_in_bfloat16("tl.reduce with its own function", original, ops, operands)
    (x,) = operands
    result = combine.reduce(x.handle.data, ops.axis, keepdims=ops.keep_dims)
    return [ops.to_tensor(result, x.dtype)]


def _convert_float(_original: Any, data: Array, source: Any, target: Any, mode: Any) -> Array:
    """Convert between two float types: toward zero in the mode RTZ, and otherwise to nearest."""
    if not {source.name, target.name} <= _FLOATS.keys():
        raise Unsupported(f"Triton's interpreter cannot convert {source} to {target}")
    wide = np.float64 if source.name == "fp64" else np.float32
    values = data.view(_FLOATS[source.name]).astype(wide)
    return _narrowed(values, target, toward_zero=getattr(mode, "name", None) == "RTZ")


def _cast(original: Any, builder: Any, value: Any, dtype: Any) -> Any:
    """Cast to bfloat16 or float8 with one correct rounding. Other casts are left as they are."""
    if dtype.scalar.name not in ("bf16", "fp8e4nv", "fp8e5"):
        return original(builder, value, dtype)
    wide = np.longdouble if value.data.dtype.kind in "iu" else np.float64  # either is exact
    return new_handle(_narrowed(value.data.astype(wide), dtype.scalar), dtype.scalar)


def _narrowed(values: Array, target: Any, toward_zero: bool = False) -> Array:
    """Numbers rounded once to a Triton float type. As on a GPU, float8 saturates."""
    dtype = _FLOATS[target.name]
    is_float8 = dtype.itemsize == 1
    if is_float8:
        values = np.clip(values, -limits(dtype).max, limits(dtype).max)
    result = rounded(values, dtype)
    if toward_zero:
        has_grown = np.abs(result.astype(values.dtype)) > np.abs(values)
        result = np.asarray(bits(result) - has_grown)  # one step back toward zero
    return result.view(np.uint8 if is_float8 else dtype)  # the interpreter holds float8 as bytes


def _run_grid(original: Any, executor: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Give each number among the arguments the type that the compiler gives it.

    The interpreter ignores annotations, lets a float become bfloat16, and holds an integer from
    2^31 to 2^32 as unsigned.
    """
    tl = language()
    parameters = inspect.signature(executor.fn).parameters

    def typed(name: str, value: Any) -> Any:
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if not is_number or name in executor.constexprs:
            return value
        annotation = parameters[name].annotation if name in parameters else ""
        hint = Private.TYPE_OF_ANNOTATION.get()(annotation)
        if isinstance(value, float):
            dtype = tl.float64 if hint == "fp64" else tl.float32
        elif hint in _INTEGERS:
            dtype = tl.str_to_ty(hint, None)
        elif 1 << 31 <= value < 1 << 32:
            dtype = tl.int64
        else:
            return value
        data = np.array([value]).astype(Private.NUMPY_DTYPE.get()(dtype))
        return tl.tensor(new_handle(data, dtype), dtype)

    for parameter in list(parameters.values())[len(args) :]:
        if isinstance(parameter.default, float):
            kwargs.setdefault(parameter.name, parameter.default)
    typed_args = [*map(typed, parameters, args), *args[len(parameters) :]]
    typed_kwargs = {name: typed(name, value) for name, value in kwargs.items()}
    return original(executor, *typed_args, **typed_kwargs)


def _elementwise(original: Any, builder: Any, first: Any, *args: Any) -> Any:
    """Run a binary or ternary operation, and correct the dtype of its result."""
    if first.dtype.name.startswith("fp8"):  # it would compute on the bit patterns
        raise Unsupported("Triton's interpreter cannot compute in float8")
    result = original(builder, first, *args)
    if result.data.dtype == bool:  # a comparison is labelled with the type of its operands
        result.dtype = language().int1
    elif result.dtype.name == "bf16":
        result.data = result.data.astype(_BFLOAT16, copy=False)
    return result


def _fma(original: Any, builder: Any, x: Any, y: Any, z: Any) -> Any:
    """x·y + z, rounded once. The product of two narrower floats is exact in float64."""
    dtype = z.dtype.scalar
    if dtype.name not in ("bf16", "fp16", "fp32"):
        return original(builder, x, y, z)
    product = x.data.astype(np.float64) * y.data.astype(np.float64)
    addend = z.data.astype(np.float64)
    total = product + addend
    # What that sum lost to rounding, exactly, by Knuth's TwoSum.
    kept_addend = total - product
    lost = (product - (total - kept_addend)) + (addend - kept_addend)
    # Round to odd: if the sum is inexact and its last bit is even, move it one step toward the
    # exact value. The second rounding, below, then cannot mistake it for a tie.
    must_move = (np.abs(lost) > 0) & (bits(total) % 2 == 0)
    total = np.where(must_move, np.nextafter(total, np.copysign(np.inf, lost)), total)
    return new_handle(rounded(total, _FLOATS[dtype.name]), dtype)


def _atomic(
    original: Any, builder: Any, op: Any, pointer: Any, value: Any, mask: Any, *rest: Any
) -> Any:
    """An atomic add in bfloat16, one element at a time. Returns the old values, as atomics do."""
    if value.data.dtype != _BFLOAT16:
        return original(builder, op, pointer, value, mask, *rest)
    if op.name != "FADD":
        raise Unsupported(f"Triton's interpreter cannot compute atomic {op.name} in bfloat16")
    addresses, values, is_active = np.broadcast_arrays(pointer.data, value.data, mask.data)
    before = np.zeros(values.shape, _BFLOAT16)
    for index in zip(*np.nonzero(is_active), strict=True):
        memory = memoryview(ctypes.c_uint16.from_address(int(addresses[index])))
        cell = np.frombuffer(memory, _BFLOAT16)
        before[index] = cell[0]
        cell += values[index]
    return new_handle(before, language().bfloat16)


def _min_or_max(original: Any, ops: Any, x: Any, **reductions: Any) -> Any:
    """Reduce to a minimum, a maximum or the index of one, skipping NaN as a GPU does."""
    tl = language()
    if x.dtype.name == "bf16":  # NumPy skips NaN only in its own floats
        x = tl.tensor(new_handle(x.handle.data.astype(np.float32), tl.float32), x.type)
    skipping = {name: _SKIPPING_NAN.get(plain, plain) for name, plain in reductions.items()}
    return original(ops, x, **skipping)


def _sum(original: Any, ops: Any, x: Any) -> Any:
    """Sum 16-bit floats in a tree and round each partial sum, as a GPU does.

    Triton's block sizes are powers of two, so an axis can always be halved.
    """
    if x.dtype.name not in ("bf16", "fp16"):
        return original(ops, x)
    data = x.handle.data
    axes = range(data.ndim) if ops.axis is None else [ops.axis]
    for axis in axes:
        while data.shape[axis] > 1:
            data = np.add(*np.split(data, 2, axis))
    return ops.to_tensor(data if ops.keep_dims else data.squeeze(ops.axis), x.dtype)


def _scan(combine: np.ufunc, original: Any, ops: Any, x: Any) -> Any:
    """A cumulative sum or product of 16-bit floats in log2(n) steps, each rounded as on a GPU."""
    if x.dtype.name not in ("bf16", "fp16"):
        return original(ops, x)
    data = x.handle.data.copy()
    along = np.moveaxis(data, ops.axis, 0)
    step = 1
    while step < len(along):
        along[step:] = combine(along[:-step], along[step:])
        step *= 2
    return [ops.to_tensor(data, x.dtype)]
