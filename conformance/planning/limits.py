"""The cases that a backend is not given, because of its capabilities and allowances."""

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
    """Why the backend is not given this case, if that costs its verdict nothing."""
    if missing := _no_result(case):
        return missing.reason if missing.is_invalid else None
    if not capabilities.degenerate_shapes:
        scalar = any(not output.shape for output in case.call.outputs)
        # An empty index tensor, such as the axes of a reduction over nothing, counts as well.
        if case.empty or (scalar and case.operator.meaning.moves):
            return "the backend declares degenerate_shapes = False"
    return why_left_out(case, capabilities.allowances)


def why_invalid(case: OperatorCase) -> str | None:
    """Why the reference function does not take this case, which opcert could not know before."""
    missing = _no_result(case)
    return missing.reason if missing and missing.is_invalid else None


def _no_result(case: OperatorCase) -> NoResult | None:
    first = case.expected[0] if isinstance(case, GeneratedCase) and case.expected else None
    return first if isinstance(first, NoResult) else None
