"""Every private name of Hypothesis that opcert uses. A test checks that each still exists.

opcert can do without these names, so a version of Hypothesis that lacks them is not refused.
"""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from hypothesis import control


@contextmanager
def without_local_constants() -> Iterator[None]:
    """Spares Hypothesis its search for constants, which takes longer than a smoke test does.

    At its first draw, it parses every imported module that is not in site-packages: all of opcert,
    when that is installed from a checkout. opcert's draws are too small to use any such constant.
    """
    module = sys.modules.get("hypothesis.internal.conjecture.providers")
    names = vars(module) if module else {}
    if not {"_get_local_constants", "_local_constants"} <= names.keys():
        yield
        return
    search = names["_get_local_constants"]
    known = names["_local_constants"]
    names["_get_local_constants"] = lambda: known
    try:
        yield
    finally:
        names["_get_local_constants"] = search


def outside_any_test() -> AbstractContextManager[None]:
    """Hides a user's Hypothesis test that has called opcert, since such tests refuse to nest."""
    context = getattr(control, "_current_build_context", None)
    return context.with_value(None) if context else nullcontext()
