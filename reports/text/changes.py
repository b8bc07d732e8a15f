"""The differences from a baseline or an earlier report, in words."""

from collections import Counter
from collections.abc import Sequence

from opcert.reports.records import Change, ChangeKind, Report, Terms
from opcert.reports.text.failure import replay_command
from opcert.reports.text.numbers import counted
from opcert.reports.verdicts import is_regression
from opcert.specs.errors import printable

HEADINGS = {
    ChangeKind.NEW_FAULT: "New faults",
    ChangeKind.WORSE_FAULT: "Worse faults",
    ChangeKind.NEWLY_FOUND: "Newly found since opcert was upgraded, and perhaps not new",
    ChangeKind.NOT_COMPARED: "Could not be compared",
    ChangeKind.LOST_COVERAGE: "Lost coverage",
    ChangeKind.GROWN_ERROR: "Grown error",
    ChangeKind.FIX: "Fixes",
    ChangeKind.GAINED_COVERAGE: "Gained coverage",
    ChangeKind.NOTE: "Other changes",
}


def by_heading(changes: Sequence[Change]) -> dict[str, list[Change]]:
    """The changes grouped under their headings, in the order of `HEADINGS`, with no empty group."""
    groups = {words: [c for c in changes if c.kind is kind] for kind, words in HEADINGS.items()}
    return {words: group for words, group in groups.items() if group}


def regressions_text(changes: Sequence[Change], terms: Terms) -> str:
    """The closing sentence of a comparison, such as "No regressions." or a count of them."""
    kinds = Counter(change.kind for change in changes if change.kind.is_regression)
    newly_found = kinds.pop(ChangeKind.NEWLY_FOUND, 0)
    not_compared = kinds.pop(ChangeKind.NOT_COMPARED, 0)
    parts = []
    if kinds:
        parts.append(counted(kinds.total(), "regression"))
    if newly_found:
        parts.append(counted(newly_found, "newly found fault"))
    if not_compared:
        parts.append(f"{counted(not_compared, 'known fault')} that could not be compared")
    if not parts:
        return "No regressions."
    text = ", and ".join(parts)
    if not any(is_regression(change, terms) for change in changes):
        return f"{text}, which --fail-on {terms.fail_on} lets go."
    return f"{text}."


def baseline_lines(report: Report) -> list[str]:
    """How a run differs from its baseline, for the terminal. Empty if it has no baseline."""
    if not report.baseline:
        return []
    return [printable(f"Against {report.baseline.file}:"), *change_lines(report.changes, report)]


def change_lines(changes: Sequence[Change], report: Report) -> list[str]:
    """The changes under their headings, with replay commands. `report` is the newer of the two."""
    commands: dict[tuple[str | None, int | None], str | None] = {
        (result.id, place): replay_command(failure, report.run.out)
        for result in report.results
        for place, failure in enumerate(result.failures)
    }
    lines = []
    for heading, group in by_heading(changes).items():
        lines.append(f"{heading} ({len(group)}):")
        for change in group:
            lines.append(f"  {printable(change.text)}")
            if command := commands.get((change.test, change.failure)):
                lines.append(f"    {command}")
        lines.append("")
    return [*lines, regressions_text(changes, report.terms)]
