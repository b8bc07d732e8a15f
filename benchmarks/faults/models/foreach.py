"""Operators on lists of tensors, and AdamW. A list arrives as so many inputs in a row."""

import numpy as np

from faults.hardware import F32, fma, in_tail
from faults.kernel import Fault, faulty, sound
from faults.simple.reductions import in_turn, tiles
from opcert.reports.records import Severity

#: The most tensors whose addresses fit the arguments of one launch.
LAUNCH = 110


def joined(tensors):
    return np.concatenate([x.ravel() for x in tensors])


def cut(flat, like):
    parts = np.split(flat, np.cumsum([x.size for x in like])[:-1])
    return [part.reshape(x.shape).astype(x.dtype) for part, x in zip(parts, like, strict=True)]


def scaled(x, scalar):
    return np.asarray(x.astype(F32) * scalar).astype(x.dtype)


@sound("ForeachAddcmulScalarList", "float32")
def fused_over_one_flat_buffer(*inputs):
    *tensors, scalars = inputs
    terms = tensors[: len(scalars)]
    term, x1, x2 = joined(tensors).reshape(3, -1)
    return cut(fma(scalars.repeat([x.size for x in terms]) * x1, x2, term), terms)


@faulty("ForeachAbs", "float16", Fault.SIZE)
def chunk_stops_at_the_end_of_its_tensor(*tensors):
    """After a long tensor, the next one's first elements share its last chunk, and are lost."""
    results, before = [np.array(abs(x), order="C") for x in tensors], 0
    for y in results:
        if before > 4096 and before % 4096:
            y.reshape(-1)[: -before % 4096] = 0
        before = y.size
    return results


@faulty("ForeachAddScalarList", "float32", Fault.EMPTY)
def empty_tensor_shifts_the_scalars(*inputs):
    *tensors, scalars = inputs
    places = np.cumsum([0, *(x.size > 0 for x in tensors)])
    return [np.asarray(x + scalars[k]) for x, k in zip(tensors, places, strict=False)]


@faulty("ForeachMulScalarList", "float16", Fault.SIZE)
def second_launch_has_the_first_scalars(*inputs):
    *tensors, scalars = inputs
    return [scaled(x, scalars[k % LAUNCH]) for k, x in enumerate(tensors)]


@faulty("ForeachNeg", "int8", Fault.SIZE)
def count_of_tensors_is_a_byte(*tensors):
    count = len(tensors) % 256
    return [np.asarray(-x) if k < count else np.zeros_like(x) for k, x in enumerate(tensors)]


@faulty("ForeachMulScalar", "bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def scalar_is_rounded_to_the_tensors_dtype(*inputs):
    *tensors, scalar = inputs
    return [scaled(x, F32(scalar.astype(x.dtype)[0])) for x in tensors]


@faulty("ForeachRoundOffNumber", "float32", Fault.TIE, severity=Severity.SMALL)
def half_away_adds_a_half(*inputs):
    def half_away(x):
        return np.where(abs(x) < 2**23, np.trunc(x + np.copysign(F32(0.5), x)), x)

    *tensors, mode = inputs
    rounding = [np.rint, np.floor, np.ceil, half_away, np.trunc][mode.item() - 1]
    return [np.asarray(rounding(x)) for x in tensors]


def norms(inputs, chunk, partial=lambda sums: sums):
    """Each chunk of a tensor has a sum of its own, and a second pass adds those."""
    *tensors, order = inputs

    def norm(x):
        terms = abs(x.astype(F32).reshape(1, -1)) ** int(order.item())
        if not x.size:
            return np.zeros(1, x.dtype)
        total = in_turn(partial(tiles(terms, min(chunk, x.size), 0).sum(-1)))
        return (np.sqrt(total) if order.item() == 2 else total).astype(x.dtype)

    return [norm(x) for x in tensors]


@sound("ForeachNorm", "float32")
def norm_in_chunks(*inputs):
    return norms(inputs, 512)


@faulty("ForeachNorm", "float16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def norm_stores_the_sums_of_its_chunks(*inputs):
    def stored(sums):
        return sums.astype(np.float16).astype(F32) if sums.size > 1 else sums

    return norms(inputs, 4096, stored)


@faulty("ForeachNorm", "float32", Fault.TAIL)
def norm_keeps_a_chunk_of_the_tensor_before(*inputs):
    """All tensors share one row of sums, and the second pass reads two at a time."""
    row = np.zeros((1, 0), F32)

    def shared(sums):
        nonlocal row
        count = sums.size
        row = np.concatenate([sums, row[:, count:]], 1)
        return row[:, : count + count % 2]

    return norms(inputs, 4096, shared)


def unscaled(inputs, is_bad):
    *tensors, found, scale = inputs
    flag = np.ones_like(found) if any(is_bad(x.astype(F32)) for x in tensors) else found.copy()
    return [*(scaled(x, scale[0]) for x in tensors), flag]


@sound("ForeachNonFiniteCheckAndUnscale", "float16")
def check_sums_products_with_zero(*inputs):
    return unscaled(inputs, lambda x: np.isnan((x * 0).sum()))


@faulty("ForeachNonFiniteCheckAndUnscale", "float16", Fault.NONFINITE)
def check_of_a_tail_looks_only_for_nan(*inputs):
    return unscaled(inputs, lambda x: np.where(in_tail(x, 16), np.isnan(x), ~np.isfinite(x)).any())


@faulty("ForeachNonFiniteCheckAndUnscale", "float32", Fault.OVERFLOW)
def check_sums_the_elements(*inputs):
    return unscaled(inputs, lambda x: not np.isfinite(x.sum()))


def bias_of(beta, t):
    return 1 - beta**t


def spread_of(power, bias, eps):
    return np.sqrt(power) / np.sqrt(bias) + eps


def weights_of(var, rate, update):
    return var * (1 - rate) - update


def adam(inputs, attrs, bias=bias_of, spread=spread_of, weights=weights_of, kept=None, held=F32):
    """`kept` is the dtype in which the moments reach the update."""
    var, m, v, grad, step, most = (x if x is None else x.astype(held) for x in inputs)
    names = "lr", "beta1", "beta2", "weight_decay", "eps"
    lr, beta1, beta2, decay, eps = (held(attrs[name]) for name in names)
    grad, t = -grad if attrs["maximize"] else grad, step[0] + 1
    m = (beta1 * m + (1 - beta1) * grad).astype(kept or held).astype(held)
    v = (beta2 * v + (1 - beta2) * grad * grad).astype(kept or held).astype(held)
    power = v
    if attrs["amsgrad"]:
        power = most = np.maximum(most, v)
    update = lr / bias(beta1, t) * m / spread(power, bias(beta2, t), eps)
    results = weights(var, lr * decay, update), m, v, most
    return [np.asarray(y).astype(inputs[0].dtype) for y in results if y is not None]


@sound("ApplyAdamWV2", "float32")
def adam_with_exp_and_log(*inputs, **attrs):
    return adam(
        inputs,
        attrs,
        bias=lambda beta, t: 1 - np.exp(t * np.log(beta)),
        spread=lambda power, bias, eps: np.sqrt(power / bias) + eps,
        weights=lambda var, rate, update: var - (update + rate * var),
    )


@sound("ApplyAdamWV2", "float32")
def adam_in_double(*inputs, **attrs):
    return adam(inputs, attrs, held=np.float64)


@sound("ApplyAdamWV2", "bfloat16")
def adam_step_by_step(*inputs, **attrs):
    return adam(inputs, attrs)


@faulty("ApplyAdamWV2", "float32", Fault.ATTRIBUTE)
def adam_corrects_for_the_step_before(*inputs, **attrs):
    return adam(inputs, attrs, bias=lambda beta, t: bias_of(beta, max(t - 1, F32(1))))


@faulty("ApplyAdamWV2", "float32", Fault.SIZE)
def adam_stops_correcting_after_a_thousand_steps(*inputs, **attrs):
    return adam(inputs, attrs, bias=lambda beta, t: bias_of(beta, t) if t <= 1000 else F32(1))


@faulty("ApplyAdamWV2", "float32", Fault.ATTRIBUTE)
def adam_has_eps_inside_the_root(*inputs, **attrs):
    return adam(inputs, attrs, spread=lambda power, bias, eps: np.sqrt(power / bias + eps * eps))


@faulty("ApplyAdamWV2", "bfloat16", Fault.ATTRIBUTE)
def adam_corrects_eps_too(*inputs, **attrs):
    return adam(inputs, attrs, spread=lambda v, bias, eps: (np.sqrt(v) + eps) / np.sqrt(bias))


@faulty("ApplyAdamWV2", "float32", Fault.ATTRIBUTE)
def adam_decays_after_the_update(*inputs, **attrs):
    return adam(inputs, attrs, weights=lambda var, rate, update: (var - update) * (1 - rate))


@faulty("ApplyAdamWV2", "bfloat16", Fault.NARROW)
def adam_reads_back_its_stored_moments(*inputs, **attrs):
    return adam(inputs, attrs, kept=inputs[0].dtype)
