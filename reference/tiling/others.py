"""The limits of CANN's tiling on empty tensors, lists, quantisers, pooling and scatters.

Tiling is the host code that plans a kernel's launch, and it refuses some valid calls. Each function
here is a *limit*. It is given a call's inputs and attributes, and says why tiling would refuse that
call, or gives None. table.py says which operators have which limits. CANN is the software stack of
Huawei's Ascend chips, and `is_for_950(entry)` asks whether a spec file is for the Ascend 950.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from opcert.reference.domain.forms import MAX_RANK
from opcert.reference.operators.pooling.windows import windows_of
from opcert.reference.operators.shared.cann import is_for_310p, is_for_910, is_for_950
from opcert.reference.operators.shared.shapes import resized
from opcert.specs.dtypes import Array
from opcert.specs.entry import Entry

Limit = Callable[..., str | None]

#: The most elements in a window, and the longest stride, by CANN's definition of AvgPoolV2.
_MOST_IN_WINDOW = 255
_LONGEST_STRIDE = 63
#: When ScatterElementsV2 indexes an axis that is not the last, Ascend 910 limits the length of that
#: axis, and the product of all later ones. The first limit is for overwriting, the second for
#: adding.
_MOST_WRITTEN, _MOST_ADDED = 39_999, 20_480


def empty_x(x: Array, *others: Any, **attrs: Any) -> str | None:
    return None if x.size else "x is empty"


def longer_list_than(most: int) -> Limit:
    """Make a limit that refuses a Foreach call whose lists have more than `most` tensors."""

    def limit(tensors: list[Array], *others: Any) -> str | None:
        return f"a list has more than {most} tensors" if len(tensors) > most else None

    return limit


def zero_alpha(*inputs: Array, alpha: float, beta: float) -> str | None:
    """For HardSigmoidGrad."""
    return None if alpha else "alpha is 0"


def ascend_quant(x: Array, *others: Any, axis: int, entry: Entry, **attrs: Any) -> str | None:
    """For AscendQuantV2."""
    if is_for_310p(entry) and axis % x.ndim != x.ndim - 1:
        return "on this chip, axis must be the last"
    return empty_x(x) if entry.chip == "ascend950" else None


def smoothing(x: Array, smooth_scales: Any, *others: Any, entry: Entry, **attrs: Any) -> str | None:
    """For DynamicQuant, whose input smooth_scales Ascend 310P does not take."""
    if is_for_310p(entry) and smooth_scales is not None:
        return "on this chip, smooth_scales is reserved"
    return None


def average_pool(x: Array, exclusive: bool, divisor_override: int, **attrs: Any) -> str | None:
    """For AvgPoolV2. `along` describes the windows along one axis.

    Its `taps` is a window's length, `before` the padding before the image, and `end` where the last
    window ends. `nominal_count` includes a window that starts past the image, and `count` does not.
    """
    if attrs["global_pooling"]:
        return None
    windows = windows_of(x.shape, **attrs).values()
    if prod(along.taps for along in windows) > _MOST_IN_WINDOW:
        return f"a window has more than {_MOST_IN_WINDOW} elements"
    for along in windows:
        if along.stride > _LONGEST_STRIDE:
            return f"a stride is over {_LONGEST_STRIDE}"
        if along.nominal_count > along.count:
            return "shape inference counts a window that starts past the image, and tiling does not"
        if attrs["padding_mode"] == "SAME" and along.end < along.before + along.size:
            return "the last window of SAME ends before the image does"
    return None


def scatter_elements(
    var: Array, *others: Array, axis: int, reduction: str, entry: Entry, **attrs: Any
) -> str | None:
    """For ScatterElementsV2. `others` are the indices and the updates."""
    if not all(x.size for x in (var, *others)):
        return "a tensor is empty"
    if is_for_950(entry) and reduction == "add" and var.dtype == np.float64:
        return "this chip adds no doubles"
    if entry.chip is None or is_for_950(entry):
        return None
    # The rest are limits of the chips before Ascend 950.
    axis %= var.ndim
    # Each input's shape, ignoring the first axis and the indexed one.
    other_sizes = {resized(x.shape, axis, 0)[1:] for x in (var, *others)}
    if var.ndim > 2 and len(other_sizes) > 1:
        return "the shapes differ on an axis that is neither the first nor the indexed one"
    if axis == var.ndim - 1 and var.dtype != bool:
        return None
    if not is_for_910(entry) or (reduction != "none" and var.itemsize == 1):
        return "this chip or this dtype takes only the last axis"
    most = _MOST_WRITTEN if reduction == "none" else _MOST_ADDED
    if max(var.shape[axis], prod(var.shape[axis + 1 :])) > most:
        return "the indexed axis, or all that follow it, hold too many elements"
    return None


def scatter_nd(var: Array, indices: Array, updates: Array, **attrs: Any) -> str | None:
    """For ScatterNdUpdate."""
    if indices.shape[-1] == MAX_RANK:
        return "an index has eight coordinates"
    return None if var.size else "var is empty"
