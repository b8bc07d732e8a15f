"""Attributes of CANN's that several frameworks need in another form."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple


def log_of_base(base: float) -> float:
    """The natural logarithm of Exp's or Log's `base`, where -1 stands for e."""
    return 1.0 if base == -1 else math.log(base)


def slice_items(
    begin: Sequence[int], end: Sequence[int], strides: Sequence[int], /, **masks: int
) -> tuple[Any, ...]:
    """StridedSlice's inputs and masks, as the index that Python would write."""
    items = []
    for i, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        flags = {name.removesuffix("_mask") for name, mask in masks.items() if mask >> i & 1}
        plain = slice(None if "begin" in flags else start, None if "end" in flags else stop, step)
        others = {"ellipsis": ..., "new_axis": None, "shrink_axis": start}
        items.append(next((item for name, item in others.items() if name in flags), plain))
    return tuple(items)


class Pooling(NamedTuple):
    """Each list is for the height and then the width."""

    kernel: list[int]
    stride: list[int]
    before: list[int]
    after: list[int]
    #: How far past the padding the last window of ceil_mode reaches.
    overhang: list[int]

    @classmethod
    def of(cls, image: Sequence[int], **attrs: Any) -> "Pooling":
        if attrs["global_pooling"]:
            return cls(list(image), [1, 1], [0, 0], [0, 0], [0, 0])
        first, mode, axes = attrs["data_format"].index("H"), attrs["padding_mode"], []
        for k, n in enumerate(image):
            kernel, stride = attrs["ksize"][first + k], attrs["strides"][first + k]
            before, after = attrs["pads"][2 * k : 2 * k + 2] if mode == "CALCULATED" else (0, 0)
            if mode == "SAME":
                total = max(kernel - (n % stride or stride), 0)
                before, after = total // 2, (total + 1) // 2
            overhang = (kernel - before - n - after) % stride if attrs["ceil_mode"] else 0
            axes.append((kernel, stride, before, after, overhang * (after + overhang < kernel)))
        return cls(*map(list, zip(*axes, strict=True)))
