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

#: The byte that fills new memory. A float of any width that is made of it is NaN.
POISON = 0xFF


def poisoned_allocations(call: Call, device: torch.device) -> AbstractContextManager[None]:
    """A context for a kernel's call, in which its new memory is poisoned.

    On the CPU, PyTorch's deterministic mode does that: it fills each `torch.empty` with NaN. On a
    GPU that mode would change which kernels run, so the allocator's cache is poisoned instead.
    """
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
