"""The shapes and attributes that place the windows of a pooling."""

from collections.abc import Sequence
from itertools import cycle
from math import prod
from typing import Any

from opcert.reference import Attr, Data, Draw, Form, Shapes
from opcert.reference.primitives.windows import Grid, Windows
from opcert.specs.dtypes import Shape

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
    """The windows down the image, and across it."""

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
    modes = ["CALCULATED", "ceil", "SAME", "VALID", "global"]
    # Each mode comes twice, and the formats take turns.
    mode, layout = draw.pick("mode and format", list(zip(modes * 2, cycle(_FORMATS))))
    h, w = image = max(shape[2], 1), max(shape[3], 1)
    small = [(3, 2), (2, 2), (3, 3), (1, 1), (1, 3), (5, 1), (4, 7), (15, 17)]
    sizes = draw.pick("window", [*small, (h, 2), (3, w), (h // 2 + 1, w // 2 + 1), image])
    # 0 stands for the window's size, and -1 for a gap of one element between windows.
    steps = draw.pick("steps", [(2, 1), (0, 0), (1, 1), (2, 2), (1, 3), (-1, -1), (3, 64)])
    # The top, bottom, left and right pads, as shares of the most that a window allows.
    uneven = [(0, 0.5, 0, 0.5), (1, 0, 0.5, 0), (0.5, 0, 0, 1)]
    shares = draw.pick("padding", [(0.5,) * 4, (0,) * 4, (0.5, 0.5, 0, 0), (1,) * 4, *uneven])
    ksize, strides, pads = [], [], []
    # For the height and then the width: a window that is too long is cut to the image's size.
    for n, size, step, ends in zip(image, sizes, steps, (shares[:2], shares[2:]), strict=True):
        padding = sum(_pads(size, ends)) if mode in ("CALCULATED", "ceil") else 0
        longest = 2 * n + 1 if mode == "SAME" else n + padding
        ksize.append(size if size <= longest else n)
        strides.append(step if step > 0 else ksize[-1] - step)
        pads += _pads(ksize[-1], ends)
    while True:  # double the strides until the case reads few enough elements
        overlaps = [size / stride for size, stride in zip(ksize, strides, strict=True)]
        if prod(overlaps) <= max(9, _MOST_READS // (prod(shape) or 1)):
            break
        strides[overlaps.index(max(overlaps))] *= 2
    along = tuple("NCHW".index(letter) for letter in layout)

    def in_layout(*nchw: int) -> list[int]:
        return [nchw[axis] for axis in along]

    attrs = {
        "ksize": in_layout(1, 1, *ksize),
        "strides": in_layout(1, 1, *strides),
        "padding_mode": mode if mode in ("SAME", "VALID") else "CALCULATED",
        "pads": pads,
        "data_format": layout,
        "global_pooling": mode == "global",
        "ceil_mode": mode == "ceil",
    }
    return Form(
        [Data(tuple(in_layout(shape[0], max(shape[1], 1), *image)), along=along)], attrs=attrs
    )


def _pads(size: int, shares: Sequence[float]) -> list[int]:
    """The pads at both ends of an axis, for a window of this size. Each is less than the window."""
    return [min(int(size * share), size - 1) for share in shares]


#: Only the batch may be empty. Pads are also given where they must be ignored.
IMAGES = Shapes(_images, ranks=(4, 4), names=("n", "c", "h", "w"))
