"""`report.md`: a summary that fits in a pull request's comment, however large the run.

Text that opcert did not write, such as a kernel's message, goes only into code spans and fenced
blocks. There it cannot act as markup, nor on GitHub as a mention, a link or an emoji.

A *cause* is a failure together with those of the operator's other tests that look the same.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from opcert.reports.files import shell_command
from opcert.reports.records import Report, Status
from opcert.reports.text import summary
from opcert.reports.text.causes import Cause, causes
from opcert.reports.text.changes import by_heading, regressions_text
from opcert.reports.text.failure import (
    cause_line,
    failure_text,
    remarks,
    replay_command,
    severities_text,
)
from opcert.reports.text.measurements import extents, sweeps_and_comparisons
from opcert.reports.verdicts import STATUS_ORDER
from opcert.specs.errors import printable

NAME = "report.md"

# With these the file stays under the 65,536 characters that GitHub allows in a comment.
_MOST_BACKENDS = 20
_MOST_FAILURES = 5
_MOST_LINES = 18
_LONGEST_NAME = 80
_LONGEST_LINE = 240
_LONGEST_COMMAND = 2000


def render(report: Report) -> str:
    terms = report.terms
    alarm = summary.alarm(report)
    facts = f"level {terms.level}, seed {terms.seed}, opcert {terms.opcert_version}"
    source = _code(terms.reference) if terms.reference else f"{len(terms.specs):,} spec file(s)"
    blocks = [
        "## opcert conformance report",
        f"**{alarm}**" if alarm else "",
        _verdicts(report),
        f"{sum(result.cases for result in report.results):,} cases from {source}; {_code(facts)}.",
        *_baseline(report),
        *_failures(report),
    ]
    sections = {
        "Sizes that ran": extents(report),
        "Sweeps and comparisons": sweeps_and_comparisons(report),
        "Not tested, waived or declared": summary.caveats(report),
    }
    for heading, lines in sections.items():
        if lines:
            blocks += [f"### {heading}", _fenced(_brief(lines))]
    if report.run.command:
        blocks += ["To repeat the run:", _fenced([_command(shell_command(report.run.command))])]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _verdicts(report: Report) -> str:
    """A table with a row for each backend: its verdict, and its number of tests in each status."""
    counts = Counter((result.backend, result.status) for result in report.results)
    present = {result.status for result in report.results}
    statuses = [status for status in STATUS_ORDER if status in present]
    rows = [["Backend", "Verdict", "Judged by", *(s.replace("_", " ") for s in statuses)]]
    rows.append(["---"] * 3 + ["---:"] * len(statuses))  # the counts are aligned to the right
    for name, verdict in list(report.verdicts.items())[:_MOST_BACKENDS]:
        rule = summary.rule_text(report, name)
        words = _code(name), f"**{verdict.replace('_', ' ')}**", _code(rule)
        rows.append([*words, *(f"{counts[name, status]:,}" for status in statuses)])
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    if rest := list(report.verdicts.values())[_MOST_BACKENDS:]:
        tally = ", ".join(f"{n} {verdict}" for verdict, n in Counter(rest).items())
        lines.append(f"\nOther backends: {tally}.")
    return "\n".join(lines) if report.verdicts else ""


def _baseline(report: Report) -> list[str]:
    if not report.baseline:
        return []
    changes = report.changes
    lines = [f"{words}: {c.text}" for words, group in by_heading(changes).items() for c in group]
    heading = (
        f"### Against {_code(report.baseline.file)}: {regressions_text(changes, report.terms)}"
    )
    return [heading, _fenced(_brief(lines))] if lines else [heading]


def _failures(report: Report) -> list[str]:
    """The blocks on failures: a line for each cause, and then the first few in full.

    With a baseline, only regressions are shown in full.
    """
    if not (found := causes(report)):
        return []
    failed = sum(result.status is Status.FAILED for result in report.results)
    blocks = [f"### Failed tests: {failed:,}, with {severities_text(found)}"]
    blocks.append(_fenced(_brief([cause_line(cause) for cause in found])))
    in_full = causes(report, regressions_only=True)
    blocks += [_failure(cause, report.run.out) for cause in in_full[:_MOST_FAILURES]]
    if len(in_full) > _MOST_FAILURES:
        blocks.append(f"{len(in_full) - _MOST_FAILURES:,} more failures are in `report.html`.")
    return blocks


def _failure(cause: Cause, folder: str) -> str:
    rows = [("test", remark) for remark in remarks(cause.result)]
    text = failure_text(replace(cause.failure, log=""), rows)
    lines = _brief([summary.title(cause.result), *text.splitlines()])
    command = replay_command(cause.failure, folder)
    return _fenced([*lines, _command(command)] if command else lines)


def _brief(lines: Sequence[str]) -> list[str]:
    """The first `_MOST_LINES` lines, each cut to `_LONGEST_LINE` characters."""
    shown = [summary.clipped(printable(line), _LONGEST_LINE) for line in lines[:_MOST_LINES]]
    if len(lines) > _MOST_LINES:
        shown.append(f"... and {len(lines) - _MOST_LINES:,} more lines")
    return shown


def _command(command: str) -> str:
    """A command is shown whole or not at all, since part of a command would do something else."""
    return command if len(command) <= _LONGEST_COMMAND else "# the command is in report.html"


def _delimiter(text: str, least: int) -> str:
    """More backticks than the text has in a row, so that the text cannot close them."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    """The text as an inline code span."""
    text = summary.clipped(printable(text), _LONGEST_NAME)
    ticks = _delimiter(text, 1)
    padding = " " if "`" in text or not text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def _fenced(lines: Sequence[str]) -> str:
    text = "\n".join(lines)
    fence = _delimiter(text, 3)
    return f"{fence}text\n{text}\n{fence}"
