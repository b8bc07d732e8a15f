"""Group and batch norms, from the steps of norms.py."""

from math import prod

import numpy as np

from faults.hardware import F32
from faults.kernel import Fault, faulty, sound
from faults.models.norms import (
    as_outputs,
    centred_first,
    folded,
    in_blocks,
    inverse_root,
    merged,
    normalised,
    single,
    through,
    two_passes,
    welford,
)
from opcert.reports.records import Severity


def group(x, gamma, beta, attrs, outputs, **steps):
    shape = len(x) * attrs["num_groups"], prod(x.shape[1:]) // attrs["num_groups"]

    def spread(weight):
        along = weight.astype(F32).reshape(-1, *[1] * (x.ndim - 2))
        return np.broadcast_to(along, x.shape).reshape(shape)

    weights = (None if weight is None else spread(weight) for weight in (gamma, beta))
    results = normalised(single(x).reshape(shape), *weights, attrs["eps"], **steps)
    return as_outputs(results, outputs)


@sound("GroupNormV2", "float16 float32")
def group_by_welford_with_a_folded_shift(*inputs, outputs, **attrs):
    return group(*inputs, attrs, outputs, moments=welford, apply=folded)


@faulty("GroupNormV2", "float16 float32", Fault.SIZE)
def split_group_loses_the_spread_between_its_parts(*inputs, outputs, **attrs):
    def merge(counts, means, squares):
        return merged(counts, means, squares)[0], squares.sum(1, keepdims=True) / counts.sum()

    return group(*inputs, attrs, outputs, moments=lambda rows: in_blocks(rows, 2048, merge))


@faulty("GroupNormV2", "float16", Fault.NARROW)
def epsilon_is_added_in_float16(*inputs, outputs, **attrs):
    return group(*inputs, attrs | {"eps": np.float16(attrs["eps"])}, outputs)


def unbiased(variance, n):
    return variance * (n / (n - 1))


def blended(old, new, momentum):
    return (1 - momentum) * old + momentum * new


def batch(
    inputs,
    attrs,
    outputs,
    moments=two_passes,
    apply=centred_first,
    unbiased=unbiased,
    blended=blended,
):
    """The channels are on axis 1."""
    x = inputs[0].astype(F32).swapaxes(0, 1)
    weight, bias, *running = (single(one)[:, None] for one in inputs[1:])
    rows, momentum = x.reshape(len(x), prod(x.shape[1:])), F32(attrs["momentum"])
    mean, variance = moments(rows) if attrs["is_training"] else running
    rstd = inverse_root(variance, F32(attrs["epsilon"]))
    y = apply(rows, mean, rstd, weight, bias).reshape(x.shape).swapaxes(0, 1)
    news = mean, unbiased(variance, F32(rows.shape[1]))
    running = [blended(old, new, momentum) for old, new in zip(running, news, strict=True)]
    return as_outputs([np.ascontiguousarray(y), *running, mean, rstd], outputs)


@sound("BatchNormV3", "float16 float32")
def batch_merges_blocks_and_steps_toward_them(*inputs, outputs, **attrs):
    def blended(old, new, momentum):
        return old + momentum * (new - old)

    return batch(inputs, attrs, outputs, lambda rows: in_blocks(rows, 64), folded, blended=blended)


@faulty("BatchNormV3", "float32", Fault.SIZE)
def running_variance_of_a_large_batch_is_biased(*inputs, outputs, **attrs):
    return batch(inputs, attrs, outputs, unbiased=lambda v, n: v if n > 256 else unbiased(v, n))


@faulty("BatchNormV3", "float32", Fault.ATTRIBUTE)
def momentum_of_zero_means_the_default(*inputs, outputs, **attrs):
    return batch(inputs, attrs | {"momentum": attrs["momentum"] or 0.1}, outputs)


@faulty("BatchNormV3", "float16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def inference_stores_its_folded_scale(*inputs, outputs, **attrs):
    def apply(x, mean, rstd, gamma, beta):
        return folded(x, mean, through(np.float16, rstd * gamma), 1, beta)

    return batch(inputs, attrs, outputs, apply=centred_first if attrs["is_training"] else apply)
