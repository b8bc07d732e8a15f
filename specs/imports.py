"""Keeping the garbage collector from slowing imports, the reading of large files, and tests."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

#: Python's default is 700. A test's plan alone has tens of thousands.
_OBJECTS_BETWEEN_COLLECTIONS = 30_000


@contextmanager
def long_lived() -> Iterator[None]:
    """For imports and input files, whose objects live as long as the process does.

    The collector would search them again and again as they grow, and several times more at exit.
    So it waits until the block ends, and from then on passes over all that exists by then.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """For work that makes many small objects and few cycles, as a test does with its cases."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
