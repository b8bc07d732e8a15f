"""Ties, overflow and other places where right kernels differ. Little else may be left open."""

import math

import by_hand
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from traced import expected, inputs_for, rejected, run, with_gradients

from opcert.reference.acceptance.expected import Bounded
from opcert.reference.arithmetic.erf import complementary_error_function
from opcert.reference.arithmetic.precision import FLOAT32, Precision
from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Subset
from opcert.reference.primitives import elementary, elementwise
from opcert.reference.primitives.reductions import total, total_into

INF, NAN = np.inf, np.nan


def wrong(function, x, got, output=0):
    right = expected(function, [torch.tensor(x)])[output]
    return rejected(right, np.array(got).astype(right.dtype))


@pytest.mark.parametrize(
    "add", [lambda x: total(x, 0), lambda x: total_into(x, np.zeros(3, int), 1)]
)
def test_a_sum_may_be_nan_if_one_term_may_overflow_and_the_others_may_the_other_way(add):
    terms = Real([3e38, 5e37, -2e38], Precision()) * np.array([1, 1, 2])
    assert rejected(Bounded(add(terms), FLOAT32), np.array([NAN], FLOAT32)) == []
    terms = Real([2e38, 5e37, -2e38], Precision()) * np.array([1, 1, 2])
    assert rejected(Bounded(add(terms), FLOAT32), np.array([NAN], FLOAT32)) == [0]
    assert rejected(Bounded(add(terms), FLOAT32), np.array([-INF], FLOAT32)) == []


@pytest.mark.parametrize(
    ("stable", "order", "rejects"),
    [
        (True, [4, 1, 2, 0, 3], []),
        (True, [4, 2, 1, 0, 3], [1, 2]),
        (False, [4, 2, 1, 0, 3], []),
        (False, [1, 4, 2, 0, 3], [0, 1]),
    ],
)
def test_ties_may_change_places_unless_a_sort_is_stable(stable, order, rejects):
    x = [2.0, 3.0, 3.0, -INF, NAN]
    assert wrong(lambda x: x.argsort(stable=stable, descending=True), x, order) == rejects


def test_a_stable_sort_keeps_infinity_apart_from_nan():
    x = [NAN, INF, 1.0, INF, NAN]
    assert wrong(lambda x: x.argsort(stable=True), x, [2, 1, 3, 0, 4]) == []
    assert wrong(lambda x: x.argsort(), x, [2, 0, 3, 1, 4]) == [1]


def test_topk_may_take_either_of_two_scores_whose_bounds_overlap():
    def best(x):
        return x.exp().topk(1)

    assert wrong(best, [0.5, 0.5 + 2**-24, 0.25], [0], output=1) == []
    assert wrong(best, [0.5, 0.5 + 2**-24, 0.25], [2], output=1) == [0]
    assert wrong(best, [0.5, 0.5 + 2**-14, 0.25], [0], output=1) == [0]


@pytest.mark.parametrize(
    ("function", "rejects"),
    [
        (lambda x: x.gather(1, x.topk(1).indices), [1]),
        (lambda x: torch.zeros(2, 2).scatter(1, x.topk(1).indices, x), [2, 3]),
        (lambda x: F.embedding(x.topk(1).indices, x), [2, 3]),
    ],
)
def test_a_tie_in_one_row_leaves_the_other_rows_judged(function, rejects):
    (right,) = expected(function, [torch.tensor([[1.0, 1.0], [1.0, 2.0]])])
    assert rejected(right, np.full(right.shape, 9, FLOAT32)) == rejects


def test_a_doubtful_maximum_leaves_the_gradients_of_other_planes_judged():
    x = torch.tensor([[[0.5, 0.5]], [[0.5, 1.0]]])
    pooled = with_gradients(lambda x: F.max_pool2d(x.exp(), (1, 2)))
    (right,) = expected(pooled, [x, torch.ones(2, 1, 1)])
    assert rejected(right, np.full(x.shape, 9, FLOAT32)) == [2, 3]


@pytest.mark.parametrize(("got", "rejects"), [(448, []), (NAN, []), (416, [0])])
def test_float8_without_an_infinity_saturates_or_gives_nan(got, rejects):
    assert wrong(lambda x: x.to(torch.float8_e4m3fn), [1e4], [got]) == rejects


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_interpolation_may_lose_a_little_of_each_subnormal_term(mode):
    def resized(x):
        return F.interpolate(x, (10, 11), mode=mode)

    x = [torch.full((1, 1, 1, 1), -1.148e-41)]
    (right,), (got,) = expected(resized, x), run(resized, x)
    assert rejected(right, got) == []
    assert len(rejected(right, got * np.float32(0.98))) == got.size


def test_the_gradient_of_a_gated_unit_may_underflow_before_its_last_factor():
    tensors = [torch.tensor([value]) for value in (-0.7, 1000.0, 1.5e-42)]
    rights = expected(with_gradients(lambda a, b: F.silu(a) * b), tensors)
    got = run(with_gradients(by_hand.swiglu), tensors)
    assert rejected(rights[0], got[0]) == []
    assert rejected(rights[0], got[0] * 2) == [0]


def test_an_infinite_gradient_of_a_loss_reaches_only_the_target():
    loss = with_gradients(lambda x: F.nll_loss(x, torch.tensor([1])))
    (right,) = expected(loss, [torch.zeros(1, 2), torch.tensor(INF)])
    assert rejected(right, np.array([[0, -INF]], FLOAT32)) == []
    assert rejected(right, np.array([[1, 0]], FLOAT32)) == [0, 1]


def without_the_slope(x, weight, dy):
    """The gradient of rms_norm, as if rstd were a constant."""
    return dy * weight * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6)


def without_the_mean(x, weight, dy):
    """That of layer_norm, which forgets that the mean depends on x."""
    centred = x - x.mean(-1, keepdim=True)
    return run(with_gradients(by_hand.rms_norm), [centred, weight, dy])[0]


@pytest.mark.parametrize(
    ("norm", "mistake"), [(F.rms_norm, without_the_slope), (F.layer_norm, without_the_mean)]
)
def test_a_gradient_that_lacks_a_small_term_is_rejected(norm, mistake):
    tensors = inputs_for([(3, 512), (512,), (3, 512)], torch.float32)
    right, _ = expected(with_gradients(lambda x, w: norm(x, (512,), w, eps=1e-6)), tensors)
    assert len(rejected(right, np.asarray(mistake(*tensors)))) > 0.9 * 3 * 512


@pytest.mark.parametrize(
    "add", [lambda x: total(x, 0), lambda x: total_into(x, np.zeros(3, int), 1)]
)
def test_flushing_cannot_change_a_sum_of_zeros(add):
    zero = Bounded(add(Real(np.zeros(3), Precision(flushes=True))), FLOAT32)
    assert rejected(zero, np.array([0], FLOAT32)) == []
    assert rejected(zero, np.array([1e-38], FLOAT32)) == [0]


@pytest.mark.parametrize(("got", "rejects"), [(INF, []), (-INF, []), (NAN, []), (3e38, [0])])
def test_a_gradient_that_overflows_may_be_any_infinity_or_nan(got, rejects):
    (right,) = expected(with_gradients(torch.exp), [torch.tensor([100.0]), torch.ones(1)])
    assert rejected(right, np.array([got], FLOAT32)) == rejects
    assert wrong(torch.exp, [100.0], [got]) == ([] if got == INF else [0])


def test_a_gradient_whose_formula_meets_infinity_times_zero_may_be_its_limit():
    tensors = [torch.tensor([200.0, 1.0]), torch.ones(2)]
    (right,) = expected(with_gradients(lambda x: 1 / (1 + x.exp())), tensors)
    assert rejected(right, np.zeros(2, FLOAT32)) == [1]


def test_logsumexp_of_a_score_that_may_overflow_may_be_that_score():
    def summed(x):
        return (x * 0.1 * 10).logsumexp(0, keepdim=True)

    most = float(np.finfo(FLOAT32).max)
    assert wrong(summed, [most, 0.0], [most]) == wrong(summed, [most, 0.0], [INF]) == []
    assert wrong(summed, [INF, 0.0], [most]) == [0]


def test_an_ignored_row_may_have_no_gradient_though_it_holds_nan():
    loss = with_gradients(lambda x: F.cross_entropy(x, torch.tensor([-100, 0])))
    (right,) = expected(loss, [torch.full((2, 2), NAN), torch.tensor(1.0)])
    assert rejected(right, np.zeros((2, 2), FLOAT32)) == [2, 3]


def test_a_cumsum_with_a_dtype_has_its_true_value():
    x = torch.tensor([2048, 1, 1], dtype=torch.float16)
    (right,) = expected(lambda x: torch.cumsum(x, 0, dtype=x.dtype) - 2048, [x])
    assert right.real.value.tolist() == [0, 1, 2]


def test_a_ratio_of_exponentials_that_is_subnormal_in_float64_is_still_judged():
    (right,) = expected(lambda x: x.exp() / (x.exp() + 1) * 3, [torch.tensor([-741.5])])
    assert rejected(right, np.zeros(1, np.float32)) == []
    assert rejected(right, np.ones(1, np.float32)) == [0]


def test_erfc_is_accurate_enough_to_judge_double():
    x = np.linspace(-6, 26, 5000)
    ours = complementary_error_function(x.astype(np.longdouble)).astype(float)
    np.testing.assert_allclose(ours, list(map(math.erfc, x)), rtol=2**-50)


def test_the_tangent_of_an_angle_that_may_pass_a_pole_is_open():
    angle = Real([1.0, 1.57, 4.71], Precision()).within(lambda: 0.01)
    assert elementary.tan(angle).settled().open.tolist() == [False, True, True]


def test_a_floored_quotient_of_an_inexact_dividend_takes_each_whole_number_in_reach():
    dividend = Real([10.0], Precision()).within(lambda: 3)
    y = elementwise.floored_quotient(dividend, dividend.lift(1))
    intervals = y.intervals(Subset(y.shape, np.arange(1)))
    accepted = [n for n in range(20) if any(lo <= n <= hi for lo, hi in intervals)]
    assert accepted == list(range(7, 14))
