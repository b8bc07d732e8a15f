"""Where the windows of a pooling lie, and the shapes and attributes that place them."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opcert.reference import Attr, Data, Draw, Form, Shapes
from opcert.specs.dtypes import Array, Shape

_FEW = 16  # a window no longer than this is folded one offset at a time, which NumPy does faster
#: A case may read this many elements in all its windows, or else each element nine times.
_MOST_READS = 1 << 20
_FORMATS = "NCHW", "NHWC"

ATTRS = {
    "ksize": Attr([1, 1, 1, 1]),
    "strides": Attr([1, 1, 1, 1]),
    "padding_mode": Attr("CALCULATED"),
    "pads": Attr([0, 0, 0, 0]),
    "data_format": Attr("NCHW"),
    "global_pooling": Attr(False),
    "ceil_mode": Attr(False),
}


class Windows(NamedTuple):
    """Those along one axis of an image."""

    axis: int
    length: int
    size: int
    stride: int
    before: int = 0
    after: int = 0
    ceil: bool = False

    @property
    def planned(self) -> int:
        """How many there are, if a last one that starts past the image is counted."""
        spare = self.before + self.length + self.after - self.size
        return (spare + self.ceil * (self.stride - 1)) // self.stride + 1

    @property
    def starts(self) -> Array:
        starts = np.arange(self.planned) * self.stride - self.before
        return starts[starts < self.length]

    def elements(self, padding: bool) -> Array:
        """How many each one covers. What lies past the padding never counts."""
        first, last = (-self.before, self.length + self.after) if padding else (0, self.length)
        return np.asarray(np.minimum(self.starts + self.size, last) - self.starts.clip(first))

    def fold(self, ufunc: np.ufunc, terms: Array, start: Any) -> Array:
        terms, count = np.moveaxis(terms, self.axis, 0), len(self.starts)
        reach = max((count - 1) * self.stride + self.size, self.before + self.length)
        dtype = np.result_type(terms, start)
        padded = np.full_like(terms, start, dtype, shape=(reach, *terms.shape[1:]))
        padded[self.before : self.before + self.length] = terms
        windows = sliding_window_view(padded, self.size, 0)[:: self.stride][:count]
        if self.size > _FEW:
            folded: Array = ufunc.reduce(windows, -1, dtype)
        else:
            folded = reduce(ufunc, np.moveaxis(windows, -1, 0))
        return np.moveaxis(folded, 0, self.axis)


def plane(*inputs: Any, data_format: str, **others: Any) -> tuple[int, int]:
    """The axes of height and width."""
    return data_format.index("H"), data_format.index("W")


def windows_of(
    shape: Shape,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding_mode: str,
    pads: Sequence[int],
    data_format: str,
    global_pooling: bool,
    ceil_mode: bool,
) -> list[Windows]:
    """Down the image, and across it."""

    def along(axis: int, before: int, after: int) -> Windows:
        n, size, stride = shape[axis], ksize[axis], strides[axis]
        if global_pooling:
            return Windows(axis, n, n, n)
        if padding_mode == "CALCULATED":
            return Windows(axis, n, size, stride, before, after, ceil_mode)
        needed = max((n - 1) // stride * stride + size - n, 0) if padding_mode == "SAME" else 0
        return Windows(axis, n, size, stride, needed // 2, needed - needed // 2)

    down, across = plane(data_format=data_format)
    return [along(down, *pads[:2]), along(across, *pads[2:])]


def pooled(windows: Sequence[Windows], ufunc: np.ufunc, terms: Array, start: Any) -> Array:
    """The terms of each window combined, with `start` for padding."""
    return reduce(lambda part, along: along.fold(ufunc, part, start), windows, terms)


def _images(shape: Shape, draw: Draw) -> Form:
    modes = ["CALCULATED", "ceil", "SAME", "VALID", "global"]
    paths = [(mode, _FORMATS[(k + turn) % 2]) for turn in (0, 1) for k, mode in enumerate(modes)]
    mode, layout = draw.pick("mode and format", paths)
    h, w = image = max(shape[2], 1), max(shape[3], 1)
    small = [(3, 2), (2, 2), (3, 3), (1, 1), (1, 3), (5, 1), (4, 7), (15, 17)]
    sizes = draw.pick("window", [*small, (h, 2), (3, w), (h // 2 + 1, w // 2 + 1), image])
    # 0 stands for the window's size, and -1 for a gap of one element between windows.
    steps = draw.pick("steps", [(2, 1), (0, 0), (1, 1), (2, 2), (1, 3), (-1, -1), (3, 64)])
    # The top, bottom, left and right pads, as shares of the most that a window allows.
    uneven = [(0, 0.5, 0, 0.5), (1, 0, 0.5, 0), (0.5, 0, 0, 1)]
    shares = draw.pick("padding", [(0.5,) * 4, (0,) * 4, (0.5, 0.5, 0, 0), (1,) * 4, *uneven])
    ksize, strides, pads = [], [], []
    for n, size, step, ends in zip(image, sizes, steps, (shares[:2], shares[2:]), strict=True):
        padding = sum(_pads(size, ends)) if mode in modes[:2] else (mode == "SAME") * (n + 1)
        ksize.append(size if size <= n + padding else n)
        strides.append(step if step > 0 else ksize[-1] - step)
        pads += _pads(ksize[-1], ends)
    while True:
        overlaps = [size / stride for size, stride in zip(ksize, strides, strict=True)]
        if prod(overlaps) <= max(9, _MOST_READS // (prod(shape) or 1)):
            break
        strides[overlaps.index(max(overlaps))] *= 2
    along = tuple("NCHW".index(letter) for letter in layout)
    sized = (shape[0], max(shape[1], 1), *image), (1, 1, *ksize), (1, 1, *strides)
    x, ksize, strides = ([own[axis] for axis in along] for own in sized)
    attrs = {
        "ksize": ksize,
        "strides": strides,
        "padding_mode": mode if mode.isupper() else "CALCULATED",
        "pads": pads,
        "data_format": layout,
        "global_pooling": mode == "global",
        "ceil_mode": mode == "ceil",
    }
    return Form([Data(tuple(x), along)], attrs)


def _pads(size: int, shares: Sequence[float]) -> list[int]:
    return [min(int(size * share), size - 1) for share in shares]


#: Only the batch may be empty. Pads are also given where they must be ignored.
IMAGES = Shapes(_images, (4, 4), names=("n", "c", "h", "w"))
