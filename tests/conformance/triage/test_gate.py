"""A known fault must hide no other from the gate, and an unchanged kernel must stay green."""

import itertools

import gate
import pytest
from faults.kernel import kernels

from opcert.reports.formats.baseline import read_baseline
from opcert.reports.formats.json_report import read_report
from opcert.reports.ledger import CaseOutcomes

IN_PROCESS = True
LIBRARY = """
    strided = False
    def open(self, device, options):
        import test_gate_kernels
        self.faults = [getattr(test_gate_kernels, name) for name in options["has"].split()]
        self.state = {}
    def run(self, call):
        y = right(call)
        for fault in self.faults:
            if (other := fault(y, call.inputs[0], self.state)) is not None:
                y = other
        return y
"""
KERNELS = """
import random
import time
import numpy as np
from opcert.backends.session.base import Session
from opcert.conformance.engine import giving_up

def drops_nan(y, x, state):
    y[np.isnan(x)] = 1

def tail(y, x, state):
    y.reshape(-1)[-1:] = 0 if y.size > 300 else y.reshape(-1)[-1:]

def first_of_rank_3(y, x, state):
    if y.ndim == 3 and y.size > 1:
        y.flat[0] = -7

def half_when_large(y, x, state):
    if y.size > 300 and 0.5 < y.flat[-1] < 9 and abs(x.flat[-1]) < 9:  # so `tail` is wrong
        y.reshape(-1)[y.size // 2 :] = -7

def negative_inputs(y, x, state):
    y[(x < -1) & (x > -2)] = -7

def large_inputs(y, x, state):
    y[(x > 2) & (x < 3)] = -7

def raises_from_rank_3(y, x, state):
    if y.ndim >= 3:
        raise ValueError("no tiling")

def now_and_then(y, x, state):
    if y.size > 1 and random.random() < 0.2:
        y.flat[-1] = -7

def often_all(y, x, state):
    y *= 3 if random.random() < 0.7 else 1

def garbage(y, x, state):
    if y.size > 16:
        y.flat[-1] *= 1 + random.random() / 4 if random.random() < 0.9 else 1.001

def mostly_far(y, x, state, turn=0):
    state["calls"] = calls = state.get("calls", turn) + 1
    if y.size > 16:
        y.flat[-1] *= 1.2 if calls % 7 else 1.00001

def mostly_far_on_other_calls(y, x, state):
    mostly_far(y, x, state, turn=3)

def flattens(y, x, state):
    return y.reshape(-1) if y.ndim > 1 else None

def stale_cache(y, x, state):
    y[...] = state.setdefault(y.shape, y.copy()) if y.ndim == 1 else y

def slow(y, x, state, clock=[time.monotonic()]):
    # On a clock that only calls move.
    clock[0] += 0.01
    time.monotonic = lambda: clock[0]

def slow_to_restart(y, x, state):
    giving_up._MOST_RESTARTS_IN_A_ROW = 1
    Session._survived = lambda *_: False

def only_in_float16(y, x, state):
    if y.dtype == np.float16:
        drops_nan(y, x, state)
"""


@pytest.fixture
def library(project):
    """`library(old)` records a baseline, and gives a function that runs the gate."""
    project.write("test_gate_kernels.py", KERNELS)
    run = "run", "--backend", project.backend(LIBRARY), "--level=smoke", "--max-elements=999"

    def recorded(old, *more, scope=("--op=Exp", "--dtype=float32")):
        assert project.opcert(*run, *scope, f"--option=has={old}", "--out=old", *more)[0] == 1
        assert project.opcert("baseline", "old", "--out=known.json")[0] == 0
        folders = itertools.count()

        def gated(new, *more):
            out = f"out{next(folders)}"
            flags = f"--option=has={new}", "--baseline=known.json", f"--out={out}"
            status, output = project.opcert(*run, *scope, *flags, *more)
            gated.report, gated.output = read_report(project.folder / out), output
            return status

        return gated

    return recorded


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("drops_nan", "tail"),
        ("tail", "first_of_rank_3"),
        ("negative_inputs", "large_inputs"),
        ("raises_from_rank_3", "drops_nan"),
        ("now_and_then", "first_of_rank_3"),
        ("stale_cache", "first_of_rank_3"),
    ],
)
def test_a_new_fault_is_named_with_an_example_that_the_old_release_passes(
    library, project, old, new
):
    gated = library(old)
    assert gated(old, "--seed=7") == 0, gated.output
    assert gated(f"{old} {new}", "--seed=7") == 1
    (result,), changes = gated.report.results, gated.report.baseline.changes
    named = [result.failures[change.failure] for change in changes if change.failure is not None]
    assert named and all(failure.input_elements <= 400 for failure in named)
    for failure in named if old != "now_and_then" else ():
        replay = "replay", f"out1/{failure.example}", "--backend=vendor.py:Vendor"
        assert project.opcert(*replay, f"--option=has={old}")[0] == 0
        assert project.opcert(*replay, f"--option=has={old} {new}")[0] == 1


@pytest.mark.slow
def test_more_wrong_elements_in_cases_that_failed_already_are_a_regression(library):
    gated = library("tail")
    assert gated("half_when_large tail") == 1
    assert "Worse faults (1)" in gated.output and "failing worse" in gated.output, gated.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("now_and_then", "often_all"),
        ("garbage", "first_of_rank_3"),
        ("stale_cache", "tail"),
        ("flattens", "first_of_rank_3"),
    ],
)
def test_neither_luck_nor_a_wrong_shape_hides_another_fault(library, old, new):
    gated = library(old)
    assert gated(old) == 0 and "Fixes" not in gated.output, gated.output
    assert gated(f"{new} {old}") == 1


def test_a_wrong_value_that_only_seldom_varies_is_not_worse_for_being_the_usual_one(library):
    gated = library("mostly_far")
    assert gated("mostly_far_on_other_calls") == 0, gated.output


@pytest.mark.slow
def test_a_fix_is_listed_though_another_fault_looks_the_same(library):
    gated = library("negative_inputs large_inputs")
    assert gated("large_inputs") == 0
    assert "Fixes (" in gated.output and "no longer fails in" in gated.output


@pytest.mark.sampled
@pytest.mark.parametrize("old", ["drops_nan", "stale_cache"])
def test_a_budget_changes_nothing_but_how_many_cases_are_compared(library, old):
    gated = library(old)
    assert gated(f"slow {old}", "--time-budget=1.5") == 0, gated.output
    assert gated.report.results[0].skipped_cases
    assert gated(f"slow {old} tail", "--time-budget=1.5") == 1
    assert gated(f"slow {old}", "--time-budget=0.001") != 0


def test_a_test_that_gives_up_sooner_still_runs_all_that_came_back_before(library, project):
    gated = library("raises_from_rank_3")
    was = read_baseline(project.folder / "known.json").results[0]
    assert gated("slow_to_restart raises_from_rank_3") == 0, gated.output
    (now,) = gated.report.results
    assert now.gave_up and now.cases < was.cases
    before, after = (CaseOutcomes.of(result.ledger) for result in (was, now))
    assert before.judged - before.failing.keys() <= after.judged


def test_a_release_that_newly_brings_the_backend_down_is_still_given_up_on(library):
    gated = library("drops_nan")
    assert gated("slow_to_restart drops_nan raises_from_rank_3") == 1
    assert gated.report.results[0].gave_up


def test_an_operator_with_a_known_fault_keeps_its_cases_and_the_others_explore(library, project):
    gated = library("only_in_float16", scope=("--catalogue", "--op=Sqrt", "--op=BitwiseAnd"))
    assert gated("only_in_float16", "--seed=3") == 0
    before = {
        result.id: result.case_digest for result in read_report(project.folder / "old").results
    }
    kept = {(r.op, r.case_digest == before[r.id]) for r in gated.report.results}
    assert kept == {("Sqrt", True), ("BitwiseAnd", False)}


@pytest.mark.slow
def test_fail_on_gross_lets_a_milder_regression_go(library):
    gated = library("tail")
    assert gated("tail drops_nan", "--fail-on=gross") == 0
    assert "New faults" in gated.output and "--fail-on gross lets go." in gated.output
    assert gated("tail first_of_rank_3", "--fail-on=gross") == 1


@pytest.mark.slow
def test_random_pairs_of_the_benchmarks_faults():
    """benchmarks/gate.py runs hundreds."""
    quick = [k for k in kernels().values() if k.fault and k.op in ("Exp", "Round", "Transpose")]
    trials = [one for pair in gate.pairs(quick, 4, "smoke", 0) for one in gate.trial(pair)]
    assert [one for one in trials if not one.holds] == []
    assert any(one.is_known and one.b_has_shown for one in trials)
