"""RMS norms that quantise. Each kernel is the plain one with a step or two replaced."""

import numpy as np

from faults.hardware import F32, fma
from faults.kernel import Fault, faulty, sound
from faults.models.quantisation import stored
from faults.simple.reductions import in_turn, tiles
from opcert.reports.records import Severity


def single(x):
    return None if x is None else x.astype(F32).reshape(-1)


def in_half(x):
    return x.astype(np.float16).astype(F32)


def mean_square(rows):
    return (rows * rows).sum(1) / F32(rows.shape[1])


def scale_and_store(y, scales, points, div_mode, outputs):
    y = y / scales if div_mode else y * scales
    return stored(y if points is None else y + points, outputs)


def fused(
    inputs,
    outputs,
    attrs,
    add=np.add,
    mean_square=mean_square,
    inverse_root=lambda variance, epsilon: 1 / np.sqrt(variance + epsilon),
    weigh=lambda x, rstd, gamma: x * rstd * gamma,
    shift=np.add,
    quantise=scale_and_store,
):
    """RmsNormQuantV3 on one x, and AddRmsNormQuantV2 on two."""
    *addends, gamma, scales1, scales2, points1, points2, beta = map(single, inputs)
    x = (add(*addends) if len(addends) > 1 else addends[0]).reshape(-1, gamma.size)
    rstd = inverse_root(mean_square(x), F32(attrs["epsilon"]))[:, None]
    norm = weigh(x, rstd, gamma)
    y = norm if beta is None else shift(norm, beta)
    results = [
        quantise(y, scales, points, attrs["div_mode"], outputs)
        for scales, points in ((scales1, points1), (scales2, points2))
        if scales is not None
    ]
    results += [x, norm] if len(addends) > 1 else [rstd]
    return [
        y.astype(out.dtype).reshape(out.shape) for y, out in zip(results, outputs, strict=False)
    ]


PLAIN, WITH_ADD = ("RmsNormQuantV3", "float32>int8"), ("AddRmsNormQuantV2", "float16>int8")


@sound(*PLAIN)
def adds_scaled_squares_in_turn(*inputs, outputs, **attrs):
    def scaled_first(rows):
        return in_turn(rows * rows * F32(1 / rows.shape[1]))

    return fused(inputs, outputs, attrs, mean_square=scaled_first)


@sound(*PLAIN)
def weighs_first_and_fuses_the_zero_point(*inputs, outputs, **attrs):
    def quantise(y, scales, points, div_mode, outputs):
        if div_mode or points is None:
            return scale_and_store(y, scales, points, div_mode, outputs)
        return stored(fma(y, scales, points), outputs)

    return fused(inputs, outputs, attrs, weigh=lambda x, r, g: x * g * r, quantise=quantise)


@sound(*WITH_ADD)
def stays_in_float32(*inputs, outputs, **attrs):
    return fused(inputs, outputs, attrs)


@sound(*WITH_ADD)
def stores_each_tensor_as_separate_kernels_would(*inputs, outputs, **attrs):
    def add(a, b):
        return in_half(a + b)

    def weigh(x, rstd, gamma):
        return in_half(in_half(x * rstd) * gamma)

    return fused(inputs, outputs, attrs, add=add, weigh=weigh, shift=add)


@faulty(*PLAIN, Fault.TIE, severity=Severity.SMALL)
def ties_go_up(*inputs, outputs, **attrs):
    def quantise(y, scales, points, div_mode, outputs):
        y = (y / scales if div_mode else y * scales) + (0 if points is None else points)
        return stored(np.floor(y.astype(float) + 0.5), outputs)

    return fused(inputs, outputs, attrs, quantise=quantise)


@faulty(*PLAIN, Fault.NARROW)
def rounds_by_way_of_float16(*inputs, outputs, **attrs):
    def quantise(y, scales, points, div_mode, outputs):
        y = (y / scales if div_mode else y * scales) + (0 if points is None else points)
        return stored(in_half(y), outputs)

    return fused(inputs, outputs, attrs, quantise=quantise)


@faulty(*WITH_ADD, Fault.OVERFLOW, severity=Severity.GROSS)
def never_gives_the_least_level(*inputs, outputs, **attrs):
    return fused(inputs, outputs, attrs, quantise=lambda *a: scale_and_store(*a).clip(min=-127))


@faulty(*WITH_ADD, Fault.ATTRIBUTE)
def epsilon_is_outside_the_root(*inputs, outputs, **attrs):
    return fused(inputs, outputs, attrs, inverse_root=lambda v, epsilon: 1 / (np.sqrt(v) + epsilon))


@faulty(*WITH_ADD, Fault.ATTRIBUTE)
def y2_falls_back_on_the_first_zero_points(*inputs, outputs, **attrs):
    *others, points1, points2, beta = inputs
    return fused([*others, points1, points1 if points2 is None else points2, beta], outputs, attrs)


@faulty(*WITH_ADD, Fault.TAIL)
def mean_counts_the_padding_of_a_long_row(*inputs, outputs, **attrs):
    def padded(rows):
        return mean_square(tiles(rows, 16).reshape(len(rows), -1) if rows.size else rows)

    return fused(
        inputs, outputs, attrs, mean_square=padded if inputs[2].size > 2048 else mean_square
    )


@faulty(*PLAIN, Fault.RANK)
def one_scale_has_no_zero_point_for_y2(*inputs, outputs, **attrs):
    *others, points2, beta = inputs
    single_scale = inputs[2].size == 1 < inputs[1].size
    return fused([*others, None if single_scale else points2, beta], outputs, attrs)
