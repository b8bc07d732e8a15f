"""A time budget, on a clock that only the backend's calls move."""

import time
from contextlib import closing

import numpy as np
import pytest

from opcert.backends.numpy import NumpyBackend
from opcert.conformance.engine import running
from opcert.conformance.engine.cases import cases_for
from opcert.conformance.engine.run_test import run_test
from opcert.conformance.engine.scheduling.budget import Budget
from opcert.conformance.planning.plan import make_plan
from opcert.conformance.recording.builder import ReportBuilder
from opcert.conformance.settings.loading import checked_settings
from opcert.reports.text.summary import caveats
from opcert.reports.verdicts import Exit, exit_status

SIMULATOR = """
from opcert.backends.numpy import NumpyBackend

class Simulator(NumpyBackend):
    name = "simulator"
"""


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Gives the report and the seconds, for a kernel that takes 3 s and 1 ms for each element."""
    clock, right = [1000.0], NumpyBackend.run
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    (tmp_path / "simulator.py").write_text(SIMULATOR)

    def run(seconds, spoil=lambda y: y, seconds_a_call=3, seconds_to_plan=0, **given):
        def slow_to_plan(*arguments):
            clock[0] += seconds_to_plan
            return cases_for(*arguments)

        def slow(self, call):
            clock[0] += seconds_a_call + call.inputs[0].size / 1000
            return [spoil(np.asarray(y)) for y in right(self, call)]

        monkeypatch.setattr(NumpyBackend, "run", slow)
        monkeypatch.setattr(running, "cases_for", slow_to_plan)
        given |= {"backend": "simulator.py:Simulator", "in_process": True, "out": tmp_path}
        plan = make_plan(checked_settings(time_budget=seconds, level="smoke", **given), tmp_path)
        builder, budget = ReportBuilder(plan), Budget()
        with closing(plan.sessions.start(given["backend"], "simulator")) as own:
            for k, test in enumerate(plan.tests):
                budget.tests_left = len(plan.tests) - k
                builder.handle(run_test(test, plan, own, budget=budget))
        return builder.report(ended=True), clock[0] - 1000

    return run


def test_with_too_little_for_each_test_those_that_run_are_spread_and_it_is_no_pass(run):
    report, seconds = run(600)
    assert 500 < seconds < 620 and len({r.op for r in report.results if r.elements}) == 5
    assert {r.status for r in report.results} == {"partial"}
    assert exit_status(report) is Exit.NOTHING_CHECKED
    assert report.verdicts == {"simulator": "incomplete"}
    cases, begun = sum(r.cases for r in report.results), sum(r.cases > 0 for r in report.results)
    planned = cases + sum(r.skipped_cases for r in report.results)
    told = f"{cases} of the {planned:,} cases of {begun} tests, and no case of {61 - begun} other"
    assert any(told in one for one in caveats(report))


def test_one_case_of_hundreds_is_told_as_that(run):
    report, _ = run(1, op="Exp")
    planned = 1 + report.results[0].skipped_cases
    told = f"allowed 1 of the {planned} cases of 1 test, and no case of 2 other tests"
    assert planned > 100 and f"simulator: the time budget {told}" in caveats(report)


def test_with_time_for_the_required_cases_it_passes_and_the_first_cover_most(run):
    sizes = []
    report, seconds = run(600, lambda y: sizes.append(y.size) or y, op="Exp")
    last_call_began = seconds - (3 + sizes[-1] / 1000)
    assert 400 < last_call_began < 600 and exit_status(report) is Exit.OK
    for result in report.results:
        assert result.covered_share > 2 * result.cases / (result.cases + result.skipped_cases)


def test_a_fault_is_reported_though_there_is_no_time_to_follow_it_up(run):
    sizes = []

    def wrong(y):
        sizes.append(y.size)
        return y + 1

    report, seconds = run(9, wrong, op="Exp", dtype="float32")
    last_call_began = seconds - (3 + sizes[-1] / 1000)
    assert last_call_began <= 9 + 15 and report.verdicts == {"simulator": "nonconformant"}
    assert all(failure.example for failure in report.results[0].failures)


def test_planning_does_not_use_up_a_short_budget(run):
    only = {"op": "Exp", "dtype": "float32", "seconds_a_call": 0}
    reports = (run(10, seconds_to_plan=seconds, **only)[0] for seconds in (0, 12))
    at_once, after_planning = (report.results[0].cases for report in reports)
    assert after_planning == at_once > 1


def test_where_planning_takes_most_of_the_time_the_tests_that_run_are_still_spread(run):
    report, seconds = run(300, seconds_a_call=0, seconds_to_plan=40)
    assert len({r.op for r in report.results if r.elements}) >= 4 and seconds < 300 + 15 + 40


def test_a_budget_that_is_enough_changes_nothing(run):
    (result,) = run(1e9, op="Round", dtype="int32", max_elements=64)[0].results
    assert (result.status, result.skipped_cases, result.covered_share) == ("passed", 0, None)


def test_pytest_workers_share_the_budget(project):
    status, output = project.smoke("numpy", "--dtype=float16", "--time-budget=1e-6", "-n", "2")
    assert status == 5 and "the time budget allowed" in output, output


def test_a_stored_example_that_takes_all_the_time_leaves_its_test_partial(run):
    only = {"op": "Exp", "dtype": "float32"}
    assert run(60, lambda y: y + 1, **only)[0].results[0].failures
    report, _ = run(1, seconds_a_call=30, **only)
    assert report.results[0].stored_cases and exit_status(report) is Exit.NOTHING_CHECKED


def test_entries_that_have_no_kernel_get_no_share(project):
    backend = project.backend("""
        def supports(self, entry):
            return entry.dtypes == ("float32",) and entry.op == "Exp"
        def run(self, call):
            time.monotonic = lambda now=time.monotonic() + 100: now
            return right(call)
    """)
    given = "--level=smoke", "--max-elements=64", "--time-budget=3000", "--in-process"
    assert project.opcert("run", "--backend", backend, *given)[0] == 0
    assert 25 < sum(result["cases"] for result in project.report()["results"]) <= 31
