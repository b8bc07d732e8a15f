"""Quantize and AscendQuantV2, whose scales and zero points are inputs.

Each scales x, adds a zero point, and rounds into a narrow dtype, which is called the *target*.
Quantize divides by its scales, and AscendQuantV2 multiplies.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Real, Shapes, either, operator
from opcert.reference.operators.quantisation.aims import FILLER, Quantiser, along_axis, hard_results
from opcert.reference.operators.quantisation.formulas import ROUNDINGS, divided, quantised
from opcert.reference.operators.quantisation.targets import (
    target_code,
    target_name,
    target_of,
    wrong_target,
)
from opcert.reference.operators.shared.shapes import ANY_RANK
from opcert.specs.dtypes import Array, DType, Shape, is_float
from opcert.specs.entry import Entry

#: The position of the optional input, which is `zero_points` or `offset`.
_ZERO_POINTS = 2


def per_channel(axis_of: Callable[[int, Draw], int]) -> Shapes:
    """A shape family: x has the main shape, and the scales and zero points run along one axis.

    There is one of each for every position on that axis, or one for all of x. `axis_of(rank, draw)`
    picks the axis. The scales are a vector, or have as many axes as x.
    """

    def form(shape: Shape, draw: Draw) -> Form:
        rank = len(shape)
        axis = axis_of(rank, draw)
        channels = draw.pick("scales", [shape[axis], 1])
        as_vector = Data((channels,), along=(axis % rank,))
        with_all_axes = Data(tuple(channels if a == axis % rank else 1 for a in range(rank)))
        scales = draw.pick("rank of the scales", [as_vector, with_all_axes])
        zero_points = scales if draw.given(_ZERO_POINTS) else None
        return Form([Data(shape), scales, zero_points], attrs={"axis": axis})

    return Shapes(form, ranks=ANY_RANK)


def _any_axis(rank: int, draw: Draw) -> int:
    return draw.axis("axis", rank)


def _one_of_last_two_axes(rank: int, draw: Draw) -> int:
    """Pick one of the last two axes, written as a negative number or as a positive one."""
    return draw.pick("axis", [-1, -2, rank - 1, rank - 2] if rank > 1 else [-1, 0])


def _dividing_quantiser(dtype: str) -> Quantiser:
    """Describes Quantize to its aims: it gives x·scale^-1."""
    return Quantiser(target=target_of(dtype), power=-1)


def _no_zero_scale(x: Array, scales: Array, zero_points: Any, **attrs: Any) -> dict[str, Array]:
    return {"scales": np.where(scales == 0, 1, scales)}


@operator(
    "Quantize",
    shapes=per_channel(_any_axis),
    attrs={"dtype": Attr(target_name), "axis": Attr(1)},
    aims=hard_results(_dividing_quantiser),
    filler=FILLER,
    valid=_no_zero_scale,
    refuses=wrong_target,
)
def quantize(
    x: Real, scales: Real, zero_points: Any, dtype: str, axis: int, out_dtype: DType
) -> Real:
    """x / scales + zero_points along `axis`, rounded to nearest even and saturated. The division is
    within 2.5 ULP of float32, and exact by a power of two. NaN is open, and no scale is 0.
    """
    scaled = divided(x, along_axis(axis, x.ndim, scales))
    return quantised(scaled, along_axis(axis, x.ndim, zero_points), out_dtype)


def _round_mode_if_integer(round_mode: str) -> Callable[[Entry], str]:
    """A value for `Attr`: this mode if the entry's output is an integer, and else "round".

    A float8 is always rounded to nearest.
    """
    return lambda entry: "round" if is_float(target_of(target_code(entry))) else round_mode


def _multiplying_quantiser(sqrt_mode: bool, dst_type: int, **attrs: Any) -> Quantiser:
    """Describes AscendQuantV2 to its aims: it gives x·scale, or x·scale²."""
    return Quantiser(target=target_of(dst_type), power=2 if sqrt_mode else 1)


@operator(
    "AscendQuantV2",
    shapes=per_channel(_one_of_last_two_axes),
    attrs={
        "sqrt_mode": Attr(False, True),
        "round_mode": Attr(*map(_round_mode_if_integer, ROUNDINGS)),
        "dst_type": Attr(target_code),
        "axis": Attr(-1),
    },
    aims=hard_results(_multiplying_quantiser),
    filler=FILLER,
    refuses=wrong_target,
)
def ascend_quant(
    x: Real,
    scale: Real,
    offset: Real | None,
    sqrt_mode: bool,
    round_mode: str,
    dst_type: int,
    axis: int,
    out_dtype: DType,
) -> Real:
    """x·scale + offset along one of the last two axes, rounded by `round_mode` and saturated. With
    `sqrt_mode` it is x·scale², in either order. Ties of "round" go to even. NaN is open.
    """
    scale = along_axis(axis, x.ndim, scale)
    scaled = either(x * scale * scale, x * (scale * scale)) if sqrt_mode else x * scale
    return quantised(scaled, along_axis(axis, x.ndim, offset), out_dtype, round_mode)
