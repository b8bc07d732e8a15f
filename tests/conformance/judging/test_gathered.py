"""Every element of a gathered case is judged, though only its first period has bounds."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from directed import plain_case
from inprocess import entry_for, result_on
from oracles import space_of

from opcert.backends import Backend
from opcert.backends.outcome import Outcome, OutcomeKind
from opcert.conformance.engine import cases
from opcert.conformance.judging.judge import judge, wrong_under
from opcert.reference import evaluation
from opcert.reference.acceptance.gathered import Gathered
from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.reference.domain.forms import Values
from opcert.reference.evaluation import STANDARD, expect
from opcert.specs.dtypes import bits
from opcert.strategies.arrays import periods
from opcert.strategies.arrays.build import build
from opcert.strategies.arrays.independence import Independent
from opcert.strategies.required import ordinary
from opcert.strategies.valid.choices import LEFT_OUT, replaying

#: Each has an output of 701 × 401, which is several pieces. Main shape, dtype and answers.
CASES = {
    "Add": ((701, 401), "int32", {}),
    "Sin": ((701, 401), "float32", {}),
    "SoftmaxV2": ((701, 401), "float32", {"along": (1,)}),
    "MatMulV3": ((701, 40, 401), "float32", {}),
}
EACH_CASE = pytest.mark.parametrize("op", CASES)


@cache
def gathered_case(op, values=None):
    case = plain_case(op, *CASES[op], values=values)
    assert isinstance(case.expected[0], Gathered) and case.expected[0].shape == (701, 401)
    return case


def right_output(case):
    return case.expected[0].values.copy()


def judged(case, got, accuracy=STANDARD):
    return judge(case, Outcome(OutcomeKind.RETURNED, (got,)), accuracy)


def wrong_in(case, got, accuracy=STANDARD):
    """The flat indices that are rejected. They are the same if the inputs are bounded whole."""
    ours, whole = (judged(one, got, accuracy) for one in (case, replace(case, repeats=())))
    wrong = ours.comparisons[0].wrong.listed().tolist()
    assert wrong == whole.comparisons[0].wrong.listed().tolist()
    assert [finding.count for finding in ours.findings] == [len(wrong)] * bool(wrong)
    return wrong


@EACH_CASE
@pytest.mark.parametrize("index", [(0, 0), (1, 2), (350, 200), (0, 400), (700, 0), (700, 400)])
def test_one_wrong_element_is_found_and_none_that_repeats_its_inputs(op, index):
    case = gathered_case(op)
    got = right_output(case)
    got[index] += 100
    (finding,) = judged(case, got).findings
    assert finding.wrong.tolist() == [np.ravel_multi_index(index, got.shape)]
    assert wrong_under(finding, Accuracy(Profile.TORCH)).tolist() == [True]


@EACH_CASE
def test_a_wrong_value_is_found_in_every_period(op):
    case = gathered_case(op)
    got = right_output(case)
    rows, columns = case.expected[0].part.shape
    got[1::rows, 2::columns] += 100
    assert wrong_in(case, got) == np.flatnonzero(got != right_output(case)).tolist()


@EACH_CASE
@pytest.mark.parametrize("rows", [(0, 1), (300, 428), (699, 700)])
def test_two_swapped_rows_are_found(op, rows):
    case = gathered_case(op)
    got = right_output(case)
    got[list(rows)] = got[list(rows[::-1])]
    assert {flat // 401 for flat in wrong_in(case, got)} == set(rows)


@EACH_CASE
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shift", [16, 64, 128, 255])
def test_a_tile_from_the_wrong_place_is_found(op, axis, shift):
    case = gathered_case(op)
    got = right_output(case)
    tile = np.s_[256:272, 256:272]
    got[tile] = np.roll(got, shift, axis)[tile]
    is_wrong = np.zeros(got.shape, bool)
    is_wrong.flat[judged(case, got).findings[0].wrong] = True
    assert is_wrong.sum() == is_wrong[tile].sum() > 128


@pytest.mark.parametrize("op", ["Sin", "SoftmaxV2", "MatMulV3"])
@pytest.mark.parametrize("profile", [Profile.STANDARD, Profile.TORCH, Profile.CANN])
def test_right_results_may_differ_in_their_last_bit_from_period_to_period(op, profile):
    case = gathered_case(op, Values.ORDINARY)  # on its usual values, a product is exact
    got = right_output(case)
    bits(got)[...] ^= np.random.default_rng(0).integers(0, 2, got.shape, np.uint32) * (got != 0)
    assert wrong_in(case, got, Accuracy(profile)) == []


@pytest.mark.parametrize(("rows", "fails"), [(6, False), (8, True)])
def test_a_limit_on_all_errors_together_counts_every_period(rows, fails):
    """The profile lets one element in a hundred be this far off."""
    case = plain_case("Exp", (701, 401), values=Values.ONE)
    got = right_output(case)
    got[:rows] *= 1.001
    assert case.periods and len(wrong_in(case, got, Accuracy(Profile.CANN))) == fails * rows * 401


def test_any_nan_will_do_in_any_period_but_no_number():
    case = gathered_case("Sin", Values.SPECIAL)
    got = right_output(case)
    nans = np.flatnonzero(np.isnan(got))
    payloads = np.random.default_rng(0).integers(1, 1 << 32, nans.size, np.uint32)
    bits(got).flat[nans] = payloads | 0x7F800001
    assert wrong_in(case, got) == []
    number = np.flatnonzero(np.isfinite(got))[-1]
    got.flat[[nans[-1], number]] = 0, np.nan
    assert wrong_in(case, got) == sorted([nans[-1], number])


@pytest.mark.parametrize("op", ["Neg", "Abs", "Sin"])
@pytest.mark.parametrize("which", [0, -1])
def test_the_other_zero_is_judged_as_in_a_case_that_is_not_gathered(op, which):
    case = plain_case(op, (701, 401), values=Values.SPECIAL)
    got = right_output(case)
    zero = np.flatnonzero(got == 0)[which]
    got.flat[zero] *= -1
    assert case.periods and set(wrong_in(case, got)) <= {zero}


def test_a_flushed_input_excuses_its_own_element_in_any_period():
    case = plain_case("Sqrt", (701, 401), values=Values.SUBNORMAL)
    got = right_output(case)
    first, *_, last = np.flatnonzero(got > 0)
    got.flat[[first, last]] = 0
    assert case.periods and wrong_in(case, got) == [first, last]
    assert wrong_in(case, got, Accuracy(flushes=frozenset({"float32"}))) == []


def test_inputs_that_no_longer_repeat_are_bounded_whole():
    case = gathered_case("Sin")
    x = case.call.inputs[0].copy()
    x[700, 400] += 1
    changed = replace(case, call=replace(case.call, inputs=(x,)))
    assert wrong_in(changed, right_output(case)) == [x.size - 1]


class LosesTheLastOfManyRows(Backend):
    def run(self, call):
        x, axes = call.inputs[0], tuple(call.attrs["axes"])
        with np.errstate(all="ignore"):
            powers = np.exp(x - x.max(axes, keepdims=True).astype(float))
            y = (powers / powers.sum(axes, keepdims=True)).astype(x.dtype)
        y[2000:] = 7
        return y


def test_grading_and_shrinking_bound_no_more_than_a_period_of_a_large_case(monkeypatch):
    recipe = plain_case("SoftmaxV2", (2001, 128), answers={"along": (1,)}).recipe
    bounded, results_of = [], evaluation.results_of

    def watched(operator, entry, inputs, *others):
        bounded.append(inputs[0].size)
        return results_of(operator, entry, inputs, *others)

    monkeypatch.setattr(evaluation, "results_of", watched)
    monkeypatch.setattr(cases, "recipes_for", lambda *_, **__: [recipe])
    monkeypatch.setattr(cases, "_latest_cases", cases.Cases)
    (failure,) = result_on(LosesTheLastOfManyRows, entry_for("SoftmaxV2", "float32")).failures
    assert failure.input_elements == 2001 and max(bounded) <= 1 << 17


LOSES_A_LATE_ROW = """
from opcert.backends.numpy import NumpyBackend

class Vendor(NumpyBackend):
    name = "vendor"

    def run(self, call):
        y = super().run(call)[0].copy()
        if y.ndim == 2 and len(y) > 40_000:
            y[40_000] = y[40_000 - 128]
        return y

"""
IN_PROCESS = True


def test_a_failure_that_needs_a_gathered_case_is_shrunk_stored_and_replayed(project):
    project.write("vendor.py", LOSES_A_LATE_ROW)
    backend = "--backend", "vendor.py:Vendor"
    chosen = "--op", "Exp", "--dtype", "float32", "--max-elements", "2^18"
    assert project.opcert("run", *backend, *chosen)[0] == 1
    failure = project.failures()["value"]
    assert failure["input_elements"] == 40_001
    status, output = project.opcert("replay", failure["path"], *backend)
    assert status == 1 and "[40000, 0]" in output
    assert project.opcert("replay", failure["path"], "--backend", "numpy")[0] == 0


def wrongly_gathered(monkeypatch):
    """Causal attention whose queries are taken to be independent, as a trial's mask may suggest."""
    queries = Independent(5000, {(0, 0): 2}, (2,))
    monkeypatch.setattr(periods, "independent_axes", lambda *_, **__: [queries])
    space = space_of("Attention", "float32")
    recipe = ordinary(space, (5000, 2), seed=0)
    chosen = space.form(recipe.shape, replaying({"has input attn_mask": LEFT_OUT})).chosen
    attrs = {**recipe.attrs, "is_causal": 1}
    case = build(space, replace(recipe, chosen=chosen, attrs=attrs, may_repeat=True))
    (whole,) = expect(replace(case, repeats=()))
    assert case.expected[0].compare(whole.values, ()).wrong.size
    return case, whole.values.copy()


def test_a_right_kernel_passes_though_an_axis_was_wrongly_taken_as_independent(monkeypatch):
    case, right = wrongly_gathered(monkeypatch)
    assert judged(case, right).findings == ()


def test_a_wrong_element_is_then_still_found(monkeypatch):
    case, got = wrongly_gathered(monkeypatch)
    got[0, 0, 4321, 0] += 100
    (finding,) = judged(case, got).findings
    assert (finding.count, finding.at, finding.case.repeats) == (1, (0, 0, 4321, 0), ())


@pytest.mark.parametrize("rows", [slice(650, 651), slice(None)])
def test_a_gathered_sort_may_break_a_tie_either_way_but_must_be_in_order(rows):
    """One changed row no longer repeats the first period, and all changed rows still do."""
    case = plain_case("Sort", (701, 401), "float32", {"axis": (1,)}, values=Values.WHOLE)
    assert case.repeats and case.expected[0].shape == (701, 401)

    def wrong_after_swapping(first, second):
        values, indices = (output.values.copy() for output in case.expected)
        for output in values, indices:
            output[rows, [first, second]] = output[rows, [second, first]]
        judgement = judge(case, Outcome(OutcomeKind.RETURNED, (values, indices)), STANDARD)
        return sum(finding.count for finding in judgement.findings if finding.output == 0)

    assert wrong_after_swapping(0, 1) == 0
    assert wrong_after_swapping(0, 400) == 2 * len(range(701)[rows])
