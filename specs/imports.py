"""Keeping the garbage collector from slowing imports, the reading of large files, and tests."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

#: How many new objects start a collection. Python's default is 700, but planning one test makes
#: tens of thousands.
_OBJECTS_BETWEEN_COLLECTIONS = 30_000


@contextmanager
def long_lived() -> Iterator[None]:
    """Pause the garbage collector in this block, then exempt all existing objects from it.

    Use it for imports and input files, whose objects live as long as the process does. The
    collector would otherwise scan them again and again, and several times more at exit.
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
    """Run the garbage collector less often in this block.

    Use it for work that makes many small objects and few cycles, as a test does with its cases.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
