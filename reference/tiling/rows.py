"""The limits of CANN's tiling on gated units, norms, softmax and sorts.

Tiling is the host code that plans a kernel's launch, and it refuses some valid calls. Each function
here is a *limit*. It is given a call's inputs and attributes, and says why tiling would refuse that
call, or gives None. table.py says which operators have which limits. CANN is the software stack of
Huawei's Ascend chips, and `is_for_310p(entry)` asks whether a spec file is for the Ascend 310P.
"""

from math import prod
from typing import Any

from opcert.reference.operators.shared.cann import is_for_310p, is_older_chip
from opcert.reference.operators.softmax.axes import axes_of
from opcert.reference.tiling.others import empty_x
from opcert.specs.dtypes import Array
from opcert.specs.entry import Entry

#: The longest axis that Sort and TopKV2 take, unless it is the last. CANN's tiling calls this
#: NON_LAST_SMALL_AXIS_THRESHOLD.
_LONGEST_INNER_AXIS = 2048


def unaligned_halves(*inputs: Array, dim: int, entry: Entry) -> str | None:
    """For SwiGlu and its gradient, which cut x into two halves along `dim`."""
    x = inputs[-1]
    bytes_in_half = prod(x.shape[dim:]) // 2 * x.itemsize
    if is_for_310p(entry) and bytes_in_half % 64:
        return "on this chip, each half of a row is a multiple of 64 bytes"
    return None


def empty_x_on_310p(x: Array, *, entry: Entry, **attrs: Any) -> str | None:
    return empty_x(x) if is_for_310p(entry) else None


def erf_form(*inputs: Array, approximate: int, entry: Entry, **attrs: Any) -> str | None:
    """For GeGluV2 and its gradient, where approximate = 0 asks for the erf form of gelu."""
    if is_for_310p(entry) and not approximate:
        return "on this chip, there is only the tanh form"
    return None


def last_axis_under_a_block(x: Array, *others: Any, entry: Entry, **attrs: Any) -> str | None:
    """For norms. A *block* is 32 bytes, the unit in which CANN's kernels move memory."""
    if is_for_310p(entry) and x.shape[-1] * x.itemsize < 32:
        return "this chip needs 32 bytes along the last axis"
    return None


def inference(*inputs: Any, is_training: bool, entry: Entry, **attrs: Any) -> str | None:
    """For BatchNormV3, which has no inference mode on Ascend 910 and 310."""
    return "this chip only trains" if is_older_chip(entry) and not is_training else None


def rms_norm_grad(dy: Array, x: Array, rstd: Array, gamma: Array, *, entry: Entry) -> str | None:
    if entry.chip == "ascend950":
        return None
    if entry.chip == "ascend910" and gamma.size % 64:
        return "this chip takes rows whose length is a multiple of 64"
    return last_axis_under_a_block(x, entry=entry) or empty_x(x)


def omitted_gradient(*inputs: Any, output_mask: list[bool], entry: Entry) -> str | None:
    """For LayerNormGradV3, whose output_mask may ask for only some of the three gradients."""
    if is_older_chip(entry) and not all(output_mask):
        return "this chip gives all three outputs"
    return None


def add_rms_norm_quant(
    x1: Array, x2: Array, gamma: Array, *others: Any, entry: Entry, **attrs: Any
) -> str | None:
    if not is_for_310p(entry):
        return None
    if gamma.size < 32:
        return "on this chip, a row has at least 32 elements"
    return "on this chip, there is no resOut" if attrs.get("output_res") else None


def softmax(x: Array, *others: Array, **attrs: Any) -> str | None:
    if len(axes_of(**attrs)) > 1:
        return "CANN's tiling takes one axis only"
    return None if x.size else "CANN's tiling takes no empty tensor"


def masked_softmax(x: Array, mask: Array | None, *, entry: Entry, **attrs: Any) -> str | None:
    if mask is None:
        return "there is no mask"
    longest = 8192 if entry.chip == "ascend950" else 4096
    return None if 0 < x.shape[-1] <= longest else f"rows must have 1 to {longest:,} elements"


def long_inner_axis(x: Array, *others: Any, **attrs: Any) -> str | None:
    """For Sort, whose attribute is `axis`, and TopKV2, whose attribute is `dim`."""
    axis = attrs["axis"] if "axis" in attrs else attrs["dim"]
    if axis % x.ndim < x.ndim - 1 and x.shape[axis] > _LONGEST_INNER_AXIS:
        return f"an axis that is not the last is longer than {_LONGEST_INNER_AXIS:,}"
    return None
