"""Making the memory that a kernel allocates hold NaN, so that what it leaves unwritten shows.

The allocator hands back memory that was lately freed. That may hold a right answer, and differs
from call to call, so a fault would come and go.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from math import prod

import torch

from opcert.backends.torch.tensors import HOST
from opcert.specs.call import Call

#: As a float of any width, it is NaN.
POISON = 0xFF


def poisoned_allocations(call: Call, device: torch.device) -> AbstractContextManager[None]:
    """On a GPU, deterministic mode would change which kernels run, so it is only for the CPU."""
    if device != HOST:
        _poison_cached_blocks(call, device)
        return nullcontext()
    return nullcontext() if torch.are_deterministic_algorithms_enabled() else _deterministic_mode()


def _poison_cached_blocks(call: Call, device: torch.device) -> None:
    """A caching allocator is likely to give these to outputs that allocations.py does not see."""
    lengths = (prod(shape) * dtype.itemsize for shape, dtype in call.outputs)
    blocks = [torch.full([n], POISON, dtype=torch.uint8, device=device) for n in lengths]
    del blocks


@contextmanager
def _deterministic_mode() -> Iterator[None]:
    """In it, `torch.empty` gives NaN or the largest integer, to C++ as well as to Python."""
    # The public switch also imports Inductor, and changes its settings.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(False)
