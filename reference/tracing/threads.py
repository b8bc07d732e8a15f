"""Keeping small work in PyTorch on one thread.

Its other threads spin after each operator. That takes more time than they save, and takes it on
cores that the kernel may need.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

_MOST_ELEMENTS = 1 << 22


@contextmanager
def one_thread_if_small(elements: int) -> Iterator[None]:
    """For work whose inputs have this many elements."""
    threads = torch.get_num_threads()
    if threads == 1 or elements > _MOST_ELEMENTS:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
