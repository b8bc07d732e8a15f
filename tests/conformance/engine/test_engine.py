"""The one engine: its events, its sources of tests, and the exit status that every way in gives."""

import pickle
from dataclasses import replace

import pytest
from sample_reports import report, result

from opcert.conformance.engine import worker
from opcert.conformance.engine.events import Finished, Lost, Reported, Selected, Started
from opcert.conformance.engine.worker import run_here
from opcert.conformance.planning.plan import make_plan
from opcert.conformance.recording.builder import Conclusion, ReportBuilder
from opcert.conformance.settings.loading import checked_settings
from opcert.reports.records import Status
from opcert.reports.verdicts import Exit, exit_status


def plan_in(folder, **given):
    settings = checked_settings(level="smoke", in_process=True, out=folder / "out", **given)
    return make_plan(settings, folder)


def concluded(plan, events):
    builder = ReportBuilder(plan)
    for event in events:
        builder.handle(event)
    return Conclusion(builder.report(ended=True))


@pytest.fixture
def two_tests(tmp_path):
    return plan_in(tmp_path, backend="numpy", op="Exp", dtype=["float16", "float32"])


def test_each_job_starts_reports_and_ends(two_tests):
    events = list(run_here(two_tests))
    assert list(map(type, events)) == [Selected, *[Started, Reported, Finished] * 2]
    assert [event.result.id for event in events[2::3]] == two_tests.jobs == events[0].jobs
    assert concluded(two_tests, events).exit_status is Exit.OK
    assert concluded(two_tests, events[:4]).exit_status is Exit.FAILED


def test_a_job_that_is_lost_after_its_result_is_no_pass(two_tests):
    events = [*run_here(two_tests), Lost(two_tests.jobs[-1], "its worker died as it closed")]
    assert concluded(two_tests, events).exit_status is Exit.FAILED


def test_a_bug_in_opcert_costs_one_test_and_the_exit_status(two_tests, monkeypatch, capsys):
    run_test = worker.run_test

    def with_a_bug(test, *arguments):
        return run_test(test, *arguments) if test.position else 1 / 0

    monkeypatch.setattr(worker, "run_test", with_a_bug)
    conclusion = concluded(two_tests, run_here(two_tests))
    lost, later = conclusion.report.results
    assert (lost.status, later.status) == (Status.NOT_RUN, Status.PASSED)
    assert "ZeroDivisionError" in lost.reason and "with_a_bug" in capsys.readouterr().err
    assert conclusion.exit_status is Exit.FAILED


def test_plans_whose_operators_share_a_name_do_not_disturb_each_other(project):
    """Each reference has the name of a built-in operator, and all are planned before any runs."""
    project.write("kernel.py", "def negate(x): return -x")
    project.write("same.py", "def Exp(x): return -x")
    project.write("other.py", "def Exp(x): return x.abs()")
    plans = [
        plan_in(project.folder, backend="kernel.py:negate", reference=f"{file}:Exp", inputs="n")
        for file in ("same.py", "other.py")
    ]
    plans.append(plan_in(project.folder, backend="torch", op="Exp", dtype="float32"))
    plans.append(pickle.loads(pickle.dumps(plans[0])))  # as it reaches one of xdist's workers
    statuses = [concluded(plan, run_here(plan)).exit_status for plan in plans]
    assert statuses == [Exit.OK, Exit.FAILED, Exit.OK, Exit.OK]


@pytest.mark.sampled
@pytest.mark.parametrize("backend", ["right(call)", "right(call) * 2", "1 / 0"])
def test_every_way_in_gives_one_exit_status_and_one_result(project, backend):
    target = project.backend(f"def run(self, call): return {backend}")
    terms = {"backend": target, "op": "Exp", "dtype": "float32", "level": "smoke"}
    flags = [f"--{name}={value}" for name, value in terms.items()]
    ways = {
        "here": lambda: project.opcert("run", *flags, "--out=here"),
        "pool": lambda: project.opcert("run", *flags, "--out=pool", "-kExp"),
        "pytest": lambda: project.suite(
            *(f"--opcert-{flag[2:]}" for flag in flags), "--opcert-out=pytest"
        ),
    }
    found = set()
    for out, run in ways.items():
        status, _ = run()
        one = project.result(out)
        found.add((status, one["status"], one["cases"], one["case_digest"]))
    ((status, *_),) = found
    assert status == (0 if backend == "right(call)" else 1)


@pytest.mark.parametrize(
    ("counts", "status"),
    [
        ({}, Exit.OK),
        ({"declined_cases": 1}, Exit.NOTHING_CHECKED),
        ({"invalid_cases": 101}, Exit.NOTHING_CHECKED),
        ({"open_elements": 600}, Exit.NOTHING_CHECKED),
        ({"sensitivity": 1.0}, Exit.NOTHING_CHECKED),
    ],
)
@pytest.mark.parametrize("wording", ["the budget allowed 50% of its 200 cases", "other words"])
def test_only_a_budget_may_leave_a_gap_in_a_check_whatever_the_reason_says(counts, status, wording):
    cut_short = replace(result(skipped_cases=100, **counts), status=Status.PARTIAL, reason=wording)
    assert exit_status(report(cut_short, reference="model.py:f")) is status


def test_an_interrupt_as_the_backend_closes_is_no_pass(project):
    backend = project.backend("""
        def run(self, call):
            self.has_run = True
            return right(call)
        def close(self):
            if vars(self).pop("has_run", False):
                raise KeyboardInterrupt
    """)
    status, output = project.smoke(backend, "--in-process")
    assert status == 1 and "interrupted" in output
    assert project.result()["status"] == "passed" and not project.report()["run"]["finished"]
