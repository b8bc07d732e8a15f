"""The cases that a backend is not given, because of the capabilities that it declares."""

from opcert.backends.base import Capabilities
from opcert.reference.registry import operators
from opcert.specs.call import Case

NO_KERNEL = "the backend has no kernel for the entry"


def why_withheld(case: Case, capabilities: Capabilities) -> str | None:
    """Why the backend is not given this case, or None if it is."""
    if is_exempt(case, capabilities):
        return "the backend declares degenerate_shapes = False"
    if capabilities.max_rank is not None and case.rank > capabilities.max_rank:
        return f"the backend declares max_rank = {capabilities.max_rank}"
    if capabilities.max_elements is not None and case.elements > capabilities.max_elements:
        return f"the backend declares max_elements = {capabilities.max_elements}"
    return None


def is_exempt(case: Case, capabilities: Capabilities) -> bool:
    """Whether the case is degenerate and the backend takes none such, at no cost to its verdict."""
    if capabilities.degenerate_shapes:
        return False
    scalar = any(not output.shape for output in case.call.outputs)
    # An empty index tensor, such as the axes of a reduction over nothing, counts as well.
    return case.empty or (scalar and operators()[case.call.op].moves)
