"""Bringing stored files to today's form. No other module knows what an earlier release wrote.

Each reader calls one function here, between parsing the JSON and validating it. The function
changes the parsed data in place. Two releases wrote version 1 of the formats:

    0.1  reports and examples, whose failures have no severity, symptoms or counts
    0.2  baselines too. It has those fields, and calls the severity `small` "accuracy"

Reports and examples are migrated whatever their version says, because a merge of old shards has
copied their failures into files of version 2.

Version 1 does not record which cases failed, or which special values a failure needs. Nothing can
restore those, so a result's `ledger` and a failure's `special_values` stay empty.
"""

from contextlib import suppress
from typing import Any

from opcert.reports.records import Severity, Status

JsonObject = dict[str, Any]

#: What malformed data raises here. It is left as it is, so that validation can name the mistake.
_MALFORMED = AttributeError, LookupError, TypeError, ValueError
_RENAMED_SEVERITIES = {"accuracy": Severity.SMALL.value}
_NOT_GRADED = "opcert 0.1 neither graded nor counted its cases, so it counts as gross, in one case"


def migrate_report(report: JsonObject) -> None:
    with suppress(*_MALFORMED):
        for result in report["results"]:
            result.setdefault("gave_up", _stopped_early(result))
            for failure in result.get("failures", ()):
                _migrate_failure(failure)


def migrate_example(manifest: JsonObject) -> None:
    with suppress(*_MALFORMED):
        _migrate_failure(manifest["failure"])


def migrate_baseline(baseline: JsonObject) -> None:
    if baseline["format_version"] > 1:
        return
    with suppress(*_MALFORMED):
        for test in baseline["tests"]:
            for fault in test.get("faults", ()):
                fault["severity"] = _severity(fault.get("severity"))
                fault["symptoms"] = fault.get("symptoms") or ["a known fault"]
                fault["cases"] = sum(fault.get("cases", {}).values())  # it was by severity
                fault["elements"] = fault.get("wrong_elements", 0)


def _stopped_early(result: JsonObject) -> bool:
    """The value of `gave_up`, for a result that lacks that field.

    In version 1, a failed test has a reason only if it gave up or declined cases.
    """
    has_failed = result["status"] == Status.FAILED
    return has_failed and bool(result.get("reason")) and not result.get("declined_cases")


def _migrate_failure(failure: JsonObject) -> None:
    if failure.get("severity") is None:
        failure["facts"] = [*failure.get("facts", ()), _NOT_GRADED]
    failure["severity"] = _severity(failure.get("severity"))
    # The example itself is one case that shows the failure.
    cases = failure.get("cases") or {failure["severity"]: 1}
    failure["cases"] = {_severity(name): count for name, count in cases.items()}
    failure["symptoms"] = failure.get("symptoms") or [_symptom(failure)]


def _severity(name: str | None) -> str:
    """Today's name for a stored severity. A failure that has none counts as gross."""
    if name is None:
        return Severity.GROSS.value
    return _RENAMED_SEVERITIES.get(name, name)


def _symptom(failure: JsonObject) -> str:
    """A symptom for a failure that was stored without one, such as "nan for 1.5".

    Failures with the same symptom are shown as one, so it is as specific as the record allows. The
    message of a wrong value would not do: it is nearly always "1 of 1 elements is wrong".
    """
    mismatch = failure.get("mismatch")
    if not mismatch:
        return " ".join(failure["message"].split())
    lowest_accepted, _ = mismatch["accepted"][0]
    return f"{mismatch['got']['text']} for {mismatch.get('exact') or lowest_accepted['text']}"
