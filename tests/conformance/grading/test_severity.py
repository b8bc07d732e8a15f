"""Severities, and the allowances that a failure names, on single cases with known faults."""

from dataclasses import replace

import numpy as np
import pytest
from inprocess import entry_for

from opcert.backends import Backend
from opcert.backends.numpy import NumpyBackend
from opcert.backends.session.base import BackendSpec
from opcert.backends.session.in_process import InProcessSession
from opcert.conformance.grading.excuses import Excuses
from opcert.conformance.grading.probe import Probe
from opcert.conformance.grading.severity import graded
from opcert.conformance.judging.judge import run_and_judge, wrong_under
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.definition import with_operator
from opcert.reference.domain.forms import Values
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import DTYPES
from opcert.strategies.arrays.build import assemble, build
from opcert.strategies.recipe import Recipe, Strides
from opcert.strategies.valid.space import Space

F32, BF16 = np.float32, DTYPES["bfloat16"]
NAN, INF = np.nan, np.inf


class Kernel(Backend):
    """Its function gets the call, and the right first output."""

    function = None

    def run(self, call):
        with np.errstate(all="ignore"):
            first, *others = NumpyBackend().run(call)
            return [np.asarray(Kernel.function(call, first)).astype(first.dtype), *others]


def failing(function, op, dtype, shape, *tensors):
    """A finding and a probe. The first inputs are `tensors`, and any others are ordinary."""
    Kernel.function = function
    space, session = (
        Space(entry_for(op, dtype)),
        InProcessSession(BackendSpec(f"{__name__}:Kernel")),
    )
    count = len(space.entry.inputs)
    recipe = Recipe(
        shape, (), space.defaults, (Values.ORDINARY,) * count, (Strides.CONTIGUOUS,) * count
    )
    case = build(space, recipe)
    arrays = dict(case.data)
    for i, x in enumerate(tensors):
        arrays[i, 0] = np.broadcast_to(x, arrays[i, 0].shape).astype(arrays[i, 0].dtype)
    case = assemble(space, recipe, case.form, arrays, Accuracy())
    (finding,) = run_and_judge(session, case, Accuracy(), case.expected).findings
    return finding, Probe(session, space, Accuracy())


def grades(finding, probe):
    """The wrong elements, by their special value or else their severity."""
    parts = graded(finding, probe)
    assert sorted(i for part in parts for i in part.finding.wrong) == list(finding.wrong)
    assert all((part.severity == "special_values") == bool(part.special) for part in parts)
    return {str(part.special or part.severity): part.finding.wrong.tolist() for part in parts}


def kinds(*arguments):
    return set(grades(*failing(*arguments)))


def named(finding, probe):
    excuses = Excuses(probe)
    excuses.add(finding)
    return " ".join(excuses.facts(finding))


def random(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-5, 5, shape)


def whole(*shape, seed=0):
    return np.random.default_rng(seed).integers(-60, 61, shape)


def of_x(function):
    return lambda call, right: function(call.inputs[0].astype(F32))


def test_each_element_gets_the_special_value_that_it_needs():
    def kernel(x):
        is_odd = ~np.isfinite(x) | (abs(x) > 1e30) | (abs(x) < 1e-30) | (x == 3)
        return np.where(is_odd, 0.5, np.tanh(x) * F32(1.001))

    finding = failing(of_x(kernel), "Tanh", "float32", (6,), [NAN, INF, 3e38, 1e-40, 3, 2])
    expected = {"nan": [0], "infinity": [1], "huge": [2], "tiny": [3], "gross": [4], "small": [5]}
    assert grades(*finding) == expected


def test_a_result_may_be_special_though_its_input_is_not():
    def kernel(x):
        return np.where(x > 88, INF, np.where(x < -87, 0, np.exp(x.astype(float))))

    found = grades(*failing(of_x(kernel), "Exp", "float32", (3,), [88.5, -95, 1]))
    assert found == {"huge": [0], "tiny": [1]}


def test_overflow_on_ordinary_values_is_gross():
    naive = of_x(lambda x: np.expm1(2 * x) / (np.exp(2 * x) + 1))
    assert kinds(naive, "Tanh", "float32", (1,), 50) == {"gross"}


def test_a_reduction_that_drops_nan_needs_nan_and_not_its_other_special_values():
    kernel = of_x(np.nanmax)
    assert kinds(kernel, "ReduceMax", "float32", (4,), [1, NAN, -INF, 1e-40]) == {"nan"}


def test_a_lost_tail_is_gross_even_where_it_holds_only_special_values():
    def kernel(call, right):
        return np.where(np.arange(right.size) < 8, right, 0)

    assert kinds(kernel, "Exp", "float32", (10,), [1] * 8 + [NAN, INF]) == {"gross"}


def test_an_error_that_comes_and_goes_is_not_put_down_to_special_values():
    lost_stores = [np.zeros(1)]

    def kernel(call, right):
        return lost_stores.pop() if lost_stores else right

    assert kinds(kernel, "Exp", "float32", (1,), NAN) == {"gross"}


def test_data_movement_has_no_small_errors_and_may_need_a_special_value():
    def kernel(call, right):
        return right.astype(BF16).astype(F32) + F32(0)

    found = grades(*failing(kernel, "TensorMove", "float32", (2,), [1.001, -0.0]))
    assert found == {"gross": [0], "tiny": [1]}


def test_a_stored_example_is_graded_by_what_it_holds():
    finding, probe = failing(of_x(np.nanmax), "ReduceMax", "float32", (2,), [1, NAN])
    stored = with_operator(finding.case, finding.case.operator)
    assert set(grades(replace(finding, case=stored), probe)) == {"nan"}


def test_a_clamp_that_costs_a_billionth_is_small():
    kernel = of_x(lambda x: 1 / (1 + np.exp(-x.clip(-20, 20))))
    assert kinds(kernel, "Sigmoid", "float32", (2,), [-30, -1000]) == {"small"}


def with_operands_in(dtype):
    def kernel(call, right):
        a, b = (x.astype(dtype).astype(F32) for x in call.inputs[:2])
        return a @ b + call.inputs[2]

    return kernel


def test_16_bit_operands_are_small_even_where_terms_cancel():
    finding, probe = failing(with_operands_in(BF16), "MatMulV3", "float32", (40, 64, 40))
    right = finding.expected[0].values
    assert (abs(finding.got - right) > abs(right) / 2).any()
    assert set(grades(finding, probe)) == {"small"}


def test_a_step_that_overflows_float16_is_special():
    def kernel(call, right):
        x, gamma = call.inputs
        return x / np.sqrt((x * x).astype(F32).mean(-1, keepdims=True) + 1e-6) * gamma

    assert "gross" not in kinds(kernel, "RmsNorm", "float16", (2, 300), random(2, 300) * 100)


def test_a_wrong_tie_is_gross_where_it_is_the_operator():
    half_up = of_x(lambda x: np.floor(x + F32(0.5)))
    found = grades(*failing(half_up, "Rint", "float32", (2,), [2.5, 0.49999997]))
    assert found == {"gross": [0], "small": [1]}


def test_a_quantiser_may_be_a_step_off_at_a_tie_but_not_elsewhere():
    finding = failing(of_x(np.ceil), "Quantize", "float32", (2,), [2.5, 2.25], 1, 0)
    assert grades(*finding) == {"small": [0], "gross": [1]}


def test_integers_have_no_small_errors():
    assert kinds(of_x(abs), "Abs", "int32", (1,), 2**24 + 1) == {"gross"}


def test_a_softmax_whose_maximum_starts_at_zero_is_gross():
    def kernel(x):
        terms = np.exp(x - max(x.max(), 0))
        return terms / (terms.sum() + F32(1e-38))

    assert "gross" in kinds(of_x(kernel), "SoftmaxV2", "float32", (300,), random(300) - 200)


def in_tiles(dtype, lost=slice(0)):
    """A matrix product whose running sums are in this dtype, and which may lose some terms."""

    def kernel(call, right):
        a, b = (x.astype(F32) for x in call.inputs[:2])
        a[:, lost], total = 0, call.inputs[2]
        for k in range(0, len(b), 64):
            total = (total.astype(F32) + a[:, k : k + 64] @ b[k : k + 64]).astype(dtype)
        return total

    return kernel


def long_product(kernel):
    a, b = whole(4, 16387), whole(16387, 4, seed=1)
    return failing(kernel, "MatMulV3", "bfloat16", (4, 16387, 4), a, b, 0)


def test_sums_in_16_bits_are_small_and_are_named():
    finding, probe = long_product(in_tiles(BF16))
    assert set(grades(finding, probe)) == {"small"}
    assert "--allow 16-bit-sums" in named(finding, probe)


@pytest.mark.parametrize("lost", [slice(5000, 5001), slice(4096, 4160), slice(-2, None)])
def test_terms_lost_from_a_long_sum_are_gross_and_get_no_allowance(lost):
    finding, probe = long_product(in_tiles(F32, lost))
    assert not wrong_under(finding, Accuracy().allowing([Allowance.HALF_SUMS])).any()
    assert set(grades(finding, probe)) == {"gross"}
    assert not named(finding, probe)


def test_tf32_is_named_only_if_short_operands_are_right():
    def through_float16(call, right):
        return right.astype(np.float16)

    product = "MatMulV3", "float32", (8, 16, 8)
    assert "--allow tf32" in named(*failing(with_operands_in(np.float16), *product))
    finding, probe = failing(through_float16, *product)
    assert not wrong_under(finding, Accuracy().allowing([Allowance.TF32])).any()
    assert not named(finding, probe)


def normalised(variance_of):
    def kernel(call, right):
        x, _, gamma, beta = call.inputs
        y = (x - x.mean()) / np.sqrt(variance_of(x) + F32(call.attrs["epsilon"]))
        return y * (1 if gamma is None else gamma) + (0 if beta is None else beta)

    return kernel


def test_a_one_pass_variance_is_small_and_is_named():
    kernel = normalised(lambda x: (x * x).mean() - x.mean() ** 2)
    finding, probe = failing(kernel, "LayerNormV4", "float32", (300,), random(300) + 3000)
    assert set(grades(finding, probe)) == {"small"}
    assert "--allow one-pass-variance" in named(finding, probe)


def test_a_slight_fault_on_the_path_for_long_rows_is_gross_and_gets_no_allowance():
    kernel = normalised(lambda x: x.var(ddof=x.size > 512))
    finding, probe = failing(kernel, "LayerNormV4", "float32", (1000,), random(1000) + 8)
    assert not wrong_under(finding, Accuracy().allowing([Allowance.ONE_PASS_VARIANCE])).any()
    assert set(grades(finding, probe)) == {"gross"}
    assert not named(finding, probe)


def test_a_short_approximation_is_small_on_long_rows_too():
    kernel = normalised(lambda x: x.var() * F32(1.001))
    assert kinds(kernel, "LayerNormV4", "float32", (1000,)) == {"small"}


def attention(kernel):
    q, k, v = random(1, 2, 16, 4), random(1, 2, 200, 4, seed=1), random(1, 2, 200, 4, seed=2)
    return failing(kernel, "Attention", "bfloat16", (1, 2, 16, 200), q, k, v, True)


def flash(rescales, score_dtype=F32):
    def kernel(call, right):
        q, k, v = (x.astype(F32) for x in call.inputs[:3])
        scores = (q @ k.mT * F32(q.shape[-1] ** -0.5)).astype(score_dtype).astype(F32)
        scores = np.where(call.inputs[3], scores, F32(-1e30))
        top, total, sums = -INF, 0, 0
        for start in range(0, k.shape[2], 64):
            block = scores[..., start : start + 64]
            old, top = top, np.maximum(top, block.max(-1, keepdims=True))
            weights, factor = np.exp(block - top), np.exp(old - top)
            total = total * factor + weights.sum(-1, keepdims=True)
            sums = sums * (factor if rescales else 1) + weights @ v[:, :, start : start + 64]
        return sums / total

    return kernel


def test_attention_that_forgets_to_rescale_is_gross_and_gets_no_allowance():
    finding, probe = attention(flash(rescales=False))
    assert "gross" in grades(finding, probe)
    assert not named(finding, probe)


def test_attention_that_stores_its_scores_in_16_bits_is_small():
    assert set(grades(*attention(flash(rescales=True, score_dtype=BF16)))) == {"small"}
