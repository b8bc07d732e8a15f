"""The buffers in which a backend gets its inputs.

A backend never gets opcert's own arrays. It gets a copy of each, so that afterwards opcert can see
whether the kernel changed an input or wrote beside it:

    | margin | the input, with gaps between its elements if it is a view | margin |

A *margin* is a few known bytes, which show a write just outside the input. A `Layout` is a view's
strides and offset, and None stands for a contiguous input. `GAP` is the byte that fills the margins
and the gaps.
"""

import ctypes
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opcert.specs.call import GAP, Layout
from opcert.specs.dtypes import Array, Shape

#: In bytes: a cache line, and the widest vector load.
ALIGNMENT = 64
_COMPARED = 1 << 18  # bytes at a time, so that a large input needs no large temporary
_MARGIN = bytes([GAP]) * ALIGNMENT

memcmp = ctypes.CDLL(None).memcmp
memcmp.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t
_SMALL = 1 << 14  # below this many bytes, copying both sides costs less than finding addresses


def rounded_up(size: int, step: int) -> int:
    """The least multiple of `step` that is at least `size`."""
    return (size + step - 1) // step * step


def reuse_large_blocks() -> None:
    """Make malloc reuse the memory of large temporary arrays in this process, for speed.

    glibc returns large blocks to the system, so each new array would take page faults. But after it
    has freed one block of under 32 MiB, it keeps blocks up to that size (see mallopt(3)). So this
    allocates 31 MiB and frees it at once.
    """
    np.empty(31 << 20, np.uint8)


def change_message(label: str, element: int) -> str:
    return f"{label} was changed, first at element {element} of its buffer"


class InputBuffer:
    """A writable copy of an input in its layout, aligned, between two margins of known bytes."""

    def __init__(self, values: Array, layout: Layout | None) -> None:
        size = layout.span(values.shape) * values.itemsize if layout else values.nbytes
        block = np.empty(size + 3 * ALIGNMENT, np.uint8)  # two margins, and room to align it
        address = ctypes.addressof(ctypes.c_char.from_buffer(block.data))  # `block.ctypes` is slow
        start = rounded_up(address + ALIGNMENT, ALIGNMENT) - address
        self._memory = block[start : start + size]
        self._before = block.data[start - ALIGNMENT : start]
        self._after = block.data[start + size : start + size + ALIGNMENT]
        self._before[:] = self._after[:] = _MARGIN
        if layout:
            self._memory.fill(GAP)
            self.array = layout.view(self._memory, values)
        else:
            self.array = np.ndarray(values.shape, values.dtype, self._memory)
        self.array[...] = values
        self._layout = layout
        #: The bytes that the memory should still hold after the call.
        self._pristine = self._memory.copy() if layout else values.ravel()

    def overrun(self) -> str | None:
        """The side whose margin was written, in words, or None if both are intact."""
        if self._before.tobytes() != _MARGIN:
            return "before the start"
        return "past the end" if self._after.tobytes() != _MARGIN else None

    def first_change(self, only_gaps: bool = False) -> int | None:
        """The index of the buffer's first element that has changed, or None if none has.

        With `only_gaps`, the input's own elements may change, but not those between them.
        """
        if only_gaps:
            if self._layout is None:
                return None
            # Copy the input's present values into the expected bytes, so that only gaps can differ.
            self._layout.view(self._pristine, self.array)[...] = self.array
        if _have_same_bytes(self._memory, self._pristine):
            return None
        pristine = self._pristine.view(np.uint8)
        for start in range(0, self._memory.size, _COMPARED):
            part = slice(start, start + _COMPARED)
            differs = self._memory[part] != pristine[part]
            if differs.any():
                return (start + int(differs.argmax())) // self.array.itemsize
        return None


def _have_same_bytes(first: Array, second: Array) -> bool:
    """Whether two contiguous arrays, of the same size in bytes, have the same bytes."""
    if first.nbytes < _SMALL:
        return first.tobytes() == second.tobytes()
    return not memcmp(first.ctypes.data, second.ctypes.data, first.nbytes)


def layout_of(array: Array) -> Layout | None:
    """The layout that an `InputBuffer` gave this array, or None if it is contiguous and aligned.

    The array must have no negative stride. Its buffer is aligned, so its address gives its offset.
    """
    offset = array.ctypes.data % ALIGNMENT // array.itemsize
    if not array.size or (array.flags.c_contiguous and not offset):
        return None
    return Layout(tuple(stride // array.itemsize for stride in array.strides), offset)


def elements_spanned(shape: Shape, strides: Sequence[int]) -> int:
    """How many elements of memory a view spans, from its first element to its last.

    The view must not be empty, and no stride may be negative.
    """
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def flattened(array: Array) -> tuple[Array, tuple[int, ...]]:
    """The memory from an array's first element to its last, and its strides in elements."""
    strides = tuple(stride // array.itemsize for stride in array.strides)
    if array.flags.c_contiguous:
        return array.reshape(-1), strides
    span = elements_spanned(array.shape, strides)
    integers = array.view(f"u{array.itemsize}")  # as_strided does not know ml_dtypes' dtypes
    return as_strided(integers, (span,), (array.itemsize,)).view(array.dtype), strides
