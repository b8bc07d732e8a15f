"""The named ways in which a run may ask less of a backend. docs/allowances.md derives each."""

from collections.abc import Iterable

from opcert.specs.enums import TextEnum
from opcert.specs.errors import InputError, unknown


class Allowance(TextEnum):
    """A shortcut that right kernels take by design. None is allowed by default."""

    FLUSHED_SUBNORMALS = "flushed-subnormals"  #: in every dtype
    FAST_FUNCTIONS = "fast-functions"  #: tanh, log, sin and cos have an absolute error
    ONE_PASS_VARIANCE = "one-pass-variance"  #: a variance is E[x²] - E[x]²
    TF32 = "tf32"  #: a contraction keeps 11 digits of each operand
    FP8_SUMS = "fp8-sums"  #: a contraction of 8-bit floats keeps 14 digits of each sum
    HALF_SUMS = "16-bit-sums"  #: a contraction of 16-bit floats keeps its sums in their dtype
    FINITE_INPUTS = "finite-inputs"  #: no input holds NaN or an infinity, but for a mask of -∞
    CANN_TILING = "cann-tiling"  #: no call is one that CANN's tiling refuses


#: These widen bounds. The others leave cases out.
WIDER_BOUNDS: tuple[Allowance, ...] = tuple(
    allowance
    for allowance in Allowance
    if allowance not in (Allowance.FINITE_INPUTS, Allowance.CANN_TILING)
)


def checked_allowances(names: str | Iterable[str]) -> tuple[Allowance, ...]:
    """The named allowances, in a fixed order. A string may list several, by commas or spaces."""
    text = names if isinstance(names, str) else " ".join(map(str, names))
    words = text.replace(",", " ").replace("_", "-").lower().split()
    for word in words:
        if word not in list(Allowance):
            raise InputError(unknown("allowance", word, Allowance))
    return tuple(allowance for allowance in Allowance if allowance in words)
