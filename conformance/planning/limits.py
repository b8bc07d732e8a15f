"""The cases that a backend is not given, because of its capabilities and allowances."""

from opcert.backends.base import Capabilities
from opcert.reference.left_out import why_left_out
from opcert.reference.registry import operators
from opcert.specs.call import Case

NO_KERNEL = "the backend has no kernel for the entry"


def why_withheld(case: Case, capabilities: Capabilities) -> str | None:
    """Why the backend is not given this case, or None if it is."""
    if reason := why_exempt(case, capabilities):
        return reason
    if capabilities.max_rank is not None and case.rank > capabilities.max_rank:
        return f"the backend declares max_rank = {capabilities.max_rank}"
    if capabilities.max_elements is not None and case.elements > capabilities.max_elements:
        return f"the backend declares max_elements = {capabilities.max_elements}"
    return None


def why_exempt(case: Case, capabilities: Capabilities) -> str | None:
    """Why the backend is not given this case, if that costs its verdict nothing."""
    if not capabilities.degenerate_shapes:
        scalar = any(not output.shape for output in case.call.outputs)
        # An empty index tensor, such as the axes of a reduction over nothing, counts as well.
        if case.empty or (scalar and operators()[case.call.op].moves):
            return "the backend declares degenerate_shapes = False"
    return why_left_out(case, capabilities.allowances)
