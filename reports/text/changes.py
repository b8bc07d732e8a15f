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
    groups = {words: [c for c in changes if c.kind is kind] for kind, words in HEADINGS.items()}
    return {words: group for words, group in groups.items() if group}


def regressions_text(changes: Sequence[Change], terms: Terms) -> str:
    kinds = Counter(change.kind for change in changes if change.kind.is_regression)
    found, unknown = kinds.pop(ChangeKind.NEWLY_FOUND, 0), kinds.pop(ChangeKind.NOT_COMPARED, 0)
    parts = [counted(kinds.total(), "regression")] if kinds else []
    if found:
        parts.append(counted(found, "newly found fault"))
    if unknown:
        parts.append(f"{counted(unknown, 'known fault')} that could not be compared")
    told = ", and ".join(parts) or "No regressions"
    if parts and not any(is_regression(change, terms) for change in changes):
        return f"{told}, which --fail-on {terms.fail_on} lets go."
    return f"{told}."


def change_lines(changes: Sequence[Change], report: Report) -> list[str]:
    """`report` is the newer of the two."""
    failures, lines = {result.id: result.failures for result in report.results}, []
    for heading, group in by_heading(changes).items():
        lines.append(f"{heading} ({len(group)}):")
        for change in group:
            lines.append(f"  {printable(change.text)}")
            own = failures.get(change.test or "", ())
            for failure in own[change.failure :][:1] if change.failure is not None else ():
                command = replay_command(failure, report.run.out)
                lines += [f"    {command}"] if command else []
        lines.append("")
    return [*lines, regressions_text(changes, report.terms)]
