"""Files of earlier releases are read in today's form, and lose nothing that they hold."""

import copy
import json
from dataclasses import replace

import pytest
from harness import ROOT
from sample_reports import report, result

from opcert.reports.examples.file import read_example
from opcert.reports.formats import html, json_report, junit, markdown, terminal
from opcert.reports.formats.baseline import read_baseline
from opcert.reports.formats.json_report import read_report
from opcert.reports.merge import merge
from opcert.reports.migration import migrate_baseline, migrate_report
from opcert.reports.records import Severity
from opcert.reports.text.causes import causes
from opcert.specs import InputError

FORMATS = ROOT / "tests/formats"
#: Written by opcert 0.1, and by 0.2.
UNGRADED, GRADED = "report-1.json", "report-1-accuracy.json"


def stored(name):
    return json.loads((FORMATS / name).read_text())


def read(data, tmp_path, reader=read_report):
    (tmp_path / "edited.json").write_text(json.dumps(data))
    return reader(tmp_path / "edited.json")


def failures_of(read_back):
    return [failure for one in read_back.results for failure in one.failures]


def lost(old, new, place=""):
    """The places of the values in `old` that `new` lacks, or has otherwise."""
    if isinstance(old, dict):
        return [p for key in old for p in lost(old[key], (new or {}).get(key), key)]
    if isinstance(old, list):
        if len(new) < len(old):
            return [place]
        return [p for a, b in zip(old, new, strict=False) for p in lost(a, b, place)]
    return [] if old == new else [place]


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        (UNGRADED, set()),
        (GRADED, {"severity", "accuracy", "worst_error", "mostly_wrong_cases"}),
    ],
)
def test_only_what_version_2_renamed_or_dropped_is_changed(name, changed):
    again = json.loads(json_report.render(read_report(FORMATS / name)))
    assert set(lost(stored(name), again)) == {"format_version", *changed}


@pytest.mark.parametrize("name", [UNGRADED, GRADED])
def test_an_old_report_renders_and_survives_being_written_again(name, tmp_path):
    old = read_report(FORMATS / name)
    for form in (html, junit, markdown, terminal):
        assert all(failure.kind in form.render(old) for failure in failures_of(old))
    assert read(json.loads(json_report.render(old)), tmp_path) == old


def test_a_failure_that_was_never_graded_counts_as_gross_and_says_so():
    (in_report,) = failures_of(read_report(FORMATS / UNGRADED))
    for failure in (in_report, read_example(FORMATS / "example-1.npz").failure):
        assert (failure.severity, failure.cases) == (Severity.GROSS, {Severity.GROSS: 1})
        assert len(failure.symptoms) == 1 and "neither graded nor counted" in failure.facts[-1]


def test_ungraded_failures_with_one_message_are_not_taken_for_one_cause(tmp_path):
    data = stored(UNGRADED)
    other = copy.deepcopy(data["results"][0]) | {"id": "other", "position": 1}
    other["failures"][0]["mismatch"]["got"]["text"] = "nan"
    data["results"].append(other)
    assert len(causes(read(data, tmp_path))) == 2


def test_accuracy_is_now_small():
    for old in (read_report(FORMATS / GRADED), read_baseline(FORMATS / "baseline-1-accuracy.json")):
        assert [failure.severity for failure in failures_of(old)].count(Severity.SMALL) == 1
    assert read_example(FORMATS / "example-1-in-place.npz").failure.cases[Severity.SMALL] == 5


def test_a_baseline_keeps_a_fault_that_was_never_graded(tmp_path):
    data = stored("baseline-1.json")
    data["tests"][0]["faults"] = [{"kind": "crash"}]
    (failure,) = failures_of(read(data, tmp_path, read_baseline))
    assert (failure.kind, failure.severity) == ("crash", Severity.GROSS)


@pytest.mark.parametrize(("declined", "gave_up"), [(0, True), (3, False)])
def test_a_failed_test_with_a_reason_gave_up_unless_it_declined_cases(declined, gave_up, tmp_path):
    data = stored(UNGRADED)
    data["results"][0] |= {"reason": "why", "declined_cases": declined}
    assert read(data, tmp_path).results[0].gave_up is gave_up


@pytest.mark.parametrize(
    ("name", "migrate"), [("report-2.json", migrate_report), ("baseline-2.json", migrate_baseline)]
)
def test_version_2_is_left_as_it_is(name, migrate):
    migrate(data := stored(name))
    assert data == stored(name)


@pytest.mark.parametrize("damage", [{"cases": 3}, {"severity": []}, {"mismatch": {"accepted": []}}])
def test_a_damaged_old_failure_is_named(damage, tmp_path):
    data = stored(UNGRADED)
    data["results"][0]["failures"][0] |= damage
    with pytest.raises(InputError, match=rf"results\[0\].failures\[0\].{next(iter(damage))}"):
        read(data, tmp_path)


def test_shards_that_do_not_count_their_results_cannot_lose_one_unnoticed():
    whole = report(*(result(entry=name) for name in "abc"))

    def problems(*shares):
        shards = [
            replace(whole, run=replace(whole.run, shard=(number, 2)), results=share)
            for number, share in enumerate(shares, 1)
        ]
        return merge([("shard", shard) for shard in shards], "out")[1]

    assert problems(whole.results[::2], whole.results[1::2]) == []
    assert problems(whole.results[::2], ()) == ["at least 1 of the run's results are missing"]
