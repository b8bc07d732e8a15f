"""Converting CANN's attributes into the forms that several frameworks take.

CANN is Huawei's toolkit for its NPUs. opcert's operators have CANN's names and attributes.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple


def log_of_base(base: float) -> float:
    """The natural logarithm of Exp's or Log's `base`, where -1 stands for e."""
    return 1.0 if base == -1 else math.log(base)


def slice_items(
    begin: Sequence[int], end: Sequence[int], strides: Sequence[int], /, **masks: int
) -> tuple[Any, ...]:
    """StridedSlice's inputs and masks, as the index that Python would write.

    Bit i of each mask applies to item i. For example, begin (0, 1), end (0, 4), strides (1, 2) and
    an `ellipsis_mask` of 1 give the index [..., 1:4:2].
    """
    items: list[Any] = []
    for i, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        flags = {name for name, mask in masks.items() if mask & (1 << i)}
        if "ellipsis_mask" in flags:
            items.append(...)
        elif "new_axis_mask" in flags:
            items.append(None)
        elif "shrink_axis_mask" in flags:
            items.append(start)
        else:
            first = None if "begin_mask" in flags else start
            last = None if "end_mask" in flags else stop
            items.append(slice(first, last, step))
    return tuple(items)


class Pooling(NamedTuple):
    """The windows of a 2-D pooling. Each list has two items: for the height, and for the width."""

    kernel: list[int]
    stride: list[int]
    #: The padding at each end.
    before: list[int]
    after: list[int]
    #: How far past the padding the last window of ceil_mode reaches.
    overhang: list[int]

    @classmethod
    def of(cls, image: Sequence[int], **attrs: Any) -> "Pooling":
        """From the height and width of the image, and the attributes of MaxPoolV3 or AvgPoolV2."""
        if attrs["global_pooling"]:
            return cls(list(image), [1, 1], [0, 0], [0, 0], [0, 0])
        height_axis = attrs["data_format"].index("H")
        pooling = cls([], [], [], [], [])
        for k, size in enumerate(image):
            kernel, stride = attrs["ksize"][height_axis + k], attrs["strides"][height_axis + k]
            before = after = overhang = 0
            if attrs["padding_mode"] == "CALCULATED":
                before, after = attrs["pads"][2 * k : 2 * k + 2]
            elif attrs["padding_mode"] == "SAME":  # pad for ceil(size / stride) windows
                total = max(kernel - (size % stride or stride), 0)
                before, after = total // 2, (total + 1) // 2
            if attrs["ceil_mode"]:
                # The extra padding that makes the last, partial window complete.
                overhang = (kernel - before - size - after) % stride
            if after + overhang >= kernel:  # that last window would start past the image
                overhang = 0
            pooling.kernel.append(kernel)
            pooling.stride.append(stride)
            pooling.before.append(before)
            pooling.after.append(after)
            pooling.overhang.append(overhang)
        return pooling
