"""Importing large packages, and reading large files, without the garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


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
