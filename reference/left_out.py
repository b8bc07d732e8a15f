"""Which valid calls are not tested, because the user has chosen an allowance that excludes them.

cann-tiling    excludes the calls that CANN, Huawei's NPU toolkit, never sends to a kernel. Its
               *tiling* is the host code that splits a call into tiles, and refuses some calls
finite-inputs  excludes the calls that have NaN or an infinity in an input
"""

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
    """Why one of these allowances excludes the case, or None if it is to be tested."""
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
    """The functions that each say why the tiling would refuse a call, or give None.

    A user's operator has only the limit that it declares, even under a built-in one's name.
    """
    if operator.domain.tiling:
        return [operator.domain.tiling]
    return LIMITS.get(operator.name, []) if is_builtin(operator) else []


def has_non_finite_input(case: OperatorCase) -> bool:
    """Whether any input has a value that `finite-inputs` excludes."""
    given = zip(case.slots, case.call.inputs, strict=True)
    return any(
        x is not None and _non_finite(case.operator, slot.position, x).any() for slot, x in given
    )


def made_finite(operator: Operator, position: int, x: Array) -> Array:
    """x with 1 of the same sign in place of each value that `finite-inputs` leaves out."""
    marks = _non_finite(operator, position, x)
    return np.where(marks, np.copysign(np.ones((), x.dtype), x), x) if marks.any() else x


def _non_finite(operator: Operator, position: int, x: Array) -> Array:
    """A mask of the values of x that `finite-inputs` excludes. x is the input at `position`.

    Nothing is excluded for an operator that only moves data, nor is -∞ in a mask input.
    """
    if operator.meaning.moves or not is_float(x.dtype):
        return np.zeros((), bool)
    with np.errstate(all="ignore"):
        marks = ~np.isfinite(x)
        return np.asarray(marks & ~(x < 0) if position in operator.domain.masks else marks)
