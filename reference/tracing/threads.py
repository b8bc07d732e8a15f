"""Keeping small work in PyTorch on one thread.

PyTorch's worker threads busy-wait after each operator. On small tensors that costs more time than
they save, on cores that the kernel may need.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

_MOST_ELEMENTS = 1 << 22


@contextmanager
def one_thread_if_small(elements: int) -> Iterator[None]:
    """Inside, PyTorch uses one thread, unless the work's inputs have very many `elements`."""
    threads = torch.get_num_threads()
    if threads == 1 or elements > _MOST_ELEMENTS:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
