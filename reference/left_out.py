"""The valid calls that an allowance leaves out."""

import inspect
from collections.abc import Collection

import numpy as np

from opcert.reference.registry import operators
from opcert.specs.allowances import Allowance
from opcert.specs.call import Case, grouped
from opcert.specs.dtypes import Array, is_float


def why_left_out(case: Case, allowances: Collection[Allowance]) -> str | None:
    if Allowance.CANN_TILING in allowances and (reason := beyond_tiling(case)):
        return f"CANN's tiling refuses this call: {reason}"
    if Allowance.FINITE_INPUTS in allowances and has_non_finite_input(case):
        return "an input holds NaN or an infinity, and only finite inputs are allowed"
    return None


def beyond_tiling(case: Case) -> str | None:
    """Why CANN would never send this call to a kernel, or None if it might."""
    call = case.call
    if (tiling := operators()[call.op].tiling) is None:
        return None
    context = {"entry": call.entry} if "entry" in inspect.signature(tiling).parameters else {}
    return tiling(*grouped(call.entry.inputs, case.counts, call.inputs), **call.attrs, **context)


def has_non_finite_input(case: Case) -> bool:
    given = zip(case.slots, case.call.inputs, strict=True)
    return any(
        x is not None and _non_finite(case.call.op, slot.position, x).any() for slot, x in given
    )


def made_finite(op: str, position: int, x: Array) -> Array:
    """With 1 of the same sign in place of each value that `finite-inputs` leaves out."""
    marks = _non_finite(op, position, x)
    return np.where(marks, np.copysign(np.ones((), x.dtype), x), x) if marks.any() else x


def _non_finite(op: str, position: int, x: Array) -> Array:
    """Data movement does no arithmetic, so it keeps every value."""
    operator = operators()[op]
    if operator.moves or not is_float(x.dtype):
        return np.zeros((), bool)
    with np.errstate(all="ignore"):
        marks = ~np.isfinite(x)
        return np.asarray(marks & ~(x < 0) if position in operator.masks else marks)
