"""The limits of CANN's tiling on matrix products and convolutions.

Tiling is the host code that plans a kernel's launch, and it refuses some valid calls. Each function
here is a *limit*. It is given a call's inputs and attributes, and says why tiling would refuse that
call, or gives None. table.py says which operators have which limits. CANN is the software stack of
Huawei's Ascend chips, and `is_for_950(entry)` asks whether a spec file is for the Ascend 950.
"""

from math import prod
from typing import Any

import numpy as np

from opcert.reference.operators.contractions.matrices import transposed
from opcert.reference.operators.contractions.windows import windows_of
from opcert.reference.operators.shared.cann import is_for_910, is_for_950
from opcert.specs.dtypes import Array
from opcert.specs.entry import Entry

#: Before Ascend 950, some lengths must be below this.
_TOO_LONG = 1 << 16
_LONGEST_CONVOLVED_AXIS = 1_000_000
_MOST_GROUPS = 65_535


def empty_operand(x1: Array, x2: Array, *others: Any, **attrs: Any) -> str | None:
    return None if x1.size and x2.size else "a tensor is empty"


def mat_mul(
    x1: Array, x2: Array, bias: Array | None, *others: Any, entry: Entry, **attrs: Any
) -> str | None:
    """For MatMulV3 and BatchMatMulV3. No operand may be empty, except for k = 0 on Ascend 950.

    That exception needs a call with no bias. On that chip, a bias with batch axes also needs x1, x2
    and itself to have equally many matrices.
    """
    if not is_for_950(entry):
        return empty_operand(x1, x2)
    if bias is None:  # then k alone may be 0
        prefix = "adj" if "adj_x1" in attrs else "transpose"  # BatchMatMulV3 or MatMulV3
        *batch1, m, _ = transposed(x1, attrs[f"{prefix}_x1"]).shape
        *batch2, _, n = transposed(x2, attrs[f"{prefix}_x2"]).shape
        return "the output is empty" if 0 in (*batch1, *batch2, m, n) else None
    batch_sizes = {prod(x.shape[:-2]) for x in (x1, x2, bias)}
    if bias.ndim > 2 and len(batch_sizes) > 1:
        return "the bias has batch axes, and those of x1 and x2 differ"
    return empty_operand(x1, x2)


def gemm(a: Array, b: Array, c: Array | None, *, entry: Entry, **attrs: Any) -> str | None:
    """For GemmV3, which needs c, and on Ascend 950 takes no batch axis."""
    if is_for_950(entry) and a.ndim > 2:
        return "a has a batch axis"
    return "c is left out" if c is None else None


def long_last_axis(x1: Array, x2: Array, *others: Any, entry: Entry, **attrs: Any) -> str | None:
    if max(x1.shape[-1], x2.shape[-1]) >= _TOO_LONG and not is_for_950(entry):
        return "a last axis has 65,536 elements or more"
    return None


def transpose_batch_mat_mul(
    x1: Array, x2: Array, bias: Array | None, scale: Array | None, *, entry: Entry, **attrs: Any
) -> str | None:
    """For TransposeBatchMatMul, which has limits on every chip but Ascend 950."""
    if is_for_950(entry):
        return None
    b, k, n = x2.transpose(attrs["perm_x2"]).shape
    x1_is_mbk = attrs["perm_x1"] == [1, 0, 2]
    x2_is_bnk = attrs["perm_x2"] == [0, 2, 1]
    # The lengths that must be below 65,536.
    lengths = [b, n]
    if scale is not None:
        lengths.append(b * n)
    if not x1_is_mbk:
        lengths.append(k)
    if max(lengths) >= _TOO_LONG:
        return "an axis has 65,536 elements or more"
    # These two are accepted only with x1 as (m, b, k), and with no bias, scale, HF32 or split.
    if x2_is_bnk or (x1_is_mbk and b * k >= _TOO_LONG):
        is_plain = bias is None and scale is None and not attrs["enable_hf32"]
        if x1_is_mbk and is_plain and attrs["batch_split_factor"] == 1:
            return None
        return "a swapped x2 or a long b·k needs x1 as (m, b, k), and no more"
    if bias is not None and bias.itemsize == 2 and entry.tensors[-1].dtype != "float16":
        return "a 16-bit bias needs an output of float16"
    return None


def convolution(
    x: Array, filter: Array, bias: Array | None, *others: Any, entry: Entry, **attrs: Any
) -> str | None:
    """For Conv2DV2 and Conv3DV2."""
    if max(*x.shape, *filter.shape) > _LONGEST_CONVOLVED_AXIS or attrs["groups"] > _MOST_GROUPS:
        return "an axis is longer than 1,000,000, or there are more than 65,535 groups"
    if is_for_910(entry) and x[0, 0].size >= _TOO_LONG:
        return "a channel of x has 65,536 elements or more"
    if x.dtype == np.int8 and (bias is None or attrs["groups"] > 1):
        return "int8 needs a bias, and one group"
    if attrs["pad_mode"].startswith("SAME_"):
        # For each spatial axis, `size` is x's length and `end` is where the last window ends.
        axes = windows_of(x.shape, filter.shape, **attrs)
        if any(axis.end < axis.size for axis in axes):
            return "the last window of SAME_UPPER or SAME_LOWER ends before x does"
    return None
