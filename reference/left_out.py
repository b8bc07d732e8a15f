"""The valid calls that an allowance leaves out."""

from collections.abc import Collection

import numpy as np

from opcert.reference.context import Context
from opcert.reference.definition import Operator, OperatorCase
from opcert.reference.registry import is_builtin
from opcert.reference.tiling.others import Limit
from opcert.reference.tiling.table import LIMITS
from opcert.specs.allowances import Allowance
from opcert.specs.call import grouped
from opcert.specs.dtypes import Array, is_float


def why_left_out(case: OperatorCase, allowances: Collection[Allowance]) -> str | None:
    if Allowance.CANN_TILING in allowances and (reason := beyond_tiling(case)):
        return f"CANN's tiling refuses this call: {reason}"
    if Allowance.FINITE_INPUTS in allowances and has_non_finite_input(case):
        return "an input holds NaN or an infinity, and only finite inputs are allowed"
    return None


def beyond_tiling(case: OperatorCase) -> str | None:
    """Why CANN would never send this call to a kernel, or None if it might."""
    call = case.call
    for limit in _tiling_limits(case.operator):
        inputs = grouped(call.entry.inputs, case.counts, call.inputs)
        if reason := Context(case.operator, call.entry).call(limit, inputs, call.attrs):
            return reason
    return None


def _tiling_limits(operator: Operator) -> list[Limit]:
    """A user's operator has only the limit that it declares, even under a built-in one's name."""
    if operator.domain.tiling:
        return [operator.domain.tiling]
    return LIMITS.get(operator.name, []) if is_builtin(operator) else []


def has_non_finite_input(case: OperatorCase) -> bool:
    given = zip(case.slots, case.call.inputs, strict=True)
    return any(
        x is not None and _non_finite(case.operator, slot.position, x).any() for slot, x in given
    )


def made_finite(operator: Operator, position: int, x: Array) -> Array:
    """x with 1 of the same sign in place of each value that `finite-inputs` leaves out."""
    marks = _non_finite(operator, position, x)
    return np.where(marks, np.copysign(np.ones((), x.dtype), x), x) if marks.any() else x


def _non_finite(operator: Operator, position: int, x: Array) -> Array:
    """Where `finite-inputs` leaves a value out. Data movement keeps every value."""
    if operator.meaning.moves or not is_float(x.dtype):
        return np.zeros((), bool)
    with np.errstate(all="ignore"):
        marks = ~np.isfinite(x)
        return np.asarray(marks & ~(x < 0) if position in operator.domain.masks else marks)
