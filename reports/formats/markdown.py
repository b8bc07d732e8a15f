"""`report.md`: a summary that fits in a pull request's comment, however large the run.

Text from outside goes only into code spans and fenced blocks. There it is no markup, and on GitHub
no mention, link or emoji either.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from opcert.reports.files import shell_command
from opcert.reports.records import Failure, Report, Result, Status
from opcert.reports.text import summary
from opcert.reports.text.failure import failure_text, replay_command
from opcert.reports.verdicts import SEVERITY
from opcert.specs.errors import printable

NAME = "report.md"

# With these the file stays under the 65,536 characters that GitHub allows in a comment.
_BACKENDS, _FAILURES, _OPERATORS, _LINES = 20, 5, 20, 15
_LONGEST_NAME, _LONGEST_LINE, _LONGEST_COMMAND = 80, 240, 2000


def render(report: Report) -> str:
    terms, alarm = report.terms, summary.alarm(report)
    facts = f"level {terms.level}, seed {terms.seed}, opcert {terms.opcert_version}"
    blocks = [
        "## opcert conformance report",
        f"**{alarm}**" if alarm else "",
        _verdicts(report),
        f"{sum(result.cases for result in report.results):,} cases from {len(terms.specs):,} spec "
        f"file(s); {_code(facts)}.",
        *_failures(report),
    ]
    if measured := summary.measurements(report):
        blocks += ["### Sweeps and comparisons", _fenced(_brief(measured))]
    if notes := summary.caveats(report):
        blocks += ["### Not tested, waived or declared", _fenced(_brief(notes))]
    blocks += ["To repeat the run:", _fenced([_command(shell_command(report.run.command))])]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _verdicts(report: Report) -> str:
    counts = Counter((result.backend, result.status) for result in report.results)
    statuses = [status for status in SEVERITY if any(s is status for _, s in counts)]
    rows = [["Backend", "Verdict", "Judged by", *(s.replace("_", " ") for s in statuses)]]
    rows.append(["---"] * 3 + ["---:"] * len(statuses))
    for name, verdict in list(report.verdicts.items())[:_BACKENDS]:
        words = _code(name), f"**{verdict.replace('_', ' ')}**", _code(summary.profile_text(report))
        rows.append([*words, *(f"{counts[name, status]:,}" for status in statuses)])
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    if rest := list(report.verdicts.values())[_BACKENDS:]:
        tally = ", ".join(f"{n} {verdict}" for verdict, n in Counter(rest).items())
        lines.append(f"\nOther backends: {tally}.")
    return "\n".join(lines) if report.verdicts else ""


def _failures(report: Report) -> list[str]:
    failed = [result for result in report.results if result.status is Status.FAILED]
    if not failed:
        return []
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in failed:
        groups.setdefault((result.backend, result.op), []).append(result)
    lines = []
    for (backend, op), results in list(groups.items())[:_OPERATORS]:
        dtypes = ", ".join(dict.fromkeys(result.dtype for result in results))
        kinds = ", ".join(dict.fromkeys(f.kind for result in results for f in result.failures))
        lines.append(f"- {_code(op)} on {_code(backend)}, {_code(dtypes)}: {kinds}")
    if len(groups) > _OPERATORS:
        lines.append(f"- and {len(groups) - _OPERATORS:,} more operators")
    # One of each operator first, since an operator's dtypes tend to fail alike.
    varied = [
        *(group[0] for group in groups.values()),
        *(r for g in groups.values() for r in g[1:]),
    ]
    failures = [(result, failure) for result in varied for failure in result.failures]
    blocks = [f"### Failed tests: {len(failed):,}", "\n".join(lines)]
    blocks += [_failure(*pair, report.run.out) for pair in failures[:_FAILURES]]
    if len(failures) > _FAILURES:
        blocks.append(f"{len(failures) - _FAILURES:,} more failures are in `report.html`.")
    return blocks


def _failure(result: Result, failure: Failure, folder: str) -> str:
    lines = _brief([summary.title(result), *failure_text(replace(failure, log="")).splitlines()])
    command = replay_command(failure, folder)
    return _fenced([*lines, _command(command)] if command else lines)


def _brief(lines: Sequence[str]) -> list[str]:
    shown = [summary.clipped(printable(line), _LONGEST_LINE) for line in lines[:_LINES]]
    return shown + [f"... and {len(lines) - _LINES:,} more lines"] * (len(lines) > _LINES)


def _command(command: str) -> str:
    """Whole or not at all, since part of a command would do something else."""
    return command if len(command) <= _LONGEST_COMMAND else "# the command is in report.html"


def _delimiter(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = summary.clipped(printable(text), _LONGEST_NAME)
    ticks, padding = _delimiter(text, 1), " " * ("`" in text or not text)
    return f"{ticks}{padding}{text}{padding}{ticks}"


def _fenced(lines: Sequence[str]) -> str:
    text = "\n".join(lines)
    fence = _delimiter(text, 3)
    return f"{fence}text\n{text}\n{fence}"
