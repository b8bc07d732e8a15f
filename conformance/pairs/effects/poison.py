"""Making the memory that a kernel allocates hold NaN, so that what it leaves unwritten shows.

The allocator hands back memory that was lately freed. That may hold a right answer, and differs
from call to call, so a fault would come and go.
"""

from contextlib import AbstractContextManager, nullcontext
from math import prod

import torch

from opcert.backends.torch.internals import deterministic_mode
from opcert.backends.torch.tensors import HOST
from opcert.specs.call import Call

#: As a float of any width, it is NaN.
POISON = 0xFF


def poisoned_allocations(call: Call, device: torch.device) -> AbstractContextManager[None]:
    """On a GPU, deterministic mode would change which kernels run, so it is only for the CPU."""
    if device != HOST:
        _poison_cached_blocks(call, device)
        return nullcontext()
    return deterministic_mode()


def _poison_cached_blocks(call: Call, device: torch.device) -> None:
    """Allocate a poisoned block for each output, and free them all.

    A caching allocator is likely to give them to the outputs that allocations.py does not see.
    """
    lengths = (prod(shape) * dtype.itemsize for shape, dtype in call.outputs)
    blocks = [torch.full([n], POISON, dtype=torch.uint8, device=device) for n in lengths]
    del blocks
