"""The norms, against PyTorch and its autograd in float64, and against values worked by hand."""

import math
from dataclasses import replace
from fractions import Fraction
from itertools import compress
from random import Random

import numpy as np
import pytest
import torch
from directed import first_round
from oracles import evaluate, space_of, wrong

from opcert.reference import Real, moments
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.evaluation import STANDARD
from opcert.reference.operators.norms import aims
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import DTYPES
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level

NAN, INF, F32 = math.nan, math.inf, np.float32


def expected(op, *values, dtype="float32", entry=None, accuracy=STANDARD, **attrs):
    space = space_of(op, dtype)
    pairs = zip(values, space.entry.inputs, strict=True)
    inputs = [np.array(own, DTYPES[spec.dtype]) for own, spec in pairs]
    counts, attrs = [1] * len(inputs), space.defaults | attrs
    return evaluate(entry or space.entry, inputs, counts, attrs, accuracy)


def small_cases(op, dtype):
    """Finite cases that the aims fill, each with its inputs in float64."""
    space = space_of(op, dtype)
    recipes = [r for r in first_round(space, Level.STANDARD) if 0 < math.prod(r.shape) < 2000]
    recipes = [r for r in recipes if r.aim not in (None, "one not finite")]
    for case in (build(space, recipe) for recipe in Random(0).sample(recipes, 60)):
        yield case, [x if x is None else torch.tensor(x.astype(float)) for x in case.call.inputs]


def assert_same(outputs, results):
    """The exact results agree, far more closely than any bounds do, and are accepted."""
    for right, y in zip(outputs, results, strict=True):
        y = y.detach().numpy()
        assert y.shape == right.shape and not wrong(right, y)
        exact, size = right.exact_at(np.arange(y.size)), abs(y[np.isfinite(y)]).max(initial=1)
        np.testing.assert_allclose(exact, y.ravel(), rtol=1e-9, atol=1e-9 * size)


def is_defined(x, axes, epsilon):
    """With neither a variance nor an epsilon, a row is 0/0, where PyTorch's kernels differ."""
    return epsilon > 0 or bool((x.amax(axes) > x.amin(axes)).all())


def last_axes(count):
    return tuple(range(-count, 0))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("op", ["RmsNorm", "GemmaRmsNorm", "AddRmsNorm"])
def test_rms_norms_against_float64(op, dtype):
    for case, (*addends, gamma) in small_cases(op, dtype):
        x, weight = sum(addends), gamma + (op == "GemmaRmsNorm")
        y, rstd = torch.ops.aten._fused_rms_norm(x, gamma.shape, weight, case.call.attrs["epsilon"])
        assert_same(case.expected, [y, rstd, x][: 1 + len(addends)])


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("op", ["LayerNormV3", "LayerNormV4", "AddLayerNorm"])
def test_layer_norms_against_float64(op, dtype):
    seen = set()
    for case, (x, *others) in small_cases(op, dtype):
        attrs = case.call.attrs
        if op == "LayerNormV3":
            (gamma, beta), row = others, x.shape[attrs["begin_norm_axis"] :]
            assert gamma.shape == beta.shape == x.shape[attrs["begin_params_axis"] :]
            seen.add(np.sign(gamma.dim() - len(row)))
        elif op == "LayerNormV4":
            row, (gamma, beta) = others[0].long().tolist(), others[1:]
            seen.add((gamma is None) + (beta is None))
        else:
            x2, gamma, beta, bias = others
            x, row = x + x2 + (0 if bias is None else bias), gamma.shape
            seen.add(None if bias is None else bias.shape == row)
        if is_defined(x, last_axes(len(row)), attrs["epsilon"]):
            y, mean, rstd = torch.native_layer_norm(x, row, None, None, attrs["epsilon"])
            y = y * (1 if gamma is None else gamma) + (0 if beta is None else beta)
            assert_same(case.expected, [y, mean, rstd, *[x] * attrs.get("additional_output", 0)])
    assert len(seen) == 3


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_group_norm_against_float64(dtype):
    seen = set()
    for case, (x, gamma, beta) in small_cases("GroupNormV2", dtype):
        groups, eps = case.call.attrs["num_groups"], case.call.attrs["eps"]
        if is_defined(x.reshape(len(x), groups, -1), -1, eps):
            sizes = *x.shape[:2], math.prod(x.shape[2:])
            # PyTorch scales before it subtracts the mean, so it gets groups that begin at 0.
            rows = x.reshape(len(x), groups, -1)
            moved = (rows - rows[..., :1]).reshape(x.shape)
            y, mean, rstd = torch.native_group_norm(moved, gamma, beta, *sizes, groups, eps)
            assert_same(case.expected, [y, mean + rows[..., 0], rstd])
            seen.add((groups > 1, x.shape[1] > groups))
    assert (True, True) in seen and len(seen) > 2


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_batch_norm_against_float64(dtype):
    seen = set()
    for case, (x, weight, bias, *running) in small_cases("BatchNormV3", dtype):
        attrs = [case.call.attrs[name] for name in ("is_training", "momentum", "epsilon")]
        assert (running[1] >= 0).all()
        if not attrs[0] or is_defined(x, (0, *range(2, x.dim())), attrs[2]):
            # As for groups, y comes from channels that begin at 0, or have a running mean of 0.
            first = x.transpose(0, 1).flatten(1)[:, 0] if attrs[0] else running[0]
            moved = x - first.reshape(-1, *[1] * (x.dim() - 2))
            zeroed = torch.zeros_like(first), running[1].clone()
            y, *_ = torch.native_batch_norm(moved, weight, bias, *zeroed, *attrs)
            _, *saved = torch.native_batch_norm(x, weight, bias, *running, *attrs)
            assert_same(case.expected, [y, *running, *saved] if attrs[0] else [y])
            seen.add(attrs[0])
    assert seen == {False, True}


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("op", ["RmsNormGrad", "LayerNormGradV3"])
def test_gradients_against_autograd(op, dtype):
    masks = set()
    for case, (dy, x, rstd, *mean, gamma) in small_cases(op, dtype):
        axes, beta = last_axes(gamma.dim()), torch.zeros_like(gamma)
        leaves = [one.requires_grad_() for one in (x, gamma, beta)]
        centred = x
        if mean:
            true_mean = x.mean(axes, keepdim=True)
            torch.testing.assert_close(mean[0], true_mean, rtol=2**-23, atol=1e-30)
            # The saved mean has been rounded. It is used as it is, but moves as the true one does.
            centred = x - mean[0] - (true_mean - true_mean.detach())
        # That rounding would add a term to the gradient of the variance, so it sees a fixed mean.
        variance = (x - mean[0] if mean else x).square().mean(axes, keepdim=True)
        epsilon = rstd.reshape(variance.shape) ** -2 - variance.detach()
        assert (epsilon > -1e-6 * variance - 1e-6 * (mean[0] ** 2 if mean else 0)).all()
        y = centred * (variance + epsilon).rsqrt() * gamma + beta
        gradients = torch.autograd.grad(y, leaves, dy)
        mask = case.call.attrs.get("output_mask", [True, True, False])
        masks.add(tuple(mask))
        for right, gradient in zip(case.expected, compress(gradients, mask), strict=True):
            assert gradient.shape == right.shape and not wrong(right, gradient.numpy())
    assert len(masks) > (op == "LayerNormGradV3")


def test_gradients_that_are_slightly_off_are_rejected():
    dy, x = np.random.default_rng(0).normal(size=(2, 3, 8))
    saved = 1 / x.std(1, keepdims=True), x.mean(1, keepdims=True)
    outputs = expected("LayerNormGradV3", dy, x, *saved, x[0])
    outputs += expected("RmsNormGrad", dy, x, saved[0], x[0])
    for right in outputs:
        assert len(wrong(right, right.values * 1.001)) > 0.9 * right.values.size


def welford(row):
    mean = squares = F32(0)
    for count, x in enumerate(row, 1):
        step = x - mean
        mean += step * (1 / F32(count))
        squares += step * (x - mean)
    return mean, squares / F32(len(row))


def two_passes(row):
    share = 1 / F32(len(row))
    mean = np.cumsum(row * share)[-1]
    return mean, np.cumsum(np.square(row - mean))[-1] * share


def merged_halves(row):
    if len(row) == 1:
        return row[0], F32(0)
    (a, first), (b, second) = map(merged_halves, np.array_split(row, 2))
    share = F32(len(row) // 2) / F32(len(row))
    variance = first * (1 - share) + second * share + (b - a) ** 2 * share * (1 - share)
    return a + (b - a) * share, variance


@pytest.mark.parametrize("pattern", [aims.outliers, aims.sparse, aims.far_mean, aims.constant])
@pytest.mark.parametrize("length", [2, 7, 100])
def test_the_moments_are_exact_and_their_bounds_hold_each_method(pattern, length):
    rows = pattern(np.random.default_rng(length), 12, length, np.dtype(F32))
    reals = moments(Real(rows, Precision()), -1)
    for i, row in enumerate(rows):
        exact = list(map(Fraction, row.tolist()))
        mean = sum(exact) / length
        variance = sum((x - mean) ** 2 for x in exact) / length
        assert [real.value[i, 0] for real in reals] == pytest.approx([mean, variance], 1e-9, 1e-25)
        for method in welford, two_passes, merged_halves:
            for real, found in zip(reals, method(row), strict=True):
                assert real.settled().lo[i, 0] <= found <= real.settled().hi[i, 0]


def test_the_mean_may_come_from_a_long_block_that_is_merged_into_the_tail():
    rows = aims.sparse(np.random.default_rng(0), 1000, 1000, np.dtype(F32))
    tail, share = rows[:, -1:], F32(999) * (1 / F32(1000))
    found = tail + (rows[:, :-1].mean(-1, keepdims=True) - tail) * share
    lo, hi, _ = moments(Real(rows, Precision()), -1)[0].settled()
    assert ((lo <= found) & (found <= hi)).all()


def test_a_row_is_open_only_if_the_square_of_its_mean_overflows():
    rstd = expected("LayerNormV3", [[2e19], [1e19]], [1], [0], begin_norm_axis=1)[2]
    assert wrong(rstd, [NAN, NAN]) == [1]


def test_a_folded_shift_may_overflow():
    y = expected("LayerNormV3", [1, 1], [2e37, 1], [-3.3e38, 0], epsilon=0.25)[0]
    assert wrong(y, [-INF, -INF]) == [1]


def test_one_pass_variance_needs_its_allowance():
    x = np.array([1000.1, 1000.7, 1001.2], F32)
    rstd = 1 / np.sqrt((x * x).mean() - x.mean() ** 2)
    allowing = Accuracy().allowing([Allowance.ONE_PASS_VARIANCE])
    for accuracy, rejected in (STANDARD, [0]), (allowing, []):
        outputs = expected("LayerNormV3", x, [1] * 3, [0] * 3, epsilon=0.0, accuracy=accuracy)
        assert wrong(outputs[2], rstd) == rejected


def test_epsilon_is_inside_the_root_and_the_variance_is_biased():
    y, mean, rstd = expected("LayerNormV4", [1, 2], [2], [2, 4], [1, 1], epsilon=0.75)
    assert wrong(y, [0, 3]) == wrong(mean, 1.5) == wrong(rstd, 1) == []
    assert wrong(rstd, 1 / 1.25) == wrong(rstd, 1.25**-0.5) == wrong(rstd, 1.00001) == [0]


def test_a_nan_or_an_infinity_spoils_its_own_row():
    x = [[NAN, 1], [INF, 1], [-1, 1]]
    y, mean, _ = expected("LayerNormV4", x, [2], [1, 1], [0, 0], epsilon=0.0)
    assert wrong(y, [NAN] * 4 + [-1, 1]) == [] and len(wrong(y, [0] * 4 + [NAN] * 2)) == 6
    assert wrong(mean, [NAN, INF, 0]) == wrong(mean, [NAN, NAN, 0]) == []
    y, rstd = expected("RmsNorm", x, [1, 1], epsilon=0.0)
    assert wrong(y, [NAN, NAN, NAN, 0, -1, 1]) == wrong(rstd, [NAN, 0, 1]) == []


def test_rms_norm_may_round_before_its_weight_but_gemma_may_not():
    x, weight = np.random.default_rng(0).uniform(1, 2, (2, 64)).astype(np.float16)
    unit = (x / np.sqrt(np.mean(x.astype(float) ** 2))).astype(np.float16)
    plain, _ = expected("RmsNorm", x, weight, dtype="float16", epsilon=0.0)
    gemma, _ = expected("GemmaRmsNorm", x, weight - 1, dtype="float16", epsilon=0.0)
    assert not wrong(plain, unit * weight) and wrong(gemma, unit * weight)


def test_batch_norm_follows_the_format_and_the_chip():
    entry = space_of("BatchNormV3", "float32").entry
    last = replace(entry, inputs=(replace(entry.inputs[0], format="NHWC"), *entry.inputs[1:]))
    values = [[[[0, 1]], [[4, 2]]]], [1, 1], [0, 0], [10, 10], [4, 4]
    for own, mean, variance in (
        (entry, [0.5, 3], [0.25, 1]),
        (last, [2, 1.5], [4, 0.25]),
        (replace(entry, chip="ascend910b"), [0.5, 3], [0.25, 1]),
    ):
        _, *outputs = expected("BatchNormV3", *values, entry=own, epsilon=0.0, momentum=0.25)
        mean, variance = np.array([mean, variance])
        saved = variance if own.chip else variance**-0.5
        results = 7.5 + mean / 4, 3 + variance / 2, mean, saved
        assert [wrong(*pair) for pair in zip(outputs, results, strict=True)] == [[]] * 4
        assert wrong(outputs[1], 3 + variance / 4) == [0, 1]
