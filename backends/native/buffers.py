"""Buffers that lie against a guard page, with canaries in whatever padding they need.

A guard is memory that may not be touched. A canary is a known byte, which reveals a write.

| guard | ...  margin | data | padding | guard |     against the end
| guard | data | margin  ...           | guard |     against the start

*Poison* is a known byte that fills an output before a run, so that an unwritten element shows. The
*reach* of an access is how many bytes outside the data it lies. An in-place output has no buffer of
its own: it is the `overlay` of the input that it overwrites.
"""

import ctypes
import mmap
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from opcert.backends.memory import elements_spanned, memcmp, rounded_up
from opcert.backends.native.structs import CallTensor, dense_strides
from opcert.specs.call import Layout
from opcert.specs.dtypes import Array
from opcert.specs.enums import TextEnum

PAGE = mmap.PAGESIZE
_LEAST_GUARD = 1 << 24  # only address space, so it can be wide enough to catch a long stride
_MARGIN = 1024  # bytes of canaries, on the side that has no guard near
_LEAST_REGION = 1 << 16
NO_ACCESS = 0  # PROT_NONE, which Python's mmap lacks

_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class Side(TextEnum):
    END = "past the end"
    START = "before the start"


class Fill(NamedTuple):
    """The bytes that fill memory before a run: poison in outputs, and canaries around tensors.

    Inputs and outputs have different canaries. Otherwise a kernel that copies one element too many
    would write a canary over an equal one, and leave no trace.
    """

    poison: int
    input_canary: int
    output_canary: int


#: Two fills, for two runs. 0xFF makes a NaN in every float dtype, which spreads to whatever is
#: computed from it. 0x76 makes large finite numbers, which show where a comparison or a max would
#: drop a NaN. Its lowest bit is 0, unlike that of 0xFF.
FILLS = Fill(0xFF, 0xFF, 0xC3), Fill(0x76, 0x5C, 0x3A)


def protect(address: int, size: int, access: int) -> None:
    if _LIBC.mprotect(address, size, access):
        raise OSError(ctypes.get_errno(), "mprotect failed on a guard page")


class Region:
    """Memory between two guards. It is kept from call to call, and replaced when too small."""

    def __init__(self) -> None:
        self.memory = np.zeros(0, np.uint8)
        self.address = 0
        #: The size of each guard.
        self.guard = 0

    def reserve(self, size: int) -> None:
        """Make sure of at least `size` bytes. If the region grows, its contents are lost."""
        if size <= self.memory.size:
            return
        size = rounded_up(max(size + size // 4, _LEAST_REGION), PAGE)
        guard = max(size, _LEAST_GUARD)
        mapping = mmap.mmap(-1, size + 2 * guard, mmap.MAP_PRIVATE)
        self.memory = np.frombuffer(mapping, np.uint8, size, guard)
        self.address = self.memory.ctypes.data
        self.guard = guard
        protect(self.address - guard, guard, NO_ACCESS)
        protect(self.address + size, guard, NO_ACCESS)

    def is_in_a_guard(self, address: int) -> bool:
        offset = address - self.address
        return -self.guard <= offset < 0 or 0 <= offset - self.memory.size < self.guard


class Buffer:
    """One tensor's memory, from its first element to its last."""

    def __init__(self, tensor: CallTensor, region: Region, alignment: int, over_read: int) -> None:
        """`over_read` is how many bytes past the tensor's end the kernel is allowed to read."""
        self.tensor = tensor
        self.region = region
        self.over_read = over_read
        self.width = tensor.dtype.itemsize
        #: The buffer can be moved only by multiples of this many bytes.
        self.step = max(alignment, self.width)
        #: For an input, the bytes that the buffer is filled with. None for an output.
        self._image = None if tensor.values is None else _image(tensor, tensor.values)
        self._image_address = 0 if self._image is None else self._image.ctypes.data
        self.size = prod(tensor.shape) * self.width if self._image is None else self._image.size

    def place(self, side: Side, fill: Fill, leeway: int = 0) -> None:
        """Put the buffer against one guard, fill it, and point the tensor's struct at it.

        `leeway` is a number of extra bytes between the data and that guard, and a multiple of
        `step`.
        """
        self.region.reserve(self.size + self.over_read + leeway + self.step + _MARGIN)
        memory = self.region.memory
        if side is Side.END:
            room = rounded_up(self.size + self.over_read, self.step) + leeway
            start = memory.size - room
            canaries_before, canaries_after = _MARGIN, room - self.size
        else:
            start = leeway
            canaries_before, canaries_after = leeway, self.over_read + _MARGIN
        end = start + self.size
        self.address = self.tensor.struct.data = self.region.address + start
        if self.tensor.overlay:
            self.tensor.overlay.data = self.address
        #: The bytes between the data and the guard that it was laid against.
        self.clearance = canaries_after if side is Side.END else canaries_before
        self._canary = fill.output_canary if self._image is None else fill.input_canary
        self._front = memory[start - canaries_before : start]
        self._data = memory[start:end]
        self._back = memory[end : end + canaries_after]
        self._front[:] = self._back[:] = self._canary
        self._data[:] = fill.poison if self._image is None else self._image

    def reach_of(self, address: int) -> tuple[Side, int]:
        """On which side of the data an address is, and how far outside: 1 for the nearest byte."""
        if address < self.address:
            return Side.START, self.address - address
        return Side.END, address - self.address - self.size + 1

    def changed_canaries(self) -> dict[Side, int]:
        """The reach of the farthest canary that has changed, on each side that has one."""
        canary = bytes([self._canary])
        reaches = {
            Side.END: len(self._back.tobytes().rstrip(canary)),
            Side.START: len(self._front.tobytes().lstrip(canary)),
        }
        return {side: reach for side, reach in reaches.items() if reach}

    def first_change(self) -> int | None:
        """The index of the first element of an input's buffer that has changed, or None.

        If an in-place output overwrites the input, only the gaps between its elements count.
        """
        if self._image is None or not memcmp(self.address, self._image_address, self.size):
            return None
        changed = self._data != self._image
        if self.tensor.overlay:
            self._elements(changed.view(np.uint8), f"u{self.width}")[...] = 0
        return int(changed.argmax()) // self.width if changed.any() else None

    def holds(self, array: Array) -> bool:
        """Whether an output has the same bits as this array."""
        if self.tensor.overlay:
            return self.contents().tobytes() == array.tobytes()
        return not memcmp(self.address, array.ctypes.data, self.size)

    def contents(self) -> Array:
        """A copy of an output."""
        return self._elements(self._data, self.tensor.dtype).copy()

    def _elements(self, memory: Array, dtype: DTypeLike) -> Array:
        """A view of `memory` with the tensor's shape and strides."""
        strides = [stride * self.width for stride in self.tensor.strides]
        return np.ndarray(self.tensor.shape, dtype, memory, 0, strides)

    def poisoned(self, fill: Fill) -> Array:
        """For each element of an output, whether it has the bits of the poison."""
        if self.tensor.overlay:  # it starts with the input's values
            return np.zeros(0, bool)
        word = int.from_bytes(bytes([fill.poison]) * self.width, "little")
        marks: Array = self._data.view(f"u{self.width}") == np.array(word, f"u{self.width}")
        return marks


def _image(tensor: CallTensor, values: Array) -> Array:
    """The bytes of an input in its layout.

    A view's offset is dropped. It would break the declared alignment, and keep the data away from
    the guard.
    """
    if tensor.strides == dense_strides(tensor.shape):
        return values.ravel().view(np.uint8)
    span = elements_spanned(tensor.shape, tensor.strides)
    return Layout(tensor.strides).buffer(values)[: span * values.itemsize]
