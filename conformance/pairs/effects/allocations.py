"""Finding stray writes and unwritten elements in the tensors that a kernel allocates on a device.

Each new tensor is moved into memory with a *margin* on both sides, which the caller checks after
the call. A tensor from `torch.empty` and the like is also *poisoned*: filled with NaN bytes.

A dispatch mode sees the allocations, from Python and from C++ alike. Code from `torch.compile` goes
straight to the allocator, so its tensors are not seen.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

import torch

from opcert.backends.torch.internals import (
    CompilingDispatchMode,
    OpOverload,
    call_device_kernel,
    tree_leaves,
)
from opcert.backends.torch.margins import Allocation, can_cut_storage
from opcert.backends.torch.tensors import HOST
from opcert.conformance.pairs.effects.poison import POISON

#: The ATen operators that allocate a tensor: those that leave it empty, and those that fill it.
_EMPTY = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_FILLED = {"zeros", "ones", "full", "clone", "_to_copy"}
_FILLED |= {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}
#: A tensor that has margins is held until the call ends, so a loop of them must not fill the
#: device. Past either limit, a new tensor is only poisoned.
_MOST_BLOCKS, _MOST_BYTES = 256, 1 << 30


@contextmanager
def allocations_watched(device: torch.device) -> Iterator[list[Allocation]]:
    """Guards the tensors that are allocated inside. Yields a list that collects their memory.

    On the CPU it does nothing, and the list stays empty.
    """
    if device == HOST or not CompilingDispatchMode.is_supported:
        yield []
    else:
        with _AllocationWatch(device) as watch:
            yield watch.blocks


class _AllocationWatch(CompilingDispatchMode):  # type: ignore[no-untyped-call]
    """Sees each ATen operator that the kernel calls, and guards the tensors that those allocate."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.blocks: list[Allocation] = []
        self._device = device
        self._bytes = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if types or not isinstance(func, OpOverload):  # a subclass, or control flow
            return func(*args, **kwargs)
        if func.namespace != "aten":
            return self._call_custom_operator(func, args, kwargs)
        if func is torch.ops.aten.resize_.default:
            _make_room(*args)
        result = func(*args, **kwargs)
        name = func.overloadpacket.__name__
        if name in _EMPTY | _FILLED and "out" not in kwargs and self._is_on_device(result):
            self._guard(result, is_empty=name in _EMPTY)
        return result

    def _call_custom_operator(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Calls a user's operator with this mode on, so that the allocations inside it are seen.

        PyTorch would otherwise turn the mode off inside an operator.
        """
        if not any(map(self._is_on_device, tree_leaves((args, kwargs)))):
            return func(*args, **kwargs)
        with self:
            return call_device_kernel(func, self._device, args, kwargs)

    def _is_on_device(self, value: Any) -> bool:
        is_plain = type(value) is torch.Tensor and value.layout == torch.strided
        return is_plain and value.device.type == self._device.type and not value.is_quantized

    def _guard(self, tensor: torch.Tensor, is_empty: bool) -> None:
        """Move a new tensor between margins if there is room, and poison it if it is empty."""
        if not tensor.numel() or (tensor.is_cuda and torch.cuda.is_current_stream_capturing()):
            return
        # The tensor's whole storage, as bytes.
        memory = tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
        has_room = len(self.blocks) < _MOST_BLOCKS and self._bytes + len(memory) <= _MOST_BYTES
        if has_room and can_cut_storage(tensor.device):
            dtype = str(tensor.dtype).removeprefix("torch.")
            name = f"a tensor of {dtype} that it made"
            block = Allocation(name, len(memory), POISON, tensor.device)  # it starts poisoned
            self.blocks.append(block)
            self._bytes += len(memory)
            inside = block.inside()
            if not is_empty:
                inside.copy_(memory)
            _move(tensor, inside.untyped_storage())
        elif is_empty:
            memory.fill_(POISON)
        if tensor.is_cuda:  # the kernel may go on to fill it from another stream
            torch.cuda.current_stream(tensor.device).synchronize()


def _move(tensor: torch.Tensor, storage: torch.UntypedStorage) -> None:
    """Points the tensor at another storage, with the same offset, shape and strides."""
    tensor.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def _make_room(tensor: torch.Tensor, shape: list[int]) -> None:
    """Before `resize_`, moves a tensor that must grow out of its margins, where it could not."""
    storage = tensor.untyped_storage()
    needed = (tensor.storage_offset() + prod(shape)) * tensor.element_size()
    if needed > storage.nbytes() and not storage.resizable():
        _move(tensor, storage.clone())  # type: ignore[no-untyped-call]
