"""Conv2DV2 and Conv3DV2.

A *format*, or layout, names a tensor's axes in order, as NCHW does. windows.py has the formats, the
shape family, and the positions of the inputs. The input `offset_w`, and Conv3DV2's `offset`, are in
CANN's definitions but are never given.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opcert.reference import Attr, Real, contract, operator
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.operators.contractions.aims import FILLER, contraction_aims
from opcert.reference.operators.contractions.matrices import ENABLE_HF32, maybe_hf32, unused
from opcert.reference.operators.contractions.scales import from_int32
from opcert.reference.operators.contractions.windows import (
    BIAS,
    FILTER_FORMATS,
    SCALE,
    channels_first,
    convolutions,
    layout_of,
    relaid,
    spatial_axes,
    windows_of,
)
from opcert.reference.operators.shared.cann import fixed_attrs
from opcert.reference.operators.shared.operands import NUMBERS
from opcert.reference.primitives.windows import correlate
from opcert.specs.dtypes import Array
from opcert.specs.entry import Entry

#: SPECIFIC is listed several times, to be picked more often, since only it reads `pads`.
_PAD_MODES = ["SPECIFIC", "SAME", "SPECIFIC", "VALID"]


def _attrs(spatial: int) -> dict[str, Attr]:
    """The attributes of a convolution over this many spatial axes."""
    return {
        "strides": Attr([1] * (spatial + 2)),
        "pads": Attr([0] * 2 * spatial),
        "dilations": Attr([1] * (spatial + 2)),
        "groups": Attr(1),
        "data_format": Attr(layout_of),
        "offset_x": Attr(0),
        "pad_mode": Attr("SPECIFIC"),
        "enable_hf32": ENABLE_HF32,
    }


def _as_rows(x: Array, filter: Array, data_format: str, groups: int, **attrs: Any) -> Any:
    """For `contraction_aims`: views of x and the filter whose last axis is the summed channels.

    In 2D they are (N, H, W, groups, channels in a group) and (outputs, H, W, channels in a group).
    """
    channels_last = "N" + spatial_axes(data_format) + "C"
    x = relaid(x, data_format, channels_last)
    filter = relaid(filter, FILTER_FORMATS[data_format], channels_last)
    return x.reshape(*x.shape[:-1], groups, -1), filter


def _refuses(rank: int) -> Callable[[Entry], str | None]:
    """Make the `refuses=` function of a convolution whose x has this rank: 4 in 2D, 5 in 3D."""
    formats = {of_x: of_filter for of_x, of_filter in FILTER_FORMATS.items() if len(of_x) == rank}

    def refuses(entry: Entry) -> str | None:
        x, filter, *_, y = entry.tensors
        if formats.get(x.format) != filter.format or y.format not in formats:
            pairs = " or ".join(f"{of_x} with {of_filter}" for of_x, of_filter in formats.items())
            return f"the formats of x and the filter must be {pairs}"
        if fixed_attrs(entry).get("data_format", x.format) != x.format:
            return "data_format is not the format of x"
        has_scale = x.dtype == "int8" and rank == 5 and entry.inputs[SCALE] is not None
        if "int" in x.dtype and not has_scale:
            return "the only integer convolution is that of int8 with a scale"
        # The entry must not require any input that comes after the last one with a meaning.
        last_used = SCALE if has_scale else BIAS
        return unused(*range(last_used + 1, len(entry.inputs)))(entry)

    return refuses


@operator(
    "Conv2DV2",
    shapes=convolutions("hw", [*_PAD_MODES, "SPECIFIC", "SAME_UPPER", "SAME_LOWER"]),
    attrs=_attrs(spatial=2),
    aims=contraction_aims(_as_rows, bias=BIAS, has_taps=True),
    filler=FILLER,
    refuses=_refuses(rank=4),
)
def conv2d(
    x: Real,
    filter: Real,
    bias: Real | None,
    offset_w: None,
    precision: Precision,
    *,
    entry: Entry,
    **attrs: Any,
) -> Any:
    """The correlation of x, padded with zeros, and a filter, in groups of channels, plus a bias.
    Each output is a sum of products, bounded as in MatMulV3. Also open: padding meets a weight that
    is not finite, since a kernel may multiply the zero or skip it.
    """
    return conv3d(
        x,
        filter,
        bias,
        scale=None,
        offset=None,
        offset_w=offset_w,
        precision=precision,
        entry=entry,
        **attrs,
    )


@operator(
    "Conv3DV2",
    shapes=convolutions("dhw", _PAD_MODES),
    attrs=_attrs(spatial=3),
    dtypes=NUMBERS,
    aims=contraction_aims(_as_rows, bias=BIAS, scales=[SCALE], has_taps=True),
    filler=FILLER,
    refuses=_refuses(rank=5),
)
def conv3d(
    x: Any,
    filter: Any,
    bias: Any,
    scale: Any,
    offset: None,
    offset_w: None,
    precision: Precision,
    *,
    entry: Entry,
    **attrs: Any,
) -> Any:
    """As Conv2DV2, with a depth. For int8, it is the exact sum times a scale for each channel, plus
    the bias, in float32. Floats take no scale.
    """
    layout, output_layout = attrs["data_format"], entry.tensors[-1].format
    axes = windows_of(x.shape, filter.shape, **attrs)
    # `convolve(x, filter)` computes on plain arrays, with the channels first.
    convolve = partial(correlate, axes, attrs["groups"])
    plain = channels_first(layout)
    x = relaid(x, layout, plain)
    filter = relaid(filter, FILTER_FORMATS[layout], plain)
    per_channel = (-1, *[1] * len(axes))
    bias = None if bias is None else bias.reshape(per_channel)
    # Floats have no scale, and int8 has one. `contract` adds the bounds of a sum of products.
    if scale is None:
        y = contract(convolve, maybe_hf32(x, attrs["enable_hf32"]), filter, bias)
        not_finite = ~np.isfinite(filter.value)
        if not_finite.any():
            # Count, for each output, the NaN or infinite weights that fall on padding: convolve an
            # image of 0s, padded with 1s, with a filter that is 1 at those weights.
            meetings = convolve(np.zeros(x.shape), not_finite.astype(float), padding=1)
            y = y.open_where(meetings > 0)
    else:
        y = from_int32(convolve(x, filter.astype(float)), precision) * scale.reshape(per_channel)
        y = y if bias is None else y + bias
    return relaid(y, plain, output_layout)
