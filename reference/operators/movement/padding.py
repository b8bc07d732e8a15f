"""Operators that add or remove margins: Slice, Pad, PadV2 and MirrorPad.

A *margin* is a number of elements before or after an axis. Pad adds its margins to x, and Slice
cuts them off. A negative padding *crops*: [1, 2, 3] with the paddings (2, -1) is [0, 0, 1, 2].
"""

from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Index, Shapes
from opcert.reference.declaration import moving
from opcert.reference.domain.growth import halved
from opcert.reference.operators.shared.shapes import ANY_RANK, one_element
from opcert.specs.dtypes import Array, Shape, is_float

#: For each axis, an amount before it and one after it.
Margins = list[tuple[int, int]]


class Crop(Enum):
    """Which margins are negative."""

    NONE = auto()
    BOTH = auto()
    BEFORE = auto()
    AFTER = auto()
    ODD_AXES = auto()
    EVERYTHING = auto()  #: both, and an axis may lose all its elements


def margins(shape: Shape, draw: Draw, most: Sequence[int] | None = None) -> Margins:
    """Pick the margins of each axis. None is negative, and some axes have none.

    `most` has each axis's limit. Without it, the limit is the axis's size plus 2, and one case in
    four multiplies the margins by 17. `halved` then reduces them until the padded shape is not too
    large.
    """
    limits = most or [size + 2 for size in shape]
    ranges = [(0, limit) for limit in limits]
    rank = len(shape)
    changed = draw.per_axis("axes with margins", [(0, 1)] * rank)
    before, after = draw.per_axis("before", ranges), draw.per_axis("after", ranges)
    # If both amounts are 0, make the one after the axis 1, so that a changed axis really changes.
    after = tuple(
        min(1, limits[i]) if before[i] == after[i] == 0 else after[i] for i in range(rank)
    )
    # `halved` takes one flat list: the margins before all axes, and then those after them.
    amounts = [side[i] if changed[i] else 0 for side in (before, after) for i in range(rank)]
    stretch = 1 if most else draw.pick("wide margins", [1, 1, 1, 17])

    def grown(amounts: list[int]) -> Shape:
        return tuple(size + amounts[i] + amounts[rank + i] for i, size in enumerate(shape))

    fitted = halved(shape, [amount * stretch for amount in amounts], grown)
    return list(zip(fitted[:rank], fitted[rank:], strict=True))


def crop_of(draw: Draw) -> Crop:
    """Pick which paddings are negative. EVERYTHING needs a backend that takes empty tensors."""
    # Half of the cases do not crop, since plain padding is the path that models use most.
    crop = draw.pick("crop", [*[Crop.NONE] * 4, *Crop])
    return Crop.BOTH if crop is Crop.EVERYTHING and not draw.degenerate else crop


def cropped(shape: Shape, paddings: Margins, crop: Crop) -> Margins:
    """The paddings, with those that `crop` names halved and made negative.

    They never remove more elements than the axis has.
    """
    signed = []
    for axis, (size, (before, after)) in enumerate(zip(shape, paddings, strict=True)):
        both = crop in (Crop.BOTH, Crop.EVERYTHING) or (crop is Crop.ODD_AXES and axis % 2)
        # How many elements both sides together may take away.
        spare = size if crop is Crop.EVERYTHING else max(size - 1, 0)
        if both or crop is Crop.BEFORE:
            before = -min((before + 1) // 2, spare)
        if both or crop is Crop.AFTER:
            after = -min((after + 1) // 2, spare + min(before, 0))
        signed.append((before, after))
    return signed


def slices(shape: Shape, draw: Draw) -> Form:
    """x, offsets and size. The main shape is the output's, and x has margins around it."""
    around = margins(shape, draw)
    x = tuple(size + sum(pair) for size, pair in zip(shape, around, strict=True))
    # The axes on which a slice that reaches the end has its size written as -1.
    to_end = draw.pick("-1", [(), range(len(shape)), range(0, len(shape), 2)])
    sizes = [-1 if i in to_end and not around[i][1] else size for i, size in enumerate(shape)]
    return Form([Data(x), Index([before for before, _ in around]), Index(sizes)])


@moving("Slice", shapes=Shapes(slices))
def slice_(x: Array, offsets: Array, size: Array) -> Array:
    """size[i] elements of axis i from offsets[i] on, all within x; -1 is the rest. Bit-exact."""
    spans = zip(offsets.tolist(), size.tolist(), strict=True)
    return np.asarray(x[tuple(slice(at, None if n == -1 else at + n) for at, n in spans)])


def paddings_of_zeros(shape: Shape, draw: Draw) -> Form:
    """x has the main shape. Its paddings may be negative, except in float8."""
    paddings, crop = margins(shape, draw), crop_of(draw)
    float8 = is_float(draw.dtype) and draw.dtype.itemsize == 1
    return Form([Data(shape), Index(paddings if float8 else cropped(shape, paddings, crop))])


def paddings_of_constant(shape: Shape, draw: Draw) -> Form:
    """As `paddings_of_zeros`, with a third input: the value to pad with."""
    return Form([*paddings_of_zeros(shape, draw).inputs, one_element(draw)])


@moving("Pad", shapes=Shapes(paddings_of_zeros, ranks=ANY_RANK))
def pad(x: Array, paddings: Array) -> Array:
    """x with paddings[i][0] zeros before axis i and paddings[i][1] after it. Bit-exact.

    A negative amount removes elements, no more than the axis has; float8 takes none.
    """
    return pad_v2(x, paddings, None)


@moving("PadV2", shapes=Shapes(paddings_of_constant, ranks=ANY_RANK))
def pad_v2(x: Array, paddings: Array, constant: Array | None) -> Array:
    """Pad, with the one element of constant in place of zero. Bit-exact."""
    amounts = list(zip(x.shape, paddings.tolist(), strict=True))
    y = np.zeros([size + before + after for size, (before, after) in amounts], x.dtype)
    if constant is not None:
        y[...] = constant.reshape(())
    spans = [slice(max(-before, 0), size + min(after, 0)) for size, (before, after) in amounts]
    kept = x[tuple(spans)]
    starts = np.maximum(paddings[:, 0], 0).tolist()
    y[tuple(slice(at, at + size) for at, size in zip(starts, kept.shape, strict=True))] = kept
    return y


#: How many times each mode's mirror image repeats the element at the edge.
_EDGE = {"REFLECT": 0, "SYMMETRIC": 1}


def mirrorings(shape: Shape, draw: Draw) -> Form:
    """x has the main shape, and no padding is wider than one mirror image."""
    mode = draw.pick("mode", ["SYMMETRIC"] if 0 in shape else list(_EDGE))
    # An entry may fix the mode. REFLECT needs padding < size, so it takes no empty axis.
    if mode == "REFLECT":
        shape = tuple(size or 1 for size in shape)
    most = [size - 1 + _EDGE[mode] for size in shape]
    paddings = cropped(shape, margins(shape, draw, most), crop_of(draw))
    return Form([Data(shape), Index(paddings)], attrs={"mode": mode})


@moving("MirrorPad", shapes=Shapes(mirrorings, ranks=ANY_RANK), attrs={"mode": Attr("REFLECT")})
def mirror_pad(x: Array, paddings: Array, mode: str) -> Array:
    """Pad x with at most one mirror image a side; SYMMETRIC repeats the edge and REFLECT does not.

    A negative amount removes elements, which the other side's image still shows. REFLECT takes no
    empty tensor. Bit-exact.
    """
    if mode not in _EDGE:
        raise ValueError(f"mode {mode!r} is neither REFLECT nor SYMMETRIC")
    for axis, (size, (before, after)) in enumerate(zip(x.shape, paddings.tolist(), strict=True)):
        if before or after:
            # The output's positions, counted from x's first element. Those outside x are reflected
            # about its first or last element: in REFLECT, -2 reads x[2].
            i = np.arange(-before, size + after)
            about_first = -i - _EDGE[mode]
            about_last = 2 * (size - 1) - i + _EDGE[mode]
            x = x.take(np.select([i < 0, i >= size], [about_first, about_last], i), axis)
    return x
