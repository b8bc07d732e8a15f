"""Makes Triton's interpreter take the shortcuts that a kernel's compiled code takes.

Those are flushing subnormals to zero in some float32 functions, and TF32 in `tl.dot`. compiling.py
finds which of the two a kernel has. Each wrapper takes the interpreter's own function, and then
that function's arguments.
"""

from functools import cache
from typing import Any

import numpy as np

from opcert.backends.triton import libdevice
from opcert.backends.triton.internals import Patch, Private, new_handle
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import Array, bits

#: The functions of Triton's language that flush. `exp`, `log`, `sqrt_rn` and division do not.
FLUSHING = ("exp2", "sqrt", "rsqrt", "floor", "ceil", "erf", "sin", "cos")
#: Those of libdevice that do not. Its logarithms scale a subnormal before they use it.
NOT_FLUSHING_IN_LIBDEVICE = ("log", "log2", "log10", "rint", "nearbyint", "copysign", "pow")
#: TF32 lacks the last 13 bits of float32, and a tensor core just ignores them.
_BITS_OF_TF32 = np.uint32(0xFFFFE000)


@cache
def patches(shortcuts: frozenset[Allowance]) -> list[Patch]:
    result = []
    if Allowance.TF32 in shortcuts:
        result.append(Private.DOT.wrapped_by(_dot))
    if Allowance.FLUSHED_SUBNORMALS in shortcuts:
        builder = Private.BUILDER.get()
        for name in (f"create_{function}" for function in FLUSHING):
            result.append(Patch(builder, name, _flushing_method(getattr(builder, name))))
        flushing = {
            name: function if name in NOT_FLUSHING_IN_LIBDEVICE else _flushing_function(function)
            for name, function in libdevice.FUNCTIONS.items()
        }
        result.append(Patch(libdevice, "FUNCTIONS", flushing))
    return result


def _dot(original: Any, builder: Any, a: Any, b: Any, sums: Any, precision: Any, *rest: Any) -> Any:
    if precision.name == "TF32" and a.data.dtype == np.float32:
        a, b = (
            new_handle((bits(x.data) & _BITS_OF_TF32).view(np.float32), x.dtype) for x in (a, b)
        )
    return original(builder, a, b, sums, precision, *rest)


def _flushing_method(method: Any) -> Any:
    """A method of the interpreter's, from one handle to another, with subnormals taken for zero."""

    def flushing(builder: Any, x: Any) -> Any:
        result = method(builder, new_handle(_flushed(x.data), x.dtype))
        return new_handle(_flushed(result.data), result.dtype)

    return flushing


def _flushing_function(function: Any) -> Any:
    """As `_flushing_method`, for a function of arrays."""
    return lambda *operands: _flushed(function(*map(_flushed, operands)))


def _flushed(x: Array) -> Array:
    """Each float32 subnormal as a zero of its sign. Other dtypes are never flushed."""
    if x.dtype != np.float32:
        return x
    return np.where(np.abs(x) < np.finfo(np.float32).smallest_normal, x * np.float32(0), x)
