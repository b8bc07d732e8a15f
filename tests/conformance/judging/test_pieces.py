"""A large case is judged in pieces, with the same result as when it is judged whole."""

import gc
import tracemalloc
import weakref
from dataclasses import astuple, replace
from math import prod

import numpy as np
import oracles
import pytest
from inprocess import entry_for, main_dtype, result_on
from oracles import evaluate

from opcert.backends import Backend
from opcert.backends.numpy import NumpyBackend
from opcert.backends.outcome import Outcome, OutcomeKind, Unwritten
from opcert.conformance.judging import indices
from opcert.conformance.judging.judge import judge, wrong_under
from opcert.conformance.triage.triage import Triage
from opcert.reference import Tolerance, operator
from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.reference.arithmetic import pieces
from opcert.reference.catalogue import catalogue
from opcert.reference.declaration import DECLARED
from opcert.reference.evaluation import expect
from opcert.reference.registry import _by_name, is_builtin, operators
from opcert.reports.examples import file
from opcert.reports.records import Status
from opcert.specs.call import Call, Output
from opcert.specs.dtypes import bits
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space

POINTWISE = [name for name, op in operators().items() if op.meaning.is_pointwise and is_builtin(op)]
FLUSHES = frozenset({"float16", "bfloat16", "float32"})
ACCURACIES = [
    *(Accuracy(profile) for profile in Profile),
    Accuracy(flushes=FLUSHES),
    Accuracy(Profile.CANN_MERE, flushes=FLUSHES),
    Accuracy(tolerance=Tolerance(ulps=2)),
]


def perturbed(right, rng):
    """Some elements are a few steps off, some far off and some zero."""
    y = np.array(right, order="C")
    off = rng.random(y.shape) < rng.choice([0.005, 0.05, 0.9])
    steps = rng.choice([1, 1, 2, 3, 9, 200, 3000], y.shape).astype(bits(y).dtype)
    bits(y)[off] ^= steps[off]
    bits(y)[rng.random(y.shape) < rng.choice([0, 0.02])] = 0
    return y


def account(case, outcome, accuracy):
    """All that a report takes from a judgement."""
    judgement = judge(case, outcome, accuracy)
    (comparison,), (right,) = judgement.comparisons, judgement.expected
    errors, values = comparison.errors, right.values.copy()
    if right.has_bounds:  # the bits of a computed NaN depend on the length of NumPy's loop
        values[values != values] = np.nan
    return right.pieces is not None, (
        (comparison.wrong.listed().tolist(), comparison.open, comparison.excused, values.tobytes()),
        errors and (errors.histogram.tolist(), *astuple(errors)[1:]),
        [
            (f.failure(), wrong_under(f, Accuracy(Profile.CANN)).tolist())
            for f in judgement.findings
        ],
    )


@pytest.mark.sampled(every=7)
@pytest.mark.parametrize("op", [*POINTWISE, "Transpose", "Expand"])
def test_pieces_give_what_the_whole_gives(op, monkeypatch):
    rng, cut = np.random.default_rng(0), 0
    entries = [entry for entry in catalogue().entries if entry.op == op]
    entries = {main_dtype(entry): entry for entry in entries or [entry_for(op, "float32")]}
    for entry in list(entries.values())[:: max(len(entries) - 1, 1)]:  # the first and the last
        space = Space(entry)
        recipes = [r for r in recipes_for(space, Level.SMOKE) if 64 < prod(r.shape) <= 4096]
        for k, accuracy in zip(rng.permutation(len(recipes)), ACCURACIES, strict=False):
            case = build(space, recipes[k])
            outcome = Outcome(OutcomeKind.RETURNED, (perturbed(case.expected[0].values, rng),))
            was_cut, whole = account(case, outcome, accuracy)
            assert not was_cut
            with monkeypatch.context() as patch:
                patch.setattr(
                    pieces, "PIECE", case.elements // (12 if space.operator.meaning.moves else 5)
                )
                was_cut, pieced = account(case, outcome, accuracy)
            assert pieced == whole, (entry.bin_filename, recipes[k], accuracy)
            cut += was_cut
    assert cut


@pytest.mark.parametrize("shape", [(100,), (3, 50), (50, 3), (1, 7, 1, 9), (2, 3, 4, 5), (4, 16)])
def test_pieces_cover_each_element_once_and_in_order(shape, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE", 16)
    flat, cut = np.arange(prod(shape)).reshape(shape), pieces.Pieces(shape)
    for piece in cut:
        assert flat[piece.block].ravel().tolist() == list(range(piece.start, piece.stop))
        assert piece.stop - piece.start <= 16 and cut.around(piece.stop - 1) == piece
    assert sum(piece.stop - piece.start for piece in cut) == flat.size


def case_of(op, x):
    entry = replace(entry_for("Neg", "float32"), op=op)
    return oracles.case_of(Call(entry, (x,), {}, (Output(x.shape, x.dtype),)))


@pytest.mark.parametrize(("share", "fails"), [(0.009, False), (0.011, True)])
def test_a_limit_on_all_errors_together_is_for_the_whole_output(share, fails):
    x = np.ones(1 << 19, np.float32)
    y, count = -x, int(share * x.size)
    y[:count] *= 1.001  # all in the first piece
    outcome = Outcome(OutcomeKind.RETURNED, (y,))
    findings = judge(case_of("Neg", x), outcome, Accuracy(Profile.CANN)).findings
    assert [finding.count for finding in findings] == [count] * fails


def test_a_large_output_is_compared_with_every_wrong_element_listed(monkeypatch):
    monkeypatch.setattr(indices, "MOST_LISTED", 1000)
    x = np.ones(1 << 19, np.float32)
    (right,) = expect(case_of("Neg", x))
    assert right.pieces and np.array_equal(right.compare(x, [x]).wrong, np.arange(x.size))


@pytest.mark.parametrize("size", [100, 1 << 19])
def test_an_element_that_a_flushed_input_explains_is_right_and_has_no_error(size):
    x = np.ones(size, np.float32)
    x[[3, -3]] = 1e-40
    case = oracles.case_of(
        Call(entry_for("Sqrt", "float32"), (x,), {}, (Output(x.shape, x.dtype),))
    )
    y = np.ones(size, np.float32)
    y[[3, -3, -2]] = 0
    outcome, flushing = Outcome(OutcomeKind.RETURNED, (y,)), Accuracy(flushes=FLUSHES)
    (comparison,) = judge(case, outcome, flushing).comparisons
    assert comparison.wrong.listed().tolist() == [size - 2]
    assert comparison.errors.histogram.sum() == 1
    (finding,) = judge(case, outcome, Accuracy()).findings
    assert wrong_under(finding, flushing).tolist() == [False, False, True]


def test_an_outer_product_is_cut_though_its_inputs_are_small():
    x = np.arange(1000, dtype=np.float32)
    (right,) = evaluate(entry_for("Ger", "float32"), [x, x], [1, 1], {})
    assert right.pieces and (right.values == np.outer(x, x)).all()


@pytest.fixture
def user_operators():
    before = list(DECLARED)
    yield
    DECLARED[:] = before
    _by_name.cache_clear()


def test_an_own_operator_is_cut_only_if_it_says_that_it_is_pointwise(user_operators):
    x = np.ones(1 << 19, np.float32)
    operator("Running", tolerance=Tolerance(ulps=1))(lambda x: np.cumsum(x))
    operator("Doubled", pointwise=True)(lambda x: x + x)
    operator("Total", tolerance=Tolerance(ulps=1), pointwise=True)(lambda x: x.sum())
    running, doubled, total = (expect(case_of(op, x))[0] for op in ("Running", "Doubled", "Total"))
    assert not running.pieces and running.values[-1] == x.size
    assert doubled.pieces and (doubled.values == 2).all()
    assert not total.pieces and total.values == x.size


class WrongFarIn(Backend):
    """From element 5,000 on, the sign is left as it was."""

    def run(self, call):
        y = np.array(NumpyBackend().run(call)[0])
        y.reshape(-1)[5000:] = call.inputs[0].reshape(-1)[5000:]
        return y


def neg_result(**arguments):
    return replace(result_on(WrongFarIn, entry_for("Neg", "float32"), **arguments), seconds=0)


@pytest.mark.slow
def test_a_failing_test_has_the_same_result_in_pieces(monkeypatch):
    whole = neg_result()
    monkeypatch.setattr(pieces, "PIECE", 1000)
    assert whole.failures and neg_result() == whole


@pytest.mark.slow
def test_a_sample_of_very_many_wrong_elements_keeps_counts_and_waivers_exact(monkeypatch):
    negative = [{"op": "Neg", "kind": "value", "when": {"result": {"max": 0}}}]
    results = [neg_result(), neg_result(waivers=negative)]
    monkeypatch.setattr(indices, "MOST_LISTED", 1000)
    for full, sampled in zip(results, [neg_result(), neg_result(waivers=negative)], strict=True):
        counts = [sum(f.wrong_elements for f in result.failures) for result in (full, sampled)]
        assert counts[0] == counts[1] and full.waived_elements == sampled.waived_elements
    assert results[1].waived_elements


def test_unwritten_elements_are_not_counted_twice(monkeypatch):
    monkeypatch.setattr(indices, "MOST_LISTED", 1000)
    x = np.ones(1 << 19, np.float32)
    outcome = Outcome(
        OutcomeKind.RETURNED, (x,), unwritten=Unwritten(0, np.arange(5, 2000), "left")
    )
    left, rest = judge(case_of("Neg", x), outcome, Accuracy()).findings
    assert (left.is_unwritten, left.count, rest.count) == (True, 1995, x.size - 1995)
    assert rest.wrong.size == 1000 and rest.wrong[[0, -1]].tolist() == [0, x.size - 1]


@pytest.mark.parametrize("accuracy", [Accuracy(), Accuracy(Profile.CANN, flushes=FLUSHES)])
def test_building_and_judging_take_little_more_than_the_tensors(accuracy, monkeypatch):
    monkeypatch.setattr(indices, "MOST_LISTED", 1000)
    monkeypatch.setattr(indices, "_SPAN", 1 << 14)
    monkeypatch.setattr(pieces, "PIECE", 1 << 14)
    space = Space(entry_for("Exp", "float32"))

    def peak(size):
        recipe = recipes_for(space, Level.SMOKE, max_elements=size)[-1]
        assert prod(recipe.shape) > size
        tracemalloc.start()
        try:
            case = build(space, recipe, accuracy)
            got = case.expected[0].values
            bits(got)[...] ^= 1 << 21
            assert judge(case, Outcome(OutcomeKind.RETURNED, (got,)), accuracy).findings
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1 << 20) - peak(1 << 19) < 1.25 * 8 * (1 << 19)


class WrongWhenLarge(Backend):
    large_calls = 0

    def run(self, call):
        y = np.array(NumpyBackend().run(call)[0])
        if y.size > 1 << 18:
            WrongWhenLarge.large_calls += y.size > 1 << 19
            y.reshape(-1)[-1] = 77
        return y


@pytest.mark.parametrize(("most_mib", "stored"), [(2, False), (6, True)])
def test_a_case_too_large_to_store_is_reported_and_never_repeated(most_mib, stored, monkeypatch):
    monkeypatch.setattr(file, "MAX_BYTES", most_mib << 20)
    monkeypatch.setattr(WrongWhenLarge, "large_calls", 0)
    result = result_on(WrongWhenLarge, entry_for("Neg", "float32"), max_elements=1 << 20)
    (failure,) = result.failures
    assert result.status is Status.FAILED and "after a very large case failed" in result.reason
    assert WrongWhenLarge.large_calls == 1 and (failure.example is not None) == stored
    assert (failure.input_elements > 1 << 19) != stored and failure.mismatch.got.text == "77.0"


def test_a_failing_case_is_freed_when_its_test_ends(monkeypatch):
    held, add = [], Triage.add

    def watched(self, name, judgement):
        if judgement.findings:
            held.extend(map(weakref.ref, (judgement.case, judgement.outcome)))
        return add(self, name, judgement)

    monkeypatch.setattr(Triage, "add", watched)
    gc.disable()
    try:
        neg_result()
        assert held and not any(reference() for reference in held)
    finally:
        gc.enable()
