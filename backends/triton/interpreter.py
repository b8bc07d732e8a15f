"""Makes Triton's interpreter run kernels as a GPU does, above all in bfloat16.

The interpreter holds bfloat16 as uint16 and computes on the bit patterns. Given a real bfloat16
dtype, NumPy gets most operations right by itself. `_Mends` has the rest, and where a mend is shared
with float16 or float8, they get it too. backports.py has the mends that only older versions need.
"""

import ctypes
import gc
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, reduce
from importlib import import_module
from itertools import starmap
from typing import Any

import numpy as np

from opcert.backends.base import Unsupported
from opcert.backends.triton import backports, libdevice, syntax
from opcert.backends.triton.autotuning import Tuning
from opcert.specs.dtypes import DTYPES, Array, bits, limits, rounded

_MODULE = "triton.runtime.interpreter"
_BFLOAT16 = DTYPES["bfloat16"]
_FLOATS = {
    "fp8e4nv": DTYPES["float8_e4m3fn"], "fp8e5": DTYPES["float8_e5m2"], "bf16": _BFLOAT16,
    "fp16": DTYPES["float16"], "fp32": DTYPES["float32"], "fp64": DTYPES["double"],
}  # fmt: skip
_MEMORY_FUNCTIONS = ("load", "store", "atomic_cas", "atomic_rmw")

#: Words of the errors that mean that the interpreter, and not the kernel, is at fault.
_GAPS = (
    "not supported in interpreter",  # libdevice and inline assembly
    "'InterpreterBuilder' object has no",  # an operation that this version lacks
    "outside of JIT",  # a builtin that it does not reach, such as those of CUDA's libdevice
    "fail to convert fp8",  # a kind of float8 that this version lacks
    "All-NaN slice",  # tl.argmax of nothing but NaN
)


def is_in_use() -> bool:
    """Whether Triton has been imported, and is set to interpret."""
    return _MODULE in sys.modules and os.environ.get("TRITON_INTERPRET", "0") != "0"


def can_be_mended() -> bool:
    """Whether this version of the interpreter has all that is patched."""
    try:
        return bool(_patches())
    except Unsupported:
        return False


def has_kernels() -> bool:
    """Whether a kernel has been defined for the interpreter, besides Triton's and PyTorch's.

    It is slow, and misses those from before a `gc.freeze()`.
    """
    if not (module := sys.modules.get(_MODULE)):
        return False
    kind = module.InterpretedFunction
    owners = {str(one.fn.__module__) for one in gc.get_referrers(kind) if type(one) is kind}
    return any(owner.partition(".")[0] not in ("triton", "torch") for owner in owners)


@contextmanager
def mended_interpreter() -> Iterator[None]:
    """Inside, a kernel runs as on a GPU, and what still cannot run raises `Unsupported`."""
    patches = _patches()
    try:
        for owner, name, _, mended in patches:
            setattr(owner, name, mended)
        yield
    except Exception as error:
        cause: BaseException = error
        while type(cause).__name__ == "InterpreterError" and cause.__cause__:
            cause = cause.__cause__  # it is wrapped once for each Triton function that it leaves
        if cause is not error and isinstance(cause, Unsupported):
            raise cause from None
        if cause is not error and any(gap in str(cause) for gap in _GAPS):
            raise Unsupported(f"Triton's interpreter cannot run this kernel: {cause}") from error
        raise
    finally:
        for owner, name, original, _ in patches:
            if original is None:
                delattr(owner, name)
            else:
                setattr(owner, name, original)


@cache
def _patches() -> list[tuple[Any, str, Any, Any]]:
    """The owner, the name, the original and the replacement of all that is patched.

    The original is None where this version lacks the name, and the patch adds it.
    """
    module = import_module(_MODULE)
    backports.require_a_mended_version(import_module("triton").__version__)

    def found(path: str) -> Any:
        try:
            return reduce(getattr, path.split("."), module)
        except AttributeError:
            raise Unsupported(f"this version of Triton's interpreter has no {path}") from None

    def patch(path: str, mend: Callable[..., Any]) -> tuple[Any, str, Any, Any]:
        (owner, _, name), original = path.rpartition("."), found(path)
        replacement = lambda *args, **kwargs: mend(original, *args, **kwargs)  # noqa: E731
        return found(owner) if owner else module, name, original, replacement

    mends, tuning = _Mends(found("tl"), found("TensorHandle")), Tuning()
    table: dict[str, Callable[..., Any]] = {
        **backports.Backports(found("tl"), found("TensorHandle")).table(),
        "_get_np_dtype": mends.dtype,
        "_convert_float": mends.convert,
        **{f"_interpreter.{name}": _on_bits for name in _MEMORY_FUNCTIONS},
        "FunctionRewriter._compile_and_exec": partial(syntax.compiled, found("tl")),
        "GridExecutor.__call__": mends.launch,
        "InterpreterBuilder.cast_impl": mends.cast,
        "InterpreterBuilder.binary_op": mends.elementwise,
        "InterpreterBuilder.ternary_op": mends.elementwise,
        "InterpreterBuilder.create_fma": mends.fma,
        "InterpreterBuilder.create_atomic_rmw": mends.atomic,
        "ReduceOps.min_max": mends.extreme,
        "ReduceOps.sum": mends.total,
        "ScanOps.cumsum": partial(mends.scan, np.add),
        "ScanOps.cumprod": partial(mends.scan, np.multiply),
        "triton.runtime.Autotuner.prune_configs": tuning.candidates,
        "triton.runtime.Autotuner._bench": tuning.timings,
        # These two round after each element in turn, which loses far more than a GPU's tree.
        "ReduceOps.generic_reduce": partial(_declined, "tl.reduce with its own function"),
        "ScanOps.generic_scan": partial(_declined, "tl.associative_scan with its own function"),
    }
    builder = found("InterpreterBuilder")
    if hasattr(builder, "create_dot_scaled"):  # it goes through float16
        table["InterpreterBuilder.create_dot_scaled"] = partial(_declined, "tl.dot_scaled")
    # libdevice is stubs that return None. Their code is swapped, as kernels import them by name.
    stubs = inspect.getmembers(import_module("triton.language.extra.libdevice"), inspect.isfunction)
    swaps: list[tuple[Any, str, Any, Any]] = [
        (stub, "__code__", stub.__code__, _libdevice.__code__.replace(co_name=name))
        for name, stub in stubs
    ]
    cuda = import_module("triton.language.extra.cuda.libdevice")
    swaps += [
        (cuda, name, getattr(cuda, name), partial(libdevice.computed, name))
        for name in libdevice.FUNCTIONS
    ]
    if not hasattr(builder, "get_bf16"):
        swaps.append((builder, "get_bf16", None, backports.bfloat16_constant))
    # A kernel that has run outside is in this cache, with Python's meaning of its syntax.
    owner, cached = found("InterpretedFunction"), found("InterpretedFunction.rewritten_fn")
    return [*starmap(patch, table.items()), *swaps, (owner, "rewritten_fn", cached, {})]


def _libdevice(*args: Any, **_: Any) -> Any:
    """This code runs under a stub's name, and with the globals of the stub's module."""
    from sys import _getframe

    from opcert.backends.triton.libdevice import computed

    return computed(_getframe().f_code.co_name, *args)


def _on_bits(original: Any, *args: Any) -> Any:
    """The functions that touch memory are in C++, and take only dense arrays of NumPy's dtypes."""
    args = tuple(np.asarray(one, order="C") if isinstance(one, np.ndarray) else one for one in args)
    held = [getattr(one, "dtype", one) is _BFLOAT16 for one in args]
    if not any(held):
        return original(*args)
    plain = (
        np.dtype(np.uint16) if one is _BFLOAT16 else bits(one) if is_held else one
        for one, is_held in zip(args, held, strict=True)
    )
    result = original(*plain)
    return None if result is None else result.view(_BFLOAT16)


def _declined(what: str, original: Any, owner: Any, *args: Any) -> Any:
    operands = args[0] if isinstance(args[0], (tuple, list)) else args
    if any(str(getattr(one, "dtype", "")) == "bf16" for one in operands):
        raise Unsupported(f"Triton's interpreter cannot compute {what} in bfloat16")
    return original(owner, *args)


def _narrowed(values: Array, target: Any, toward_zero: bool = False) -> Array:
    """Numbers rounded once to a Triton float type. As on a GPU, float8 saturates."""
    dtype = _FLOATS[target.name]
    if dtype.itemsize == 1:
        values = np.clip(values, -limits(dtype).max, limits(dtype).max)
    result = rounded(values, dtype)
    if toward_zero:
        result = np.asarray(bits(result) - (np.abs(result.astype(values.dtype)) > np.abs(values)))
    return result.view(np.uint8 if dtype.itemsize == 1 else dtype)


class _Mends:
    """Each method takes the interpreter's own function, and then that function's arguments."""

    def __init__(self, language: Any, handle: Any) -> None:
        self._tl, self._handle = language, handle

    def dtype(self, original: Any, kind: Any) -> Any:
        return _BFLOAT16 if kind.scalar.name == "bf16" else original(kind)

    def convert(self, _: Any, data: Array, source: Any, target: Any, mode: Any) -> Array:
        if not {source.name, target.name} <= _FLOATS.keys():
            raise Unsupported(f"Triton's interpreter cannot convert {source} to {target}")
        wide = np.float64 if source.name == "fp64" else np.float32
        values = data.view(_FLOATS[source.name]).astype(wide)
        return _narrowed(values, target, toward_zero=getattr(mode, "name", None) == "RTZ")

    def cast(self, original: Any, builder: Any, value: Any, kind: Any) -> Any:
        if kind.scalar.name not in ("bf16", "fp8e4nv", "fp8e5"):
            return original(builder, value, kind)
        wide = np.longdouble if value.data.dtype.kind in "iu" else np.float64  # either is exact
        return self._handle(_narrowed(value.data.astype(wide), kind.scalar), kind.scalar)

    def launch(self, original: Any, executor: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A float argument is a float32 scalar. As a Python float, it would become bfloat16."""
        parameters = inspect.signature(executor.fn).parameters

        def typed(name: str, value: Any) -> Any:
            if not isinstance(value, float) or name in executor.constexprs:
                return value
            hint = str(parameters[name].annotation) if name in parameters else ""
            kind = self._tl.float64 if hint.endswith(("fp64", "float64")) else self._tl.float32
            return self._tl.tensor(self._handle(np.array([value], _FLOATS[kind.name]), kind), kind)

        rest = list(parameters.values())[len(args) :]
        kwargs = {one.name: one.default for one in rest if isinstance(one.default, float)} | kwargs
        args = (*map(typed, parameters, args), *args[len(parameters) :])
        return original(executor, *args, **{name: typed(name, v) for name, v in kwargs.items()})

    def elementwise(self, original: Any, builder: Any, first: Any, *args: Any) -> Any:
        if first.dtype.name.startswith("fp8"):  # it would compute on the bit patterns
            raise Unsupported("Triton's interpreter cannot compute in float8")
        result = original(builder, first, *args)
        if result.data.dtype == bool:  # a comparison is labelled with the type of its operands
            result.dtype = self._tl.int1
        elif result.dtype.name == "bf16":
            result.data = result.data.astype(_BFLOAT16, copy=False)
        return result

    def fma(self, original: Any, builder: Any, *operands: Any) -> Any:
        """It rounds once. Below float64, the product is exact in float64."""
        if (kind := operands[2].dtype.scalar).name not in ("bf16", "fp16", "fp32"):
            return original(builder, *operands)
        x, y, z = (one.data.astype(np.float64) for one in operands)
        total = x * y + z
        lost = (x * y - (total - (total - x * y))) + (z - (total - x * y))
        # An inexact sum moves to its odd neighbour, so that it cannot pass for a tie.
        move = (np.abs(lost) > 0) & (bits(total) % 2 == 0)
        total = np.where(move, np.nextafter(total, np.copysign(np.inf, lost)), total)
        return self._handle(rounded(total, _FLOATS[kind.name]), kind)

    def atomic(self, original: Any, builder: Any, op: Any, *args: Any) -> Any:
        if args[1].data.dtype != _BFLOAT16:
            return original(builder, op, *args)
        if op.name != "FADD":
            raise Unsupported(f"Triton's interpreter cannot compute atomic {op.name} in bfloat16")
        addresses, values, mask = np.broadcast_arrays(*(one.data for one in args[:3]))
        before = np.zeros(values.shape, _BFLOAT16)
        for at in zip(*np.nonzero(mask), strict=True):
            memory = memoryview(ctypes.c_uint16.from_address(int(addresses[at])))
            cell = np.frombuffer(memory, _BFLOAT16)
            before[at] = cell[0]
            cell += values[at]
        return self._handle(before, self._tl.bfloat16)

    def extreme(self, original: Any, ops: Any, x: Any, **reductions: Any) -> Any:
        if x.dtype.name == "bf16":  # NumPy skips NaN only in its own floats
            wide = self._handle(x.handle.data.astype(np.float32), self._tl.float32)
            x = self._tl.tensor(wide, x.type)
        reductions = {name: backports.skipping_nan(one) for name, one in reductions.items()}
        return original(ops, x, **reductions)

    def total(self, original: Any, ops: Any, x: Any) -> Any:
        """A GPU adds 16-bit floats in a tree, and rounds each sum. Sizes are powers of two."""
        if x.dtype.name not in ("bf16", "fp16"):
            return original(ops, x)
        data = x.handle.data
        for axis in range(data.ndim) if ops.axis is None else [ops.axis]:
            while data.shape[axis] > 1:
                data = np.add(*np.split(data, 2, axis))
        return ops.to_tensor(data if ops.keep_dims else data.squeeze(ops.axis), x.dtype)

    def scan(self, combine: np.ufunc, original: Any, ops: Any, x: Any) -> Any:
        """As in `total`, a result goes through log2(n) roundings."""
        if x.dtype.name not in ("bf16", "fp16"):
            return original(ops, x)
        data = x.handle.data.copy()
        along = np.moveaxis(data, ops.axis, 0)
        for step in (1 << level for level in range(len(along).bit_length() - 1)):
            along[step:] = combine(along[:-step], along[step:])
        return [ops.to_tensor(data, x.dtype)]
