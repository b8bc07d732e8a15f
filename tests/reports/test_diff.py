"""`opcert diff`: what is a regression, and what is noise."""

from dataclasses import replace

import pytest
from sample_reports import failure, report, result
from typer.testing import CliRunner

from opcert.conformance.cli import app
from opcert.reports.diff.changes import changes, with_baseline
from opcert.reports.formats import json_report
from opcert.reports.formats.baseline import read_baseline, render_baseline
from opcert.reports.records import BackendRecord, ChangeKind, CurvePoint, Errors, Waived
from opcert.reports.verdicts import exit_status

NEW, WORSE, FOUND, LOST, GROWN, FIX, GAINED, NOTE = ChangeKind
#: Keeps a report from being one in which nothing was checked.
OTHER = result(op="Other")


def sorts(before, after, **terms):
    return [c.kind for c in changes(report(OTHER, *before), report(OTHER, *after, **terms))]


@pytest.mark.parametrize(
    ("was", "now", "expected"),
    [
        ("passed", "passed", []),
        ("failed", "failed", []),
        ("unsupported", "no_reference", []),
        ("unsupported", None, []),
        ("passed", "failed", [NEW]),
        ("waived", "failed", [NEW]),
        ("unsupported", "failed", [NEW]),
        (None, "failed", [NEW]),
        ("passed", "waived", [NEW]),
        ("failed", "passed", [FIX]),
        ("waived", "passed", [FIX]),
        ("failed", "waived", [NOTE]),
        ("failed", "unsupported", [LOST]),
        ("failed", "partial", [LOST]),
        ("failed", None, [LOST]),
        ("passed", "partial", [LOST]),
        ("passed", "not_run", [LOST]),
        ("partial", "unsupported", [LOST]),
        ("partial", "passed", [GAINED]),
        (None, "passed", [GAINED]),
    ],
)
def test_change_of_status(was, now, expected):
    assert sorts(*([result(status)] if status else [] for status in (was, now))) == expected


def failing(*failures, **more):
    return [result("failed", failures=failures, **more)]


def test_a_new_kind_of_failure_counts_on_any_cases():
    value, crash = failure(), failure("crash")
    for more in ({}, {"stored_cases": 1}, {"case_digest": "other"}):
        assert sorts(failing(value), failing(value, crash, **more)) == [NEW]
    assert sorts(failing(value, crash), failing(value)) == [FIX]


@pytest.mark.parametrize(
    ("change", "same_cases", "other_cases"),
    [
        ({}, [], []),
        ({"cases": {"gross": 9}}, [], []),
        ({"cases": {"gross": 11}}, [WORSE], []),
        ({"cases": {"gross": 31}}, [WORSE], [WORSE]),
        ({"wrong_elements": 200}, [WORSE], []),
        ({"worst_error": 3.0}, [WORSE], []),
        ({"symptoms": ("NaN",)}, [NEW, FIX], [NEW, FIX]),
        ({"needs": ("another scale",)}, [NEW, FIX], [NEW, FIX]),
    ],
)
def test_a_known_fault_that_changes(change, same_cases, other_cases):
    known = failure(needs=("a non-contiguous input",))
    now = replace(known, **change)
    assert sorts(failing(known), failing(now)) == same_cases
    assert sorts(failing(known), failing(now, case_digest="other")) == other_cases


def test_a_small_error_that_turns_gross_is_worse():
    known = failure(severity="accuracy", cases={"accuracy": 10})
    now = failure(cases={"gross": 1, "accuracy": 9})
    assert sorts(failing(known), failing(now)) == [WORSE]


def test_an_intermittent_fault_may_show_more_often_but_hides_no_steady_one():
    flaky = failure("nondeterministic", intermittent=True)
    assert sorts(failing(flaky), failing(replace(flaky, cases={"gross": 20}))) == []
    assert sorts(failing(flaky), failing(flaky, failure())) == [NEW]


def test_a_failure_from_the_first_release_vouches_for_no_later_one():
    old = report(*failing(failure(symptoms=(), severity=None, cases={})), opcert_version="0.0.9")
    new = report(*failing(failure()))
    for before, after in ((old, new), (new, old)):
        assert [change.kind for change in changes(before, after)] == [NOTE, FOUND]
    assert not changes(old, old)


def test_other_cases_may_be_shared_out_differently_among_the_faults():
    nan, infinity = failure(symptoms=("NaN",)), failure(symptoms=("infinity",))
    before = failing(nan, replace(infinity, cases={"gross": 50}))
    moved = failing(replace(nan, cases={"gross": 50}), infinity, case_digest="other")
    joined = failure(symptoms=("zero", "NaN", "infinity"), cases={"gross": 60})
    assert sorts(before, moved) == sorts(before, failing(joined, case_digest="other")) == []


def test_a_new_waiver_does_not_borrow_the_cases_of_a_fault_that_still_fails():
    waived = failing(failure(), waived=(Waived("w", "value", 5),))
    assert sorts(failing(failure()), waived) == [NEW]


def test_a_part_of_a_run_takes_a_renamed_entry_for_whichever_it_is_like():
    old = report(result(entry="a"), result("failed", entry="b"))
    for status in ("passed", "failed"):
        assert not changes(old, report(result(status, entry="renamed")), whole=False)
    assert changes(old, report(result("failed", entry="a")), whole=False)


def test_a_waived_fault_that_spreads_or_appears_in_a_partial_test_is_a_regression():
    def waived(status, cases):
        return [result(status, waived=(Waived("w", "value", cases),), waivers_in_scope=("w",))]

    assert sorts(waived("waived", 3), waived("waived", 3)) == []
    assert sorts(waived("waived", 3), waived("waived", 33)) == [WORSE]
    assert sorts([result("partial")], waived("partial", 1)) == [NEW]


def test_a_failing_test_can_lose_coverage_too():
    assert sorts(failing(failure()), failing(failure(), declined_cases=50)) == [LOST]


def test_old_waiver_that_other_cases_meet_is_no_regression():
    before = result(waivers_in_scope=("w",))
    after = result("waived", waived=(Waived("w", "value", 1),), case_digest="other")
    assert sorts([before], [after]) == [NOTE]
    assert sorts([result()], [after]) == [NEW]


def test_results_are_matched_by_what_they_test():
    before = [result("failed", entry="a"), result(entry="b"), result(dtype="int8", entry="c")]
    moved = [
        result(entry="b", spec="x/a.json", id="1"),
        result("failed", entry="a", spec="x/a.json"),
    ]
    assert sorts(before, [result(dtype="int8", entry="renamed"), *moved]) == []
    assert sorts(before[:2], [result(entry="x"), result("failed", entry="y")]) == []
    assert set(sorts(before[:2], [result(entry="a"), result("failed", entry="b")])) == {NEW, FIX}
    assert set(sorts([result(chip="a")], [result(chip="b")])) == {LOST, GAINED}


def test_backends_are_matched_by_name_unless_there_is_one_each():
    one = changes(report(result(backend="v1")), report(result("failed", backend="v2")))
    assert [change.kind for change in one] == [NOTE, NEW]
    assert sorts([result(backend="torch")], []) == [LOST]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({"level": "smoke"}, [LOST]),
        ({"level": "thorough"}, [GAINED]),
        ({"finished": False}, [LOST]),
        ({"seed": 1}, [NOTE]),
    ],
)
def test_change_of_terms(terms, expected):
    assert sorts([], [], **terms) == expected


def test_looser_rule_is_no_fix():
    assert sorts([result("failed")], [result()], profile="relaxed") == [LOST, NOTE]
    assert sorts([result("failed")], [result(override="rtol 1")]) == [NOTE, LOST]


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ({"strided": "True"}, {}),
        ({}, {"degenerate_shapes": "False"}),
        ({"max_rank": "10"}, {"max_rank": "6"}),
        ({"flushes_subnormals": "float32"}, {"flushes_subnormals": "float32, bfloat16"}),
    ],
)
def test_narrower_declaration_loses_coverage(was, now):
    wide, narrow = (
        report(result(), backends=[BackendRecord("npu", "", {}, d)]) for d in (was, now)
    )
    assert [change.kind for change in changes(wide, narrow)] == [LOST]
    assert [change.kind for change in changes(narrow, wide)] == [GAINED]


def test_lost_cases():
    assert sorts([result("partial")], [result("partial", declined_cases=6)]) == [LOST]
    assert sorts([result("partial")], [result("partial", declined_cases=6, case_digest="b")]) == []
    wide = result(covered={"shapes": ("empty", "past 2^20 elements")})
    assert sorts([wide], [result(covered={"shapes": ("past 2^20 elements",)})]) == [LOST]
    assert sorts([wide], [result(covered={"shapes": ("past 2^20 elements",)})], seed=1) == [NOTE]
    assert sorts([wide], [result(covered={"shapes": ("empty",)})], seed=1) == [NOTE, LOST]


def errors(worst, *histogram, typical=None):
    curve = (CurvePoint(1, 2, typical, 3, 0),) if typical else ()
    return Errors(worst, 1, (*histogram, *[0] * (10 - len(histogram))), curve)


# Measured: one float32 Exp kernel on seeds 0 and 1.
SEED_0 = errors(747.3, 5269313, 1875973, 1176062, 752340, 436073, 165494, 82002, 18543, 5721, 2266)
SEED_1 = errors(401600, 6573353, 2267995, 720153, 100052, 54955, 25122, 54700, 7060, 117, 2621)


@pytest.mark.parametrize(
    ("was", "now", "same_cases", "grown"),
    [
        (errors(0, 1000), errors(0.51, 999, 1), True, False),
        (errors(2.0, 900, 90, 10), errors(2.4, 890, 99, 10, 1), True, False),
        (errors(0, 1000), errors(1.6, 999, 0, 1), True, True),
        (errors(1.6, 999, 0, 1), errors(0, 1000), True, False),
        (errors(900, 900, 90, 10), errors(900, 500, 90, 410), True, True),
        (errors(0.6, 900, 100), errors(3.5, 500, 200, 200, 100), False, True),
        (errors(900, 9, typical=0.9), errors(900, 9, typical=2.2), False, True),
        (SEED_0, SEED_1, False, False),
        (SEED_1, SEED_0, False, False),
    ],
)
def test_grown_error(was, now, same_cases, grown):
    after = result(errors=now, case_digest="same" if same_cases else "other")
    assert sorts([result(errors=was)], [after]) == [GROWN] * grown


def test_command(tmp_path):
    for name, status in (("old", "passed"), ("new", "failed")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "report.json").write_text(json_report.render(report(result(status))))
    worse = CliRunner().invoke(app, ["diff", f"{tmp_path}/old", f"{tmp_path}/new/report.json"])
    assert worse.exit_code == 1
    assert "New faults (1):\n  npu: Exp float16" in worse.output
    assert f"opcert replay {tmp_path}/new/examples/value.npz" in worse.output
    better = CliRunner().invoke(app, ["diff", f"{tmp_path}/new", f"{tmp_path}/old"])
    assert better.exit_code == 0 and "Fixes (1):" in better.output


def test_a_baseline_knows_which_spec_files_are_broken(tmp_path):
    def broken(path):
        return report(result(), broken_specs=(f"{path}: not valid JSON",))

    (file := tmp_path / "known.json").write_text(render_baseline(broken("a/config/c1/x.json")))
    for path, status in {"b/config/c1/x.json": 0, "a/config/c2/x.json": 1, "a/y.json": 1}.items():
        assert exit_status(with_baseline(broken(path), read_baseline(file), "")) == status
