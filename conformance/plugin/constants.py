"""Sparing Hypothesis its search for constants, which takes longer than a smoke test does.

At its first draw, it parses every imported module that is not in site-packages: all of opcert, when
that is installed from a checkout. opcert's draws are too small to use any constant that it finds.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pytest


@contextmanager
def without_local_constants() -> Iterator[None]:
    """Does nothing if Hypothesis is not in use, or no longer has these private names."""
    providers = sys.modules.get("hypothesis.internal.conjecture.providers")
    known = getattr(providers, "_local_constants", None)
    with pytest.MonkeyPatch.context() as patch:
        if known is not None and hasattr(providers, "_get_local_constants"):
            patch.setattr(providers, "_get_local_constants", lambda: known)
        yield
