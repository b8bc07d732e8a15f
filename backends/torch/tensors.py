"""Arrays to tensors and back, bit for bit and stride for stride.

On the CPU a tensor shares its array's memory. On another device it is a copy, between margins that
show a stray write (margins.py), and it is copied back so that opcert can see any change to it.
"""

from collections.abc import Sequence

import numpy as np
import torch

from opcert.backends.memory import ALIGNMENT, flattened
from opcert.backends.outcome import StrayWrite
from opcert.backends.torch.margins import MARGIN, Allocation, on_host
from opcert.specs.call import GAP
from opcert.specs.dtypes import DTYPES, Array, DType

#: `cpu:0` is not equal to this, and so is treated as a separate device. That lets the code for
#: devices be tested with no GPU.
HOST = torch.device("cpu")

_TORCH: dict[DType, torch.dtype] = {dtype: getattr(torch, name) for name, dtype in DTYPES.items()}
_NUMPY = {theirs: ours for ours, theirs in _TORCH.items()}
#: The dtypes that both libraries know. bfloat16 and float8 cross between them only as integers.
_COMMON = {theirs for ours, theirs in _TORCH.items() if ours.type.__module__ == "numpy"}
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def torch_dtype(dtype: DType) -> torch.dtype:
    return _TORCH[dtype]


def has_numpy_dtype(dtype: torch.dtype) -> bool:
    return dtype in _NUMPY and not dtype.is_complex


def numpy_dtype(dtype: torch.dtype) -> DType:
    return _NUMPY[dtype]


def to_tensor(array: Array) -> torch.Tensor:
    """A contiguous copy on the CPU."""
    return as_tensor(np.array(array, order="C"))


def as_tensor(array: Array) -> torch.Tensor:
    """A tensor over the same memory. An array that runs backwards is copied, as no tensor can."""
    if min(array.strides, default=0) < 0:
        array = array.copy()
    dtype = _TORCH[array.dtype]
    if dtype in _COMMON:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)


class DeviceInput:
    """An input on the device, with the strides and the misalignment that it has on the host.

    It is copied on the current stream, so another stream may see it before it has arrived.
    """

    def __init__(self, array: Array, device: torch.device, name: str = "an input") -> None:
        flat, strides = flattened(array)
        self._host = self._memory = torch.from_numpy(flat.view(f"i{array.itemsize}"))
        #: Its memory on the device, with margins. None on the host, where the array has its own.
        self.block: Allocation | None = None
        if device != HOST:
            #: The bytes by which the array is misaligned.
            self._start = flat.ctypes.data % ALIGNMENT if flat.size else 0
            self.block = Allocation(name, self._start + flat.nbytes, GAP, device)
            self._memory = self._elements_in(self.block.inside())
            # CUDA has read the array by the time that this returns.
            self._memory.copy_(self._host, non_blocking=device.type == "cuda")
        self.tensor = self._memory.view(_TORCH[array.dtype]).as_strided(array.shape, strides)

    def _elements_in(self, inside: torch.Tensor) -> torch.Tensor:
        """The input's elements, as integers, in the bytes between a block's margins."""
        return inside[self._start :].view(self._host.dtype)

    def copy_again(self) -> None:
        """Copy the array's present values to the tensor, and mark it as changed in place."""
        if self.block:
            self._memory.copy_(self._host)
        torch.autograd.graph.increment_version(self.tensor)

    def take_back(self, copy: torch.Tensor) -> None:
        """Update the array from a host copy of its block. Raises StrayWrite."""
        assert self.block
        self.block.check(copy)
        inside = copy[MARGIN:-MARGIN]
        if self._start and (inside[: self._start] != GAP).any():
            raise StrayWrite(f"wrote before the start of {self.block.name}")
        self._host.copy_(self._elements_in(inside))


def copy_back(inputs: Sequence[DeviceInput]) -> None:
    """Copy each input from the device into its array, so that opcert sees any change to it.

    Raises StrayWrite if a margin was written.
    """
    blocks = {x: x.block for x in inputs if x.block}
    for x, copy in zip(blocks, on_host(list(blocks.values())), strict=True):
        x.take_back(copy)


def to_numpy(tensor: torch.Tensor) -> Array:
    if tensor.dtype in _COMMON:
        return tensor.cpu().contiguous().numpy(force=True)
    integers = tensor.cpu().reshape(-1).contiguous().view(_INTEGERS[tensor.element_size()])
    return np.asarray(integers.numpy()).view(_NUMPY[tensor.dtype]).reshape(tensor.shape)
