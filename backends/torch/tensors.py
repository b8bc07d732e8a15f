"""Arrays to tensors and back, bit for bit and stride for stride."""

import numpy as np
import torch

from opcert.backends.memory import ALIGNMENT, flattened
from opcert.specs.dtypes import DTYPES, Array, DType

_TORCH: dict[DType, torch.dtype] = {dtype: getattr(torch, name) for name, dtype in DTYPES.items()}
_NUMPY = {theirs: ours for ours, theirs in _TORCH.items()}
# bfloat16 and float8 cross between the two libraries only as integers, so everything does.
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
    """The same memory, unless the array runs backwards, which a tensor cannot."""
    if any(stride < 0 for stride in array.strides):
        array = array.copy()
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(_TORCH[array.dtype])


class DeviceInput:
    """An input on the device, with the strides and the misalignment that it has on the host."""

    def __init__(self, array: Array, device: torch.device) -> None:
        flat, strides = flattened(array)
        self._host = self._memory = torch.from_numpy(flat.view(f"i{array.itemsize}"))
        if device != self._host.device:  # cpu:0 too, so that this path can be run without a card
            offset = flat.ctypes.data % ALIGNMENT // array.itemsize
            self._memory = self._host.new_empty(offset + flat.size, device=device)[offset:]
            self._memory.copy_(self._host)
        self.tensor = self._memory.view(_TORCH[array.dtype]).as_strided(array.shape, strides)

    def copy_again(self) -> None:
        """The array has new values. To the kernel, its tensor has been changed in place."""
        if self._memory is not self._host:
            self._memory.copy_(self._host)
        torch.autograd.graph.increment_version(self.tensor)

    def copy_back(self) -> None:
        """Let opcert see what a kernel did to its input."""
        if self._memory is not self._host:
            self._host.copy_(self._memory)


def to_numpy(tensor: torch.Tensor) -> Array:
    integers = tensor.cpu().reshape(-1).contiguous().view(_INTEGERS[tensor.element_size()])
    return np.asarray(integers.numpy()).view(_NUMPY[tensor.dtype]).reshape(tensor.shape)
