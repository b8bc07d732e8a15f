"""Quantize and AscendQuantV2, whose scales and zero points are inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Real, Shapes, either, operator
from opcert.reference.operators.quantisation.aims import FILLER, Quantiser, along, hard_results
from opcert.reference.operators.quantisation.formulas import ROUNDINGS, divided, quantised
from opcert.reference.operators.quantisation.targets import (
    target_code,
    target_name,
    target_of,
    wrong_target,
)
from opcert.reference.operators.shared.shapes import ANY_RANK
from opcert.specs.dtypes import DType, Shape, is_float
from opcert.specs.entry import Entry


def per_channel(axis_of: Callable[[int, Draw], int]) -> Shapes:
    """x, with a scale and a zero point for each position on one axis, or one for all of x.

    They have one axis, or as many as x.
    """

    def form(shape: Shape, draw: Draw) -> Form:
        rank = len(shape)
        axis = axis_of(rank, draw)
        channels = draw.pick("scales", [shape[axis], 1])
        sizes = tuple(channels if a == axis % rank else 1 for a in range(rank))
        scales = draw.pick("rank of the scales", [Data((channels,), (axis % rank,)), Data(sizes)])
        return Form([Data(shape), scales, scales if draw.given(2) else None], {"axis": axis})

    return Shapes(form, ANY_RANK)


def last_two(rank: int, draw: Draw) -> int:
    return draw.pick("axis", [-1, -2, rank - 1, rank - 2] if rank > 1 else [-1, 0])


@operator(
    "Quantize",
    shapes=per_channel(lambda rank, draw: draw.axis("axis", rank)),
    attrs={"dtype": Attr(target_name), "axis": Attr(1)},
    aims=hard_results(lambda dtype: Quantiser(target_of(dtype), -1)),
    filler=FILLER,
    valid=lambda x, scales, zero_points, **attrs: {"scales": np.where(scales == 0, 1, scales)},
    refuses=wrong_target,
)
def quantize(
    x: Real, scales: Real, zero_points: Any, dtype: str, axis: int, out_dtype: DType
) -> Real:
    """x / scales + zero_points along `axis`, rounded to nearest even and saturated. The division is
    within 2.5 ULP of float32, and exact by a power of two. NaN is open, and no scale is 0.
    """
    scaled = divided(x, along(axis, x.ndim, scales))
    return quantised(scaled, along(axis, x.ndim, zero_points), out_dtype)


def _if_integer(round_mode: str) -> Callable[[Entry], str]:
    """This value of `round_mode` for an integer output. A float8 is always rounded to nearest."""
    return lambda entry: "round" if is_float(target_of(target_code(entry))) else round_mode


@operator(
    "AscendQuantV2",
    shapes=per_channel(last_two),
    attrs={
        "sqrt_mode": Attr(False, True),
        "round_mode": Attr(*map(_if_integer, ROUNDINGS)),
        "dst_type": Attr(target_code),
        "axis": Attr(-1),
    },
    aims=hard_results(
        lambda sqrt_mode, dst_type, **attrs: Quantiser(target_of(dst_type), 2 if sqrt_mode else 1)
    ),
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
    scale = along(axis, x.ndim, scale)
    scaled = either(x * scale * scale, x * (scale * scale)) if sqrt_mode else x * scale
    return quantised(scaled, along(axis, x.ndim, offset), out_dtype, round_mode)
