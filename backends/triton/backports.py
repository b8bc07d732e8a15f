"""Fixes the faults that Triton's interpreter has in 3.6 to 3.8, and no longer has in 3.9.

Each PyTorch requires one exact Triton, so a user cannot upgrade it alone. The fixes apply to every
version, and so a kernel gets the same verdict on each.

Each wrapper takes the interpreter's own function, and then that function's arguments.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opcert.backends.triton.internals import Patch, Private, language, new_handle
from opcert.specs.dtypes import Array, bits


def patches() -> list[Patch]:
    wrappers: dict[Private, Callable[..., Any]] = {
        Private.CONVERT_ARGUMENT: _convert_argument,
        Private.PATCH_TENSOR_CLASS: _patch_tensor_class,
        Private.MINIMUM: partial(_binary, np.fmin),
        Private.MAXIMUM: partial(_binary, np.fmax),
        Private.CLAMP: _clamp,
        Private.ADD: partial(_wrapping_around, np.add),
        Private.SUBTRACT: partial(_wrapping_around, np.subtract),
        Private.HIGH_PRODUCT: _high_product,
        Private.HISTOGRAM: _histogram,
        Private.ALL_ONES: _all_ones,
    }
    result = [name.wrapped_by(wrapper) for name, wrapper in wrappers.items()]
    if not Private.BFLOAT16_CONSTANT.exists():
        result.append(Private.BFLOAT16_CONSTANT.replaced_by(_bfloat16_constant))
    return result


def _bfloat16_constant(builder: Any, value: float) -> Any:
    """A bfloat16 constant, rounded by way of float32 as the compiler does it."""
    return builder.create_fp_trunc(builder.get_fp32(value), language().bfloat16)


def _convert_argument(original: Any, value: Any) -> Any:
    """Convert a kernel's argument to a tensor. A bool becomes `tl.int1`, as in the compiler."""
    if not isinstance(value, bool):
        return original(value)
    tl = language()
    return tl.tensor(new_handle(np.array([value]), tl.int1), tl.int1)


def _patch_tensor_class(original: Any, tensor: Any, scope: Any) -> None:
    """Let a scalar tensor be the bound of a `for`, and a `tl.condition` the test of a `while`."""
    original(tensor, scope)
    scope.set_attr(tensor, "__index__", lambda scalar: int(scalar.handle.data.item()))
    scope.set_attr(language().condition, "__bool__", lambda test: bool(test.condition))


def _binary(function: np.ufunc, _original: Any, builder: Any, x: Any, y: Any) -> Any:
    """Compute `function` in place of the original. With fmin and fmax, NaN is skipped."""
    return builder.binary_op(x, y, function)


def _clamp(original: Any, builder: Any, x: Any, low: Any, high: Any, nans: Any) -> Any:
    """`tl.clamp`, which skips NaN unless it is told to propagate it."""
    if nans == language().PropagateNan.ALL:
        return original(builder, x, low, high, nans)
    return builder.create_minnumf(builder.create_maxnumf(x, low), high)


def _wrapping_around(function: np.ufunc, _original: Any, builder: Any, x: Any, y: Any) -> Any:
    """Add or subtract. Masks are 1-bit integers that wrap around, so for them both are XOR."""
    return builder.binary_op(x, y, np.not_equal if x.data.dtype == bool else function)


def _high_product(original: Any, builder: Any, x: Any, y: Any) -> Any:
    """`tl.umulhi` reads signed operands as unsigned."""
    product = original(
        builder, new_handle(bits(x.data), x.dtype), new_handle(bits(y.data), y.dtype)
    )
    return new_handle(product.data.view(x.data.dtype), x.dtype)


def _histogram(_original: Any, builder: Any, x: Any, bins: int, mask: Any) -> Any:
    """`tl.histogram`, ignoring masked values and values outside the bins."""
    is_counted: Array = (x.data >= 0) & (x.data < bins)
    if mask is not None:
        is_counted &= mask.data
    counts = np.bincount(x.data[is_counted].astype(np.int64), minlength=bins)
    return new_handle(counts.astype(np.int32), language().int32)


def _all_ones(_original: Any, builder: Any, dtype: Any) -> Any:
    """The value with every bit set, which `~x` uses. It works for unsigned integers too."""
    return new_handle(~builder.get_null_value(dtype).data, dtype.scalar)
