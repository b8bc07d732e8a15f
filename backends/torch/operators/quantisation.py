"""Quantisers, composed in float32 as CANN defines them.

PyTorch fuses none with a norm. Its own `quantize_per_channel` is another operator: it takes only
float32, gives no float8, and confines the zero points to the output's range.

`OPERATORS` maps each of CANN's operators to a function, which takes its inputs by position and its
attributes by name. backends/mapping.py explains the options of `Mapped`, such as `on_host`.
"""

from typing import Any

import torch
from torch import Tensor

from opcert.backends.mapping import Mapped

_ROUNDINGS = {"round": torch.round, "floor": torch.floor, "ceil": torch.ceil, "trunc": torch.trunc}


def range_of(dtype: torch.dtype) -> tuple[float, float]:
    info = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    return info.min, info.max


def quantised(
    y: Tensor, zero_point: Tensor | None, dtype: torch.dtype, mode: str = "round"
) -> Tensor:
    """Scaled values, shifted by the zero point, rounded, and clamped into `dtype`."""
    if zero_point is not None:
        y = y + zero_point.float()
    if not dtype.is_floating_point:
        y = _ROUNDINGS[mode](y)
    if dtype == torch.int32:  # float32 does not hold its greatest value
        return y.clamp(-(2.0**31), 2.0**31).long().clamp(*range_of(dtype)).to(dtype)
    return y.clamp(*range_of(dtype)).to(dtype)


def along(x: Tensor, axis: int, parameter: Any) -> Any:
    """A scale or a zero point, if there is one, shaped to broadcast along one axis of x."""
    shape = [1] * x.dim()
    if parameter is not None:
        shape[axis] = parameter.numel()
        parameter = parameter.float().reshape(shape)
    return parameter


def quantize(
    x: Tensor, scales: Tensor, points: Any, dtype: str, axis: int, out_dtype: torch.dtype
) -> Tensor:
    return quantised(x.float() / along(x, axis, scales), along(x, axis, points), out_dtype)


def ascend_quant(
    x: Tensor, scale: Tensor, offset: Any, axis: int, out_dtype: torch.dtype, **attrs: Any
) -> Tensor:
    scale = along(x, axis, scale)
    y = x.float() * scale * scale if attrs["sqrt_mode"] else x.float() * scale
    return quantised(y, along(x, axis, offset), out_dtype, attrs["round_mode"])


def dynamic_quant(
    x: Tensor, smooth: Any, group_ends: Any, dst_type: int, out_dtype: torch.dtype
) -> list[Tensor]:
    """Quantise each row by its own scale, which maps its largest magnitude to the dtype's.

    x is first multiplied by `smooth`, if given. With `group_ends`, each group of rows has its own
    row of `smooth`. Returns the quantised values and the scales.
    """
    if group_ends is not None:
        rows = torch.arange(x.shape[:-1].numel(), device=x.device).reshape(x.shape[:-1])
        smooth = smooth[torch.bucketize(rows, group_ends, right=True)]
    x = x.float() if smooth is None else x.float() * smooth.float()
    _, greatest = range_of(out_dtype)
    scale = x.abs().amax(-1, keepdim=True) / greatest
    return [quantised(torch.where(x == 0, x, x / scale), None, out_dtype), scale.squeeze(-1)]


def quantised_norm(
    x: Tensor, *parameters: Any, epsilon: float, div_mode: bool, out_dtype: torch.dtype, **_: Any
) -> list[Any]:
    """The two quantised results, rstd, and the norm before beta is added. x is in float32."""
    gamma, scales1, scales2, points1, points2, beta = parameters
    axes = tuple(range(-gamma.dim(), 0))
    rstd = torch.rsqrt((x * x).mean(axes, keepdim=True) + epsilon)
    norm = x * rstd * gamma.float()
    y = norm if beta is None else norm + beta.float()
    scaled = torch.div if div_mode else torch.mul
    results = [
        None if scales is None else quantised(scaled(y, scales.float()), points, out_dtype)
        for scales, points in ((scales1, points1), (scales2, points2))
    ]
    return [*results, rstd, norm]


def rms_norm_quant(outputs: int) -> Mapped:
    """Map a version of RmsNormQuant, which has the first `outputs` of y1, y2 and rstd."""

    def run(x: Tensor, *parameters: Any, **attrs: Any) -> list[Any]:
        return quantised_norm(x.float(), *parameters, **attrs)[:outputs]

    return Mapped(run, typed=True)


def add_rms_norm_quant(outputs: int) -> Mapped:
    """Map a version of AddRmsNormQuant, with the first `outputs` of y1, y2, x and the norm."""

    def run(x1: Tensor, x2: Tensor, *parameters: Any, **attrs: Any) -> list[Any]:
        x = x1.float() + x2.float()
        y1, y2, _, norm = quantised_norm(x, *parameters, **attrs)
        return [y1, y2, x.to(x1.dtype), norm.to(x1.dtype)][:outputs]

    return Mapped(run, typed=True)


OPERATORS = {
    "Quantize": Mapped(quantize, typed=True),
    "AscendQuantV2": Mapped(ascend_quant, typed=True),
    "DynamicQuant": Mapped(dynamic_quant, typed=True),
    "RmsNormQuantV2": rms_norm_quant(outputs=2),
    "RmsNormQuantV3": rms_norm_quant(outputs=3),
    "AddRmsNormQuant": add_rms_norm_quant(outputs=3),
    "AddRmsNormQuantV2": add_rms_norm_quant(outputs=4),
}
