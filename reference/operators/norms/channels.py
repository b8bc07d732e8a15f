"""GroupNormV2 and BatchNormV3, whose weights belong to channels.

A *row* is the elements that are normalised together: one group of channels in one sample, or one
channel across the whole batch. rstd is the reciprocal of a row's standard deviation. `hard_rows`
makes the aims, from the axes of a row and the positions of the weights. `filled(shape, axes)`
changes a size of 0 to 1 on those axes.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Data, Draw, Form, Real, Shapes, either, moments, operator
from opcert.reference.domain.forms import MAX_RANK
from opcert.reference.domain.rows import Aim, Axes, filled
from opcert.reference.operators.norms.aims import FILLER, hard_rows
from opcert.reference.operators.norms.shapes import epsilons
from opcert.reference.operators.shared.cann import is_older_chip
from opcert.reference.operators.shared.shapes import rounded_up
from opcert.reference.primitives.norms import inverse_root, layer_normalised, normalised
from opcert.specs.dtypes import Array, DType, Shape
from opcert.specs.entry import Entry

#: The positions of the inputs. Only BatchNormV3 has the last two.
_X, _WEIGHT, _BIAS, _RUNNING_MEAN, _RUNNING_VAR = range(5)
#: The positions of BatchNormV3's outputs after y, which only training gives.
_TRAINING_OUTPUTS = (1, 2, 3, 4)


def _per_channel(values: Real, axis: int, rank: int) -> Real:
    """One value for each channel, shaped to broadcast against x."""
    return values.reshape(-1, *[1] * (rank - 1 - axis))


def _group_norm_form(shape: Shape, draw: Draw) -> Form:
    """x has the main shape, with its channels rounded up to whole groups. Only N may be 0."""
    batch, channels, *rest = filled(shape, range(1, len(shape)))
    groups = min(draw.pick("num_groups", [1, 2, 3, 8, 32, channels]), channels)
    channels = rounded_up(channels, groups)
    weights = (Data((channels,), along=(1,)) if draw.given(i) else None for i in (_WEIGHT, _BIAS))
    return Form([Data((batch, channels, *rest)), *weights], attrs={"num_groups": groups})


def _grouped(x: Any, groups: int) -> Any:
    """x with three axes, of which the last holds one group of one sample."""
    return x.reshape(x.shape[0], groups, prod(x.shape[1:]) // groups)


def _in_each_group(aim: Aim) -> Aim:
    """Turns an aim for rows on the last axis into one for the groups of x."""

    def grouped(
        rng: Generator, x: Array, *weights: Any, dtypes: Sequence[DType], **attrs: Any
    ) -> dict[int, Any]:
        values = aim(rng, _grouped(x, attrs["num_groups"]), *weights, dtypes=dtypes, **attrs)
        if x.size:
            values[_X] = values[_X].reshape(x.shape)
        return values

    return grouped


_LAST_AXIS_AIMS = hard_rows(lambda *inputs, **attrs: [-1], weights=(_WEIGHT, _BIAS))


@operator(
    "GroupNormV2",
    shapes=Shapes(_group_norm_form, ranks=(2, MAX_RANK)),
    attrs={
        "num_groups": Attr(1),
        "data_format": Attr("NHWC", "NCHW"),
        "eps": epsilons(1e-5),
        "is_training": Attr(True, False),
    },
    outputs=3,
    aims={name: _in_each_group(aim) for name, aim in _LAST_AXIS_AIMS.items()},
    filler=FILLER,
)
def group_norm(
    x: Real,
    gamma: Real | None,
    beta: Real | None,
    num_groups: int,
    data_format: str,
    eps: float,
    is_training: bool,
    in_dtype: DType,
) -> tuple[Real, Real, Real]:
    """As LayerNormV4, over each group of channels in each sample of x, which is (N, C, ...). gamma
    and beta are (C), and mean and rstd are (N, num_groups). data_format and is_training have no
    effect.
    """
    batch, channels, *space = x.shape
    groups = num_groups, channels // num_groups
    gamma, beta = (None if w is None else w.reshape(*groups, 1) for w in (gamma, beta))
    grouped = x.reshape(batch, *groups, prod(space))
    y, mean, rstd = layer_normalised(grouped, (2, 3), gamma, beta, eps, in_dtype)
    return y.reshape(x.shape), mean.squeeze((2, 3)), rstd.squeeze((2, 3))


def _channel_axis(entry: Entry, rank: int) -> int:
    """BatchNormV3's axis of channels: the last in the formats NHWC and NDHWC, and otherwise 1."""
    x = entry.inputs[0]
    return rank - 1 if x and x.format in ("NHWC", "NDHWC") else 1


def _all_but(axis: int, rank: int) -> Axes:
    return [other for other in range(rank) if other != axis]


def _batch_norm_form(shape: Shape, draw: Draw) -> Form:
    """x has the main shape, and the four other inputs have one value for each channel."""
    axis = _channel_axis(draw.entry, len(shape))
    # Inference is the simpler half, so it gets fewer cases.
    training = draw.pick("is_training", [True, True, False])
    x = filled(shape, range(len(shape)) if training else [axis])
    per_channel = Data((x[axis],), along=(axis,))
    inputs = [Data(x), per_channel, per_channel, per_channel, per_channel]
    return Form(
        inputs,
        attrs={"is_training": training},
        absent_outputs=() if training else _TRAINING_OUTPUTS,
    )


def _across_the_batch(x: Array, weight: Array, *others: Any, **attrs: Any) -> Axes:
    """The axes of a row, for BatchNormV3's aims: all but the channels' axis.

    That is taken to be axis 1 if its size is the weight's, and otherwise the last.
    """
    return _all_but(1 if x.shape[1] == weight.size else x.ndim - 1, x.ndim)


def _blended(old: Real, new: Real, momentum: float) -> Real:
    """The running statistic `old`, moved toward the batch's `new` by either usual formula."""
    rate = old.lift(momentum)
    return either((1 - rate) * old + rate * new, old + rate * (new - old))


@operator(
    "BatchNormV3",
    shapes=Shapes(_batch_norm_form, ranks=(2, MAX_RANK)),
    attrs={
        "epsilon": epsilons(1e-5),
        "momentum": Attr(0.1, 0.0, 1.0, magnitudes=(1e-3, 1), signed=False),
        "is_training": Attr(True),
    },
    outputs=5,
    aims=hard_rows(_across_the_batch, weights=(_WEIGHT, _BIAS, _RUNNING_MEAN, _RUNNING_VAR)),
    valid=lambda x, weight, bias, mean, running_var, **attrs: {"running_var": abs(running_var)},
    filler=FILLER,
    in_place={1: "running_mean", 2: "running_var"},
)
def batch_norm(
    x: Real,
    weight: Real,
    bias: Real,
    running_mean: Real,
    running_var: Real,
    epsilon: float,
    momentum: float,
    is_training: bool,
    *,
    entry: Entry,
) -> tuple[Real | None, ...]:
    """As LayerNormV4, over all axes but the channels, and with no rounding to 16 bits before the
    end. The running mean and unbiased variance move toward the batch's by `momentum`, in place;
    with one element in a channel, that variance is open. save_rstd is the variance itself on
    Ascend 910 and 310. Inference uses the running values, and gives y alone.
    """
    axis = _channel_axis(entry, x.ndim)
    weight, bias = _per_channel(weight, axis, x.ndim), _per_channel(bias, axis, x.ndim)
    if not is_training:
        mean = _per_channel(running_mean, axis, x.ndim)
        variance = _per_channel(running_var, axis, x.ndim)
        y = normalised(x, mean, inverse_root(variance, epsilon), weight, bias)
        return y, None, None, None, None
    mean, variance = moments(x, _all_but(axis, x.ndim))
    rstd = inverse_root(variance, epsilon)
    y = normalised(x, mean, rstd, weight, bias)
    mean, variance, rstd = mean.reshape(-1), variance.reshape(-1), rstd.reshape(-1)
    n = np.float64(x.size // x.shape[axis])
    # Allow three more roundings: a kernel rounds n/(n - 1), and may multiply it by momentum first.
    unbiased = (variance * (n / (n - 1))).within_roundings(3).open_where(n == 1)
    running_mean = _blended(running_mean, mean, momentum)
    running_var = _blended(running_var, unbiased, momentum)
    save_rstd = variance if is_older_chip(entry) else rstd
    return y, running_mean, running_var, mean, save_rstd
