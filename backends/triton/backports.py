"""Mends the faults that Triton's interpreter has in 3.6 to 3.8, and no longer has in 3.9.

Each PyTorch requires one exact Triton, so a user cannot upgrade it alone. The mends apply to every
version, and so a kernel gets the same verdict on each.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from opcert.backends.base import Unsupported
from opcert.specs.dtypes import Array, bits

_SKIPPING_NAN: dict[Any, Any] = {
    np.min: np.nanmin,
    np.max: np.nanmax,
    np.argmin: np.nanargmin,
    np.argmax: np.nanargmax,
}


def require_a_mended_version(version: str) -> None:
    """Older interpreters have more faults, such as a store that ignores a scalar mask."""
    major, minor = map(int, version.split(".")[:2])
    if (major, minor) < (3, 6):
        raise Unsupported(
            f"the interpreter of Triton {version} gets some right kernels wrong. Use a GPU, or "
            "Triton 3.6 or later, which comes with PyTorch 2.10 or later"
        )


def skipping_nan(reduction: Any) -> Any:
    """The form of a NumPy reduction that passes over NaN, as `tl.max` and `tl.argmax` do."""
    return _SKIPPING_NAN.get(reduction, reduction)


def bfloat16_constant(builder: Any, value: float) -> Any:
    """The builder's `get_bf16`. Like the compiler's, it goes through float32."""
    bfloat16 = import_module("triton.language").bfloat16
    return builder.create_fp_trunc(builder.get_fp32(value), bfloat16)


class Backports:
    """Each private method takes the interpreter's own function, and then its arguments."""

    def __init__(self, language: Any, handle: Any) -> None:
        self._tl, self._handle = language, handle

    def table(self) -> dict[str, Callable[..., Any]]:
        """The mend for each name in the interpreter's module."""
        return {
            "_implicit_cvt": self._argument,
            "_patch_lang_tensor": self._conversions,
            "InterpreterBuilder.create_minnumf": partial(self._binary, np.fmin),
            "InterpreterBuilder.create_maxnumf": partial(self._binary, np.fmax),
            "InterpreterBuilder.create_clampf": self._clamp,
            "InterpreterBuilder.create_add": partial(self._wrapping, np.add),
            "InterpreterBuilder.create_sub": partial(self._wrapping, np.subtract),
            "InterpreterBuilder.create_umulhi": self._high_product,
            "InterpreterBuilder.create_histogram": self._histogram,
            "InterpreterBuilder.get_all_ones_value": self._all_ones,
        }

    def _argument(self, original: Any, value: Any) -> Any:
        """A kernel's bool argument has one bit."""
        if not isinstance(value, bool):
            return original(value)
        return self._tl.tensor(self._handle(np.array([value]), self._tl.int1), self._tl.int1)

    def _conversions(self, original: Any, tensor: Any, scope: Any) -> None:
        """A scalar can bound a `for`, and a `tl.condition` can end a `while`."""
        original(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda scalar: int(scalar.handle.data.item()))
        scope.set_attr(self._tl.condition, "__bool__", lambda test: bool(test.condition))

    def _binary(self, function: np.ufunc, _: Any, builder: Any, x: Any, y: Any) -> Any:
        return builder.binary_op(x, y, function)

    def _clamp(self, original: Any, builder: Any, x: Any, low: Any, high: Any, nans: Any) -> Any:
        if nans == self._tl.PropagateNan.ALL:
            return original(builder, x, low, high, nans)
        return builder.create_minnumf(builder.create_maxnumf(x, low), high)

    def _wrapping(self, function: np.ufunc, _: Any, builder: Any, x: Any, y: Any) -> Any:
        """A mask is an integer of one bit, so its sums and differences wrap around."""
        return builder.binary_op(x, y, np.not_equal if x.data.dtype == bool else function)

    def _high_product(self, original: Any, builder: Any, x: Any, y: Any) -> Any:
        """`tl.umulhi` reads signed operands as unsigned."""
        unsigned = (self._handle(bits(one.data), one.dtype) for one in (x, y))
        return self._handle(original(builder, *unsigned).data.view(x.data.dtype), x.dtype)

    def _histogram(self, _: Any, builder: Any, x: Any, bins: int, mask: Any) -> Any:
        """A value with no bin is dropped."""
        counted: Array = (x.data >= 0) & (x.data < bins)
        if mask is not None:
            counted &= mask.data
        counts = np.bincount(x.data[counted].astype(np.int64), minlength=bins)
        return self._handle(counts.astype(np.int32), self._tl.int32)

    def _all_ones(self, _: Any, builder: Any, kind: Any) -> Any:
        """`~x` needs this, for unsigned integers too."""
        return self._handle(~builder.get_null_value(kind).data, kind.scalar)
