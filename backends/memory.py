"""The buffers in which a backend gets its inputs."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opcert.specs.call import GAP, Layout
from opcert.specs.dtypes import Array

ALIGNMENT = 64
_COMPARED = 1 << 18  # bytes at a time, so that a large input needs no large temporary
_MARGIN = bytes([GAP]) * ALIGNMENT


def rounded_up(size: int, step: int) -> int:
    """The least multiple of `step` that is at least `size`."""
    return -(-size // step) * step


class InputBuffer:
    """A writable copy of an input in its layout, aligned, between two margins of known bytes."""

    def __init__(self, values: Array, layout: Layout | None) -> None:
        size = layout.span(values.shape) * values.itemsize if layout else values.nbytes
        block = np.empty(size + 3 * ALIGNMENT, np.uint8)
        start = -block.ctypes.data % ALIGNMENT + ALIGNMENT
        self._before = block[start - ALIGNMENT : start]
        self._memory = block[start : start + size]
        self._after = block[start + size : start + size + ALIGNMENT]
        self._before[:] = self._after[:] = GAP
        if layout:
            self._memory[:] = GAP
            self.array = layout.view(self._memory, values)
        else:
            self.array = self._memory.view(values.dtype).reshape(values.shape)
        self.array[...] = values
        self._layout = layout
        self._pristine = self._memory.copy() if layout else values.reshape(-1).view(np.uint8)

    def overrun(self) -> str | None:
        if self._before.tobytes() != _MARGIN:
            return "before the start"
        return "past the end" if self._after.tobytes() != _MARGIN else None

    def first_change(self, only_gaps: bool = False) -> int | None:
        """The first element of the buffer that differs from what was put there.

        With `only_gaps`, the input's own elements may change, but not those between them.
        """
        if only_gaps and self._layout is None:
            return None
        if only_gaps and self._layout:
            self._layout.view(self._pristine, self.array)[...] = self.array
        if self._memory.size < 1 << 16 and self._memory.tobytes() == self._pristine.tobytes():
            return None
        for start in range(0, self._memory.size, _COMPARED):
            part = slice(start, start + _COMPARED)
            if (differs := self._memory[part] != self._pristine[part]).any():
                return (start + int(differs.argmax())) // self.array.itemsize
        return None


def layout_of(array: Array) -> Layout | None:
    """That in which an `InputBuffer` has put an array, if none of its strides is negative."""
    offset = array.ctypes.data % ALIGNMENT // array.itemsize
    if not array.size or (array.flags.c_contiguous and not offset):
        return None
    return Layout(tuple(stride // array.itemsize for stride in array.strides), offset)


def flattened(array: Array) -> tuple[Array, tuple[int, ...]]:
    """The memory from an array's first element to its last, and its strides in elements."""
    strides = tuple(stride // array.itemsize for stride in array.strides)
    if array.flags.c_contiguous:
        return array.reshape(-1), strides
    span = 1 + sum((size - 1) * stride for size, stride in zip(array.shape, strides, strict=True))
    integers = array.view(f"u{array.itemsize}")  # as_strided does not know ml_dtypes' dtypes
    return as_strided(integers, (span,), (array.itemsize,)).view(array.dtype), strides
