"""The cases that a backend is not given, because of its capabilities and allowances.

There are three nested sets of them. Each function gives the reason, or None for a case outside its
set.

withheld  every case that the backend is not given
exempt    a withheld case that does not count against the backend, such as one with NaN under the
          finite-inputs allowance. Any other withheld case counts as declined
invalid   an exempt case that the reference function itself refuses
"""

from opcert.backends.base import Capabilities
from opcert.reference.acceptance.expected import NoResult
from opcert.reference.definition import OperatorCase
from opcert.reference.left_out import why_left_out
from opcert.strategies.arrays.build import GeneratedCase

NO_KERNEL = "the backend has no kernel for the entry"


def why_withheld(case: OperatorCase, capabilities: Capabilities) -> str | None:
    """Why the backend is not given this case, or None if it is."""
    if reason := why_exempt(case, capabilities):
        return reason
    if missing := _no_result(case):
        return missing.reason
    if capabilities.max_rank is not None and case.rank > capabilities.max_rank:
        return f"the backend declares max_rank = {capabilities.max_rank}"
    if capabilities.max_elements is not None and case.elements > capabilities.max_elements:
        return f"the backend declares max_elements = {capabilities.max_elements}"
    return None


def why_exempt(case: OperatorCase, capabilities: Capabilities) -> str | None:
    """Why this case is withheld without counting against the backend, or None."""
    if missing := _no_result(case):
        return missing.reason if missing.is_invalid else None
    if not capabilities.degenerate_shapes:
        # An output of rank 0 is degenerate only for an operator that just moves data.
        scalar = any(not output.shape for output in case.call.outputs)
        # An empty index tensor, such as the axes of a reduction over nothing, counts as well.
        if case.empty or (scalar and case.operator.meaning.moves):
            return "the backend declares degenerate_shapes = False"
    return why_left_out(case, capabilities.allowances)


def why_invalid(case: OperatorCase) -> str | None:
    """Why the reference function refuses this case, or None. Only running it can show that."""
    missing = _no_result(case)
    return missing.reason if missing and missing.is_invalid else None


def _no_result(case: OperatorCase) -> NoResult | None:
    """The marker that stands in for a case's expected output, if the reference gave none."""
    first = case.expected[0] if isinstance(case, GeneratedCase) and case.expected else None
    return first if isinstance(first, NoResult) else None
