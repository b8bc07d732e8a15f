"""Bounds hold whatever a right kernel does: each property is checked in exact rationals."""

import operator as arithmetic
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from opcert import reference as ref
from opcert.reference import Real
from opcert.reference.acceptance.expected import Bounded, Stepped
from opcert.reference.arithmetic import pieces
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.primitives.softmax import exponentials
from opcert.reference.primitives.sums import summed
from opcert.specs.allowances import Allowance

F32, F16 = np.dtype(np.float32), np.dtype(np.float16)
STANDARD = Precision()
rationals = np.vectorize(lambda x: Fraction(float(x)), otypes=[object])


@pytest.fixture(autouse=True)
def quietly():
    with np.errstate(all="ignore"):
        yield


def real(x, precision=STANDARD):
    return Real(np.asarray(x), precision)


def compared(result, got, dtype=F32):
    return Bounded(result, dtype).compare(np.array(got, dtype).reshape(result.shape), ())


def accepts(result, got, dtype=F32):
    comparison = compared(result, got, dtype)
    return not comparison.wrong.size and not comparison.open


def in_float32(q, direction=round, digits=24):
    """A rational, rounded without help from any float."""
    if not q:
        return q
    size = abs(q)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, -126) + 1 - digits)
    return direction(q / step) * step


class Kernel:
    """Takes every liberty that a right kernel has: any order, and any step rounded or not."""

    def __init__(self, rng):
        self.rng = rng
        self.step = np.vectorize(
            lambda q: in_float32(q) if rng.random() < 0.8 else q, otypes=[object]
        )

    def added(self, terms, rounding=round):
        terms = list(terms)
        while len(terms) > 1:
            a, b = (terms.pop(self.rng.integers(len(terms))) for _ in range(2))
            terms.append(in_float32(a + b, rounding))
        return terms[0]

    def total(self, x):
        return np.array([[self.added(row)] for row in x], object)

    def matmul(self, a, b):
        rounding = self.rng.choice([round, int])
        rows = [[self.added(self.step(row * column), rounding) for column in b.T] for row in a]
        return np.array(rows, object)


STEPS = {
    "add": (arithmetic.add, lambda k, a, b: k.step(a + b)),
    "subtract": (arithmetic.sub, lambda k, a, b: k.step(a - b)),
    "multiply": (arithmetic.mul, lambda k, a, b: k.step(a * b)),
    "square": (lambda a, b: a * a, lambda k, a, b: k.step(a * a)),
    "divide": (lambda a, b: a / (abs(b) + 1), lambda k, a, b: k.step(a / k.step(abs(b) + 1))),
    "product": (lambda a, b: ref.product(a, b, a), lambda k, a, b: k.step(k.step(a * a) * b)),
    "maximum": (ref.maximum, lambda k, a, b: np.maximum(a, b)),
    "transpose": (lambda a, b: a.transpose(), lambda k, a, b: a.T),
    "join": (
        lambda a, b: ref.concatenate([a[1:], b[:1]], 0),
        lambda k, a, b: np.concatenate([a[1:], b[:1]]),
    ),
    "total": (lambda a, b: ref.total(a, -1) + b, lambda k, a, b: k.step(k.total(a) + b)),
    "mean": (
        lambda a, b: b - ref.mean(a, -1),
        lambda k, a, b: k.step(b - k.total(k.step(a * in_float32(Fraction(1, len(a)))))),
    ),
    "largest": (
        lambda a, b: b - ref.largest(a, -1),
        lambda k, a, b: k.step(b - a.max(-1, keepdims=True)),
    ),
    "matmul": (ref.matmul, lambda k, a, b: k.matmul(a, b)),
    "parabola": (
        lambda a, b: a.apply(lambda x: x * (2 - x), turns=[1]).within_ulps(1),
        lambda k, a, b: k.step(a * (2 - a)),
    ),
}
#: Its name, and which earlier results it takes.
A_STEP = st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 9), st.integers(0, 9))


@seed(0)
@settings(max_examples=250, deadline=None, database=None)
@given(
    st.lists(A_STEP, min_size=1, max_size=4),
    st.integers(1, 5),
    st.sampled_from(["ordinary", "whole", "wide", "near one", "tiny"]),
    st.integers(0, 63),
)
def test_any_formula_accepts_any_right_kernel(formula, n, values, number):
    rng = np.random.default_rng(number)
    shape = 2, n, n
    inputs = {
        "ordinary": rng.uniform(-5, 5, shape),
        "whole": rng.integers(-9, 9, shape),
        "wide": rng.uniform(-1, 1, shape) * 2.0 ** rng.integers(-12, 1, shape),
        "near one": 1 + rng.integers(-8, 8, shape) * 2.0**-23,
        "tiny": rng.uniform(-1, 1, shape) * 2.0 ** rng.choice([0, -70, -140], shape),
    }[values].astype(F32)
    bounds, computed, kernel = list(map(real, inputs)), list(rationals(inputs)), Kernel(rng)
    with np.errstate(all="ignore"):
        for name, i, j in formula:
            i, j = -1 - i % len(bounds), j % len(bounds)
            bounds.append(STEPS[name][0](bounds[i], bounds[j]))
            computed.append(STEPS[name][1](kernel, computed[i], computed[j]))
            if abs(computed[-1]).max() > 2**100:
                return
            got = np.vectorize(lambda q: float(in_float32(Fraction(q))))(computed[-1])
            assert accepts(bounds[-1], got), name


def test_numpy_cannot_consume_one():
    x = real([1.0, 2.0])
    for consume in (np.mean, np.sum, np.asarray, np.exp, np.sort, lambda x: np.where(True, x, 0)):
        with pytest.raises(TypeError):
            consume(x)
    assert np.shape(x) == (2,)


def test_a_step_that_is_used_twice_is_bounded_once():
    calls = []
    x = real([0.1, 0.7]).within(lambda: calls.append(1) or 1e-9)
    for _ in range(12):
        x = x + x
    assert not accepts(x, [0, 0]) and calls == [1]


def test_a_wave_reaches_its_peak_within_the_error():
    x = real([np.pi / 2 + 6 * np.pi + 0.05, 1.0]).within(lambda: 0.1)
    assert list(compared(ref.sin(x), [1, 1]).wrong) == [1]


def test_bounds_settled_in_pieces_are_those_settled_whole(monkeypatch):
    x = np.random.default_rng(0).uniform(-5, 5, (3, 7, 11)).astype(F32)
    whole = (ref.exp(real(x)) * real(x[0, :, :1])).settled()
    monkeypatch.setattr(pieces, "PIECE", 16)
    np.testing.assert_array_equal((ref.exp(real(x)) * real(x[0, :, :1])).settled(), whole)


def tensor_core(a, b, block=16, digits=24):
    """Aligns each block of products and the running sum to the largest, and truncates them."""
    y = np.zeros((len(a), b.shape[1]))
    for k in range(0, len(b), block):
        terms = a[:, None, k : k + block].astype(float) * b.T[:, k : k + block]
        terms = np.concatenate([terms, y[..., None]], -1)
        step = np.ldexp(1.0, np.frexp(abs(terms).max(-1, keepdims=True))[1] - digits)
        y = (np.trunc(terms / step) * step).sum(-1)
        step = np.ldexp(1.0, np.frexp(y)[1] - digits)
        y = np.trunc(y / step) * step
    return y


def test_a_contraction_accepts_truncation_which_the_bound_for_rounding_does_not():
    a, b = np.ones((1, 16), F16), np.full((16, 1), 2.0**-12 * (2 - 2.0**-10), F16)
    a[0, 1:], b[0] = 2.0**-12, 1
    got = tensor_core(a, b)
    assert accepts(ref.matmul(real(a), real(b)), got)
    assert not accepts(summed([a.astype(float), b.T.astype(float)], STANDARD), got)


def test_a_contraction_of_whole_numbers_misses_no_term():
    a, b = np.random.default_rng(0).integers(1, 9, (2, 16384, 2)).astype(F32)
    y = ref.matmul(real(a.T), real(b))
    assert accepts(y, tensor_core(a.T, b))
    assert compared(y, a.T[:, 1:] @ b[1:]).wrong.size == 4


def test_tf32_needs_its_allowance_and_still_keeps_whole_numbers_exact():
    a, b = np.random.default_rng(0).uniform(1, 5, (2, 8, 8)).astype(F32)
    cut = [(x.view(np.uint32) & ~np.uint32(0x1FFF)).view(F32) for x in (a, b)]
    allowed = Precision(allowances=frozenset({Allowance.TF32}))
    assert not accepts(ref.matmul(real(a), real(b)), tensor_core(*cut))
    assert accepts(ref.matmul(real(a, allowed), real(b, allowed)), tensor_core(*cut))
    a, b = np.rint(a), np.rint(b)
    assert not accepts(ref.matmul(real(a, allowed), real(b, allowed)), np.nextafter(a @ b, 0))


def test_tf32_may_cut_a_nan_to_infinity_only_if_it_drops_the_whole_payload():
    nans = np.array([0x7F800001, 0xFF801FFF, 0x7F802000, 0x7FC00000], np.uint32).view(F32)
    infinity = np.full((1, 1), np.inf, F32)

    def accepted(precision):
        one = real([[1.0]], precision)
        results = (ref.matmul(real(x, precision), one) for x in nans[:, None, None])
        return [not compared(y, infinity).wrong.size for y in results]

    with np.errstate(invalid="ignore"):
        tf32 = Precision(allowances=frozenset({Allowance.TF32}))
        assert accepted(tf32) == [True, True, False, False]
        assert not any(accepted(Precision()))


def test_a_contraction_keeps_nan_and_infinity_and_is_open_only_if_the_order_matters():
    a = np.array([[np.nan, 1], [np.inf, 1], [3e38, 3e38], [3e38, -3e38], [1, 2]], F32)
    y = ref.matmul(real(a), real([[2.0], [2.0]]))
    assert not compared(y, [np.nan, np.inf, np.inf, np.nan, 6]).wrong.size
    assert list(compared(y, [0, np.nan, np.nan, 5, np.nan]).wrong) == [0, 1, 2, 4]


def online_softmax(x, values=None, block=3):
    top, total = np.full((len(x), 1), -np.inf, F32), np.zeros((len(x), 1), F32)
    weighted = F32.type(0)
    for k in range(0, x.shape[1], block):
        new = np.maximum(top, x[:, k : k + block].max(-1, keepdims=True))
        scale, p, top = np.exp(top - new), np.exp(x[:, k : k + block] - new), new
        total = total * scale + p.sum(-1, keepdims=True)
        if values is not None:
            weighted = weighted * scale + p.astype(F16).astype(F32) @ values[k : k + block]
    return (np.exp(x - top) if values is None else weighted) * (1 / total)


@pytest.mark.parametrize("spread", [1e-3, 5, 200])
def test_softmax_accepts_the_online_method_and_rejects_half_precision(spread):
    x = np.sort(np.random.default_rng(0).uniform(-spread, spread, (40, 100))).astype(F32)
    y = ref.softmax(real(x), -1)
    assert accepts(y, online_softmax(x))
    assert not accepts(y, online_softmax(x).astype(F16))


def test_attention_accepts_the_flash_method_and_rejects_a_lost_key():
    q, k, v = np.random.default_rng(0).normal(0, 1, (3, 50, 16)).astype(F16).astype(F32)
    parts = exponentials(ref.matmul(real(q), real(k.T)) * 0.25, -1)
    weighted = ref.matmul(parts.summands.within_roundings(1, F16), real(v))
    y, scores = ref.quotient(weighted, parts.total), q @ k.T / 4
    assert accepts(y, online_softmax(scores, v), F16)
    assert compared(y, online_softmax(scores[:, 1:], v[1:]), F16).wrong.size > y.size / 3


def welford(x):
    mean = squares = np.zeros(len(x), F32)
    for k, column in enumerate(x.T, 1):
        step = column - mean
        mean = mean + step / k
        squares = squares + step * (column - mean)
    return mean[:, None], squares[:, None] / x.shape[1]


def two_passes(x):
    return x.mean(-1, keepdims=True), x.var(-1, keepdims=True)


def one_pass(x):
    mean = x.mean(-1, keepdims=True)
    return mean, (x * x).mean(-1, keepdims=True) - mean * mean


def layer_norm_verdict(x, statistics, precision=STANDARD):
    mean, variance = ref.moments(real(x, precision), -1)
    y = ref.product(real(x, precision) - mean, ref.rsqrt(variance + 2.0**-17), 3)
    mean, variance = statistics(x)
    return compared(y, (x - mean) * (3 / np.sqrt(variance + 2.0**-17)))


@pytest.mark.parametrize("length", [1, 2, 7, 300])
@pytest.mark.parametrize("centre", [0, 1, 1e4])
def test_layer_norm_accepts_two_passes_and_welford(length, centre):
    x = np.random.default_rng(0).normal(centre, 1, (200, length)).astype(F32)
    for rows in (x, np.sort(x)):
        for statistics in (two_passes, welford):
            verdict = layer_norm_verdict(rows, statistics)
            assert not verdict.wrong.size and not verdict.open


def test_a_variance_in_one_pass_needs_its_allowance():
    x = np.random.default_rng(0).normal(300, 1, (200, 16)).astype(F32)
    allowed = Precision(allowances=frozenset({Allowance.ONE_PASS_VARIANCE}))
    assert layer_norm_verdict(x, one_pass).wrong.size
    assert not layer_norm_verdict(x, one_pass, allowed).wrong.size


def test_a_scatter_add_accepts_any_order_and_rejects_a_lost_update():
    rng = np.random.default_rng(0)
    places, updates = rng.integers(0, 5, 200), rng.uniform(1, 5, 200).astype(F32)

    def scattered(ufunc, terms, start, places=places):
        result = np.full(5, start, np.result_type(terms, F32))
        ufunc.at(result, places, terms)
        return result

    y = summed([updates.astype(float)], STANDARD, scattered)
    assert accepts(y, scattered(np.add, updates[::-1], 0, places[::-1]))
    assert compared(y, scattered(np.add, updates[1:], 0, places[1:])).wrong.size == 1


def test_an_integer_falls_either_way_only_at_a_step():
    scaled = ref.quotient(real([0.75, 0.8, 300.0, np.nan]), F32.type(0.3))
    right = Stepped(ref.clip(scaled.apply(np.rint), -128, 127), np.dtype(np.int8))

    def wrong(*got):
        return list(right.compare(np.array(got, np.int8), ()).wrong)

    assert wrong(2, 3, 127, 5) == wrong(3, 3, 127, 0) == []
    assert wrong(4, 2, -24, 0) == [0, 1, 2]
    assert right.accepted(0) == [(2, 3)]
