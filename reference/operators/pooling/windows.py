"""The shapes and attributes that place the windows of a pooling.

A *window* is the part of an image that gives one result. The attributes are CANN's. `ksize` and
`strides` have a number for each of x's four axes. `pads` is (top, bottom, left, right), and counts
only if `padding_mode` is CALCULATED.

A `Windows` record describes the windows along one axis: the axis's length, the window's size (its
*taps*), the stride and the padding. A `Grid` maps each pooled axis to its `Windows`.
"""

from collections.abc import Sequence
from itertools import cycle
from math import prod
from typing import Any

from opcert.reference import Attr, Data, Draw, Form, Shapes
from opcert.reference.primitives.windows import Grid, Windows
from opcert.specs.dtypes import Shape

#: A limit on the reference's work: the total size of all windows. A case may exceed it if each
#: element is in no more than nine windows.
_MOST_READS = 1 << 20
_FORMATS = "NCHW", "NHWC"
#: The values of padding_mode. "ceil" is CALCULATED with ceil_mode, and "global" is global_pooling.
_MODES = ["CALCULATED", "ceil", "SAME", "VALID", "global"]
#: Every pair of a mode and a format. Alternating the formats gives them all, as 5 modes is odd.
_MODES_AND_FORMATS = list(zip(_MODES * 2, cycle(_FORMATS)))

# Each pair below is for the height and the width.
_SMALL_WINDOWS = [(3, 2), (2, 2), (3, 3), (1, 1), (1, 3), (5, 1), (4, 7), (15, 17)]
#: Strides that depend on the window's size: that size, so that windows touch, or one more.
_ABUTTING, _WITH_A_GAP = "abutting", "with a gap"
_STRIDES: list[tuple[int | str, int | str]] = [
    (2, 1),
    (_ABUTTING, _ABUTTING),
    (1, 1),
    (2, 2),
    (1, 3),
    (_WITH_A_GAP, _WITH_A_GAP),
    (3, 64),
]
#: The padding before and after each axis, as fractions of the window's size.
_PADDINGS = [
    ((0.5, 0.5), (0.5, 0.5)),
    ((0, 0), (0, 0)),
    ((0.5, 0.5), (0, 0)),
    ((1, 1), (1, 1)),
    ((0, 0.5), (0, 0.5)),
    ((1, 0), (0.5, 0)),
    ((0.5, 0), (0, 1)),
]

ATTRS = {
    "ksize": Attr([1, 1, 1, 1]),
    "strides": Attr([1, 1, 1, 1]),
    "padding_mode": Attr("CALCULATED"),
    "pads": Attr([0, 0, 0, 0]),
    "data_format": Attr("NCHW"),
    "global_pooling": Attr(False),
    "ceil_mode": Attr(False),
}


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
) -> Grid:
    """The windows along the height and the width, from x's shape and a call's attributes."""

    def along(axis: int, before: int, after: int) -> Windows:
        n, size, stride = shape[axis], ksize[axis], strides[axis]
        if global_pooling:
            return Windows(n, taps=n, stride=n)
        if padding_mode == "CALCULATED":
            return Windows(n, size, stride, before=before, after=after, ceil_mode=ceil_mode)
        return Windows(n, size, stride).padded_as(padding_mode)

    down, across = plane(data_format=data_format)
    return {down: along(down, *pads[:2]), across: along(across, *pads[2:])}


def _images(shape: Shape, draw: Draw) -> Form:
    """x has the main shape (N, C, H, W), in either format. The attributes place its windows."""
    mode, layout = draw.pick("mode and format", _MODES_AND_FORMATS)
    batch = shape[0]
    channels, h, w = (max(size, 1) for size in shape[1:])
    large_windows = [(h, 2), (3, w), (h // 2 + 1, w // 2 + 1), (h, w)]
    window = draw.pick("window", [*_SMALL_WINDOWS, *large_windows])
    steps = draw.pick("steps", _STRIDES)
    padding = draw.pick("padding", _PADDINGS)

    ksize, strides, pads = [], [], []
    for length, size, step, shares in zip((h, w), window, steps, padding, strict=True):
        if size > _longest_window(length, mode, _pads(size, shares)):
            size = length
        ksize.append(size)
        strides.append(_stride(step, size))
        pads += _pads(size, shares)
    strides = _affordable(strides, ksize, elements=prod(shape))

    order = tuple("NCHW".index(letter) for letter in layout)

    def in_layout(*nchw: int) -> list[int]:
        return [nchw[axis] for axis in order]

    attrs = {
        "ksize": in_layout(1, 1, *ksize),
        "strides": in_layout(1, 1, *strides),
        "padding_mode": mode if mode in ("SAME", "VALID") else "CALCULATED",
        "pads": pads,
        "data_format": layout,
        "global_pooling": mode == "global",
        "ceil_mode": mode == "ceil",
    }
    return Form([Data(tuple(in_layout(batch, channels, h, w)), along=order)], attrs=attrs)


def _longest_window(length: int, mode: str, pads: Sequence[int]) -> int:
    """The longest window that a case gets, on an axis of this length."""
    if mode == "SAME":  # it pads as much as the window needs
        return 2 * length + 1
    return length + sum(pads) if mode in ("CALCULATED", "ceil") else length


def _stride(step: int | str, size: int) -> int:
    """The stride for an item of `_STRIDES`, with a window of this size."""
    if isinstance(step, int):
        return step
    return size if step == _ABUTTING else size + 1


def _affordable(strides: Sequence[int], ksize: Sequence[int], elements: int) -> list[int]:
    """The strides, increased until the windows' total size is within `_MOST_READS`.

    Each round doubles the stride of the axis on which the windows overlap most.
    """
    strides = list(strides)
    most_reads_of_each = max(9, _MOST_READS // (elements or 1))
    while True:
        overlaps = [size / stride for size, stride in zip(ksize, strides, strict=True)]
        if prod(overlaps) <= most_reads_of_each:
            return strides
        strides[overlaps.index(max(overlaps))] *= 2


def _pads(size: int, shares: Sequence[float]) -> list[int]:
    """The pads at both ends of an axis, for a window of this size. Each is less than the window."""
    return [min(int(size * share), size - 1) for share in shares]


#: The shape family of both poolings. Only the batch may be empty. `pads` is also set in the modes
#: that must ignore it.
IMAGES = Shapes(_images, ranks=(4, 4), names=("n", "c", "h", "w"))
