"""`opcert diff`: what is a regression, and what is noise."""

from dataclasses import replace

import pytest
from sample_reports import failure, report, result
from typer.testing import CliRunner

from opcert.conformance.cli import app
from opcert.reports.diff.changes import changes, with_baseline
from opcert.reports.formats import json_report
from opcert.reports.formats.baseline import read_baseline, render_baseline
from opcert.reports.records import (
    BackendRecord,
    CaseSeed,
    ChangeKind,
    CurvePoint,
    Errors,
    FailingCases,
    FailureKind,
    Ledger,
    Severity,
    Waived,
)
from opcert.reports.verdicts import exit_status

NEW, WORSE, FOUND, UNCOMPARED, LOST, GROWN, FIX, GAINED, NOTE = ChangeKind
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
        ("failed", "partial", [FIX, LOST]),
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


def with_cases(*lines, judged="0-99", unsteady=(), **more):
    """Each line is a kind, a severity and a case list."""
    own = [(FailureKind(kind), how and Severity(how), cases) for kind, how, cases in lines]
    failures = [
        failure(kind, severity=how, cases={how: 1}, case_list=cases)
        for kind, how, cases in own
        if how
    ]
    ledger = Ledger(
        judged, "", tuple(FailingCases(*line) for line in own), tuple(map(FailureKind, unsteady))
    )
    if failures:
        return failing(*failures, ledger=ledger, **more)
    return [result("waived" if lines else "passed", ledger=ledger, **more)]


GROSS, SMALL, CRASH = ("value", "gross"), ("value", "small"), ("crash", "gross")


@pytest.mark.parametrize(
    ("was", "now", "expected"),
    [
        ([(*GROSS, "3:1000000")], [(*GROSS, "3:1000000")], []),
        ([(*GROSS, "3:1000000")], [(*GROSS, "3:1000001")], [WORSE]),
        ([(*SMALL, "0-98:1000")], [(*SMALL, "0-98:1000 99")], [NEW]),
        ([(*GROSS, "3:5")], [(*GROSS, "3:4")], [FIX]),
        ([(*GROSS, "3-9")], [(*GROSS, "4-10")], [NEW, FIX]),
        ([(*SMALL, "3:5")], [(*GROSS, "3"), (*SMALL, "3:4")], [WORSE]),
        ([(*GROSS, "3:5")], [(*SMALL, "3:5")], [FIX]),
        ([(*GROSS, "3:5")], [(*SMALL, "3:6")], [WORSE]),
        ([(*GROSS, "3:5")], [(*CRASH, "3")], [WORSE]),
        ([(*GROSS, "3"), (*CRASH, "4")], [(*GROSS, "3:9"), (*CRASH, "4")], [WORSE]),
        (
            [(*GROSS, "3"), ("shape", "gross", "3")],
            [(*GROSS, "3:9"), ("shape", "gross", "3")],
            [WORSE],
        ),
        # Once a crash is fixed, its cases may show a known fault, but no other.
        ([(*GROSS, "3"), (*CRASH, "4")], [(*GROSS, "3:1,50")], [FIX]),
        ([(*SMALL, "3"), (*CRASH, "4")], [(*SMALL, "3"), (*GROSS, "4")], [WORSE]),
        ([("value", None, "3:5")], [("value", None, "3:6")], [WORSE]),
        ([(*GROSS, "3")], [(*GROSS, "3 given_0a")], [NEW]),
        ([(*GROSS, "3")], [(*GROSS, "3 left_0a")], []),
        ([(*GROSS, "3")], [(*GROSS, "3"), (*CRASH, "left_0a")], [NEW]),
    ],
)
def test_each_case_is_compared_with_itself(was, now, expected):
    assert sorts(with_cases(*was), with_cases(*now)) == expected


def test_only_the_cases_that_both_runs_judged_are_compared():
    short, long = with_cases((*GROSS, "3"), judged="0-9"), with_cases((*GROSS, "3 50"))
    assert sorts(short, long) == [NOTE]
    assert sorts(long, short) == []
    assert sorts(short, with_cases((*GROSS, "3"), (*CRASH, "50"))) == [NEW]
    assert sorts(with_cases(judged="0-9"), with_cases((*GROSS, "50"))) == [NEW]


def test_a_case_that_was_declined_and_now_fails_is_a_regression():
    (old,) = with_cases((*GROSS, "3"), judged="0-9")
    old = replace(old, declined_cases=90, ledger=replace(old.ledger, declined="10-99"))
    assert sorts([old], with_cases((*GROSS, "3 50"))) == [NEW]


def test_other_cases_vouch_for_no_failure():
    other = with_cases((*GROSS, "3"), case_digest="other")
    assert sorts(with_cases((*GROSS, "3")), other) == [UNCOMPARED]
    assert sorts(with_cases(), other) == [NEW]
    assert sorts(other, with_cases()) == [FIX]
    assert sorts(failing(failure(), ledger=None), failing(failure())) == [UNCOMPARED]


@pytest.mark.parametrize(
    ("was", "now", "is_red"), [(SMALL, SMALL, False), (SMALL, GROSS, True), (GROSS, SMALL, True)]
)
def test_only_known_small_errors_may_differ_on_another_processor(was, now, is_red):
    def on(host, *lines):
        return report(*with_cases(*lines), backends=[BackendRecord("npu", "", host=host)])

    old, lines = on("a", (*was, "3")), ((*was, "3"), (*now, "4"))
    assert bool(changes(old, on("b", *lines))) == is_red
    assert changes(old, on("a", *lines))


def test_an_intermittent_fault_may_show_elsewhere_but_hides_no_steady_one():
    (old,) = with_cases((*GROSS, "3"), unsteady=["value"])
    (new,) = with_cases((*GROSS, "4-9"), unsteady=["value"])
    flaky = replace(new.failures[0], kind=FailureKind.NONDETERMINISTIC, intermittent=True)
    assert sorts([old], [replace(new, failures=(flaky,))]) == []
    assert sorts([old], [new]) == [NEW]


def test_an_example_is_named_only_if_all_its_cases_are_regressions():
    old = report(*with_cases((*GROSS, "3")))
    (mixed,) = changes(old, report(*with_cases((*GROSS, "3-4"))))
    (own,) = changes(old, report(*with_cases((*GROSS, "3"), (*GROSS, "4"))))
    assert (mixed.failure, own.failure) == (None, 1)


def test_a_new_waiver_does_not_borrow_the_cases_of_a_fault_that_still_fails():
    waived = failing(failure(), waived=(Waived("w", "value", 5),))
    assert sorts(failing(failure()), waived) == [WORSE]


def test_a_part_of_a_run_knows_a_renamed_entry_by_its_cases():
    old = report(result(entry="a", case_digest="a"), result("failed", entry="b", case_digest="b"))
    for status, digest in (("passed", "a"), ("failed", "b")):
        assert not changes(old, report(result(status, entry="c", case_digest=digest)), whole=False)
    assert changes(old, report(result("failed", entry="c", case_digest="a")), whole=False)


def test_a_waived_fault_that_spreads_or_appears_in_a_partial_test_is_a_regression():
    def waived(status, cases):
        return [result(status, waived=(Waived("w", "value", cases),), waivers_in_scope=("w",))]

    assert sorts(waived("waived", 3), waived("waived", 3)) == []
    assert sorts(waived("waived", 3), waived("waived", 4)) == [NEW]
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
    assert sorts([result("partial")], [result("partial", declined_cases=6, case_digest="b")]) == [
        UNCOMPARED
    ]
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


def test_a_test_that_shares_cases_loses_no_coverage_by_the_luck_of_its_sample():
    sizes = "past 2^16 elements", "past 2^20 elements", "past 2^24 elements"
    alone = result(covered={"shapes": ("empty", *sizes)})

    def sharing(reached, **shares):
        ledger = Ledger("0", draw=CaseSeed(0, "entry", 4, **shares))
        return result(covered={"shapes": sizes[:reached]}, ledger=ledger)

    assert sorts([alone], [sharing(2)]) == [LOST]
    assert sorts([alone], [sharing(2, spare_one_in=4)]) == []
    assert sorts([alone], [sharing(1, spare_one_in=4)]) == [LOST]
    assert sorts([alone], [sharing(1, shares_shapes=True)]) == []
