"""DynamicQuant, which finds a scale for each row.

A row is the last axis of x. For int8 its scale is max|x| / 127, so [1, -4] becomes [32, -127],
with a scale of 4/127. x may first be multiplied by *smoothing scales*, one for each column. With
`group_index`, the rows are in groups, each with its own smoothing scales. It lists where the groups
end: [2, 5] puts rows 0 and 1 in the first group, and rows 2 to 4 in the second.
"""

from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Data, Draw, Form, Index, Real, Shapes, either, operator, where
from opcert.reference.domain.forms import MAX_RANK, OFF_AXIS
from opcert.reference.domain.patterns import anywhere
from opcert.reference.domain.rows import Pattern
from opcert.reference.operators.quantisation.aims import varied_gains
from opcert.reference.operators.quantisation.formulas import ends, quantised
from opcert.reference.operators.quantisation.nonfinite import made_finite
from opcert.reference.operators.quantisation.targets import target_code, wrong_target
from opcert.reference.operators.shared.values import noise
from opcert.reference.primitives.elementwise import quotient
from opcert.reference.primitives.reductions import largest
from opcert.specs.dtypes import Array, DType, Shape, is_float, limits

#: The positions of the optional inputs.
_SMOOTH_SCALES, _GROUP_INDEX = 1, 2
_MOST_GROUPS = 1024
#: A division within 2.5 ULP has a relative error of at most this many roundings.
_ROUNDINGS_IN_A_DIVISION = 5


def smoothed_rows(shape: Shape, draw: Draw) -> Form:
    """x, and perhaps a smoothing scale for each column, or a row of them for each group of rows."""
    rows, length = prod(shape[:-1]), shape[-1]
    index = draw.entry.inputs[_GROUP_INDEX]
    needs_groups = index is not None and not index.optional
    smoothed, grouped = draw.given(_SMOOTH_SCALES), draw.given(_GROUP_INDEX)
    # A group only selects a row of smoothing scales. So a case with groups always has those too.
    if not (grouped and (smoothed or needs_groups)):
        return Form([Data(shape), Data((length,)) if smoothed else None, None])
    groups = min(draw.pick("groups", [3, 1, 2, 8, 65, _MOST_GROUPS]), rows)
    # The ends of the groups are scattered, so some groups are empty. The last is the last row.
    ends = np.sort(np.random.default_rng([rows, groups]).integers(0, rows + 1, groups - 1))
    smooth_scales = Data((groups, length), along=(OFF_AXIS, len(shape) - 1))
    return Form([Data(shape), smooth_scales, Index([*ends.tolist(), rows])])


def one_peak(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Rows of different magnitudes, each with one element at least 5 times any other.

    Smoothing scales differ by a factor of at most 4, so that element stays the greatest.
    """
    rows = noise(rng, (count, length))
    rows[np.arange(count), anywhere(rng, count, length)] = rng.choice([-5, 5], count)
    return np.asarray(rows * np.exp2(4 * noise(rng, (count, 1))))


def rows_of_zeros(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Every other row is all 0 or all -0, as padding is. Each of the rest has only one sign."""
    signs = np.resize([0, -1, -0.0, 1], (count, 1))
    return np.asarray(abs(one_peak(rng, count, length, dtype)) * signs)


def tiny_rows(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Rows among float16's subnormals, or in wider dtypes near 2^-104.

    There the scale, which is smaller still, comes close to float32's subnormals.
    """
    size = max(limits(dtype).tiny / 16, 2.0**-104)
    return one_peak(rng, count, length, dtype) * size


def huge_rows(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Rows whose peak is the dtype's maximum, or at most 2^126.

    Times a smoothing scale, some overflow float16, but none overflows float32.
    """
    rows = one_peak(rng, count, length, dtype)
    return np.asarray(rows / abs(rows).max(-1, keepdims=True) * min(limits(dtype).max, 2.0**126))


def _aim(
    pattern: Pattern, rng: Generator, x: Array, smooth: Any, *index: Any, dtypes: Any, **attrs: Any
) -> dict[str, Array]:
    """Put the pattern in the rows of x, with smoothing scales of magnitude 0.5 to 2."""
    rows = pattern(rng, prod(x.shape[:-1]), x.shape[-1], dtypes[0])
    changes = {"x": rows.reshape(x.shape).astype(dtypes[0])}
    if smooth is not None:
        changes["smooth_scales"] = varied_gains(rng, smooth.shape).astype(dtypes[1])
    return changes


_PATTERNS = {
    "one peak": one_peak,
    "rows of zeros": rows_of_zeros,
    "tiny scales": tiny_rows,
    "huge scales": huge_rows,
}


def _mostly_finite(x: Array, smooth: Array | None, *index: Any, **attrs: Any) -> dict[str, Array]:
    """For `valid=`: leave NaN and infinities in only a few rows of x, and in no smoothing scale."""
    changes = {"x": made_finite(x, x.shape[-1])}
    return changes if smooth is None else changes | {"smooth_scales": made_finite(smooth)}


@operator(
    "DynamicQuant",
    shapes=Shapes(smoothed_rows, ranks=(2, MAX_RANK), empty=False),
    attrs={"dst_type": Attr(target_code)},
    outputs=2,
    aims={name: partial(_aim, pattern) for name, pattern in _PATTERNS.items()},
    filler="one peak",
    valid=_mostly_finite,
    refuses=wrong_target,
)
def dynamic_quant(
    x: Real, smooth_scales: Real | None, group_index: Array | None, dst_type: int, out_dtype: DType
) -> tuple[Real, Real]:
    """Each row of x·smooth_scales over its scale, rounded to nearest, and that scale: its greatest
    magnitude over the output dtype's. A row of zeros gives zeros, or in float8 perhaps NaN, with a
    scale of 0. Open: the results of a row with NaN, and an infinity's own.
    """
    if smooth_scales is not None:
        if group_index is not None:
            groups = np.searchsorted(group_index, np.arange(prod(x.shape[:-1])), side="right")
            smooth_scales = smooth_scales[groups.reshape(x.shape[:-1])]
        x = x * smooth_scales
    peak = largest(abs(x), -1)
    # A kernel may find the reciprocal of the scale first, and divide again to store the scale.
    scale = quotient(peak, ends(out_dtype)[1]).within_roundings(_ROUNDINGS_IN_A_DIVISION)
    y = quantised(quotient(x, scale), None, out_dtype)
    zero = x.lift(0)
    # What a row of zeros may give. Its scale is 0, so in a float8 the quotient 0/0 may stay NaN.
    padding = either(zero, np.nan) if is_float(out_dtype) else zero
    return where(peak.value == 0, padding, y), scale.squeeze(-1)
