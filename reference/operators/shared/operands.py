"""The kinds of dtype that operands may have, and conversions of operands."""

from functools import partial
from typing import Any

from opcert.reference import Real
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.declaration import pointwise
from opcert.reference.primitives.norms import is_narrow
from opcert.specs.dtypes import DTYPES, Array, DType, is_float
from opcert.specs.entry import Entry

# Values for `dtypes=` in a declaration.
NUMBERS = ("float", "integer")
ANY_REAL = ("float", "integer", "bool")


def mixes_kinds(entry: Entry) -> str | None:
    """For `refuses=`: a reason if the entry has both float tensors and others, and else None."""
    if len({is_float(DTYPES[name]) for name in entry.dtypes}) > 1:
        return "the reference does not define this operator on floats mixed with other dtypes"
    return None


#: `@pointwise` for operators that are not defined on a mix of floats and other dtypes.
unmixed = partial(pointwise, refuses=mixes_kinds)


def plain(x: Real | Array) -> Array:
    """The values of an operand, without their bounds."""
    return x.value if isinstance(x, Real) else x


def selected(y: Array, like: Real | Array) -> Real | Array:
    """The result y, whose values were picked from the operands, as by a maximum.

    It must be exact, but for the sign of a zero. It is a `Real` if the operand `like` is one.
    """
    return like.exactly(y) if isinstance(like, Real) else y


def converted(x: Any, precision: Precision) -> Real:
    """x as a `Real`. If it is not one yet, a kernel may first round it to the working precision.

    For example, float32 cannot represent every int32.
    """
    # 0 ULP marks the value as computed, so the next step allows for its rounding.
    return x if isinstance(x, Real) else Real(x, precision).within_ulps(0)


def attribute(value: float, x: Real) -> Real:
    """A float32 attribute as an operand, which a narrower working precision may round first."""
    exact = Real(value, x.precision)
    return exact.within_ulps(0) if x.precision.working.itemsize < 4 else exact


def maybe_narrowed(y: Real, dtype: DType) -> Real:
    """The intermediate y, which a kernel may round to `dtype` if it works in a wider one."""
    return y.maybe_stored(dtype) if is_narrow(dtype, y) else y
