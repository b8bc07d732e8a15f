"""The summary at the end of a run: operator by dtype, for each backend."""

from collections.abc import Sequence
from pathlib import PurePath

from rich.console import Console
from rich.table import Table
from rich.text import Text

from opcert.reports.formats import html
from opcert.reports.records import Report, Result, Status
from opcert.reports.text import summary
from opcert.reports.text.causes import causes
from opcert.reports.text.changes import change_lines
from opcert.reports.text.failure import cause_line, cause_text, severities_text
from opcert.specs.errors import printable

_CELLS = {
    Status.PASSED: ("ok", "green"),
    Status.WAIVED: ("waiv", "yellow"),
    Status.PARTIAL: ("part", "yellow"),
    Status.FAILED: ("FAIL", "bold red"),
    Status.UNSUPPORTED: ("uns", "magenta"),
    Status.NO_REFERENCE: ("nref", "magenta"),
    Status.NOT_RUN: ("nrun", "magenta"),
}
_MOST_LISTED = 40
#: The worst status of the entries that have a reference, and whether there are others too.
_Cell = tuple[Status, bool]


def render(
    report: Report, colour: bool = False, failures: bool = True, write_error: str | None = None
) -> str:
    """With a baseline, only the failures that it does not expect are told in full."""
    # Wide, so that no line is wrapped: a replay command must survive being pasted.
    console = Console(force_terminal=colour, color_system="standard" if colour else None, width=400)
    told = causes(report, regressions_only=True) if failures else []
    blocks = [*(cause_text(cause, report.run.out) for cause in told), _fault_list(report)]
    shown: set[_Cell] = set()
    for backend in report.backends:
        rows = {
            op: {dtype: _cell(results) for dtype, results in cells.items()}
            for op, cells in summary.matrix(report, backend.name).items()
            if summary.has_run(cells)
        }
        shown |= {cell for cells in rows.values() for cell in cells.values()}
        with console.capture() as capture:
            verdict = summary.verdict_text(report, backend.name)
            console.print(Text(printable(f"{backend.name}: {verdict}"), "bold"))
            if rows:
                console.print(_table(rows))
        blocks.append("\n".join(line.rstrip() for line in capture.get().splitlines()))
    statuses = {status for status, _ in shown} - {Status.PASSED}
    legend = [f"{_CELLS[status][0]} = {status}" for status in Status if status in statuses]
    legend += ["* = some of its entries have no reference"] * any(some for _, some in shown)
    blocks.append(", ".join(legend))
    notes = summary.measurements(report) + summary.caveats(report)
    blocks.append("\n".join(f"- {printable(note, keep=chr(10))}" for note in notes))
    if report.baseline:
        lines = change_lines(report.baseline.changes, report)
        blocks.append("\n".join([printable(f"Against {report.baseline.file}:"), *lines]))
    page = f"Report: {PurePath(report.run.out, html.NAME)}"
    ending = [f"ERROR: {write_error}" if write_error else page, summary.declined_text(report)]
    blocks.append("\n".join(map(printable, filter(None, ending))))
    return "\n\n".join(filter(None, blocks))


def _fault_list(report: Report) -> str:
    """A line for each cause, the gross ones first."""
    found = causes(report)
    lines = [f"  {cause_line(cause)}" for cause in found[:_MOST_LISTED]]
    lines += [f"  and {len(found) - len(lines):,} more"] * (len(found) > len(lines))
    return "\n".join(map(printable, [f"{severities_text(found)}:", *lines])) if found else ""


def _cell(results: Sequence[Result]) -> _Cell:
    judged = [result for result in results if result.status is not Status.NO_REFERENCE]
    return summary.worst(judged or results), 0 < len(judged) < len(results)


def _mark(cell: _Cell | None) -> Text:
    if cell is None:
        return Text(".")
    word, style = _CELLS[cell[0]]
    return Text(word + "*" * cell[1], style)


def _table(rows: dict[str, dict[str, _Cell]]) -> Table:
    dtypes = sorted({dtype for cells in rows.values() for dtype in cells}, key=summary.dtype_order)
    table = Table(box=None, padding=(0, 0, 0, 1), header_style="")
    for heading in ["", *map(summary.short_dtype, dtypes)]:
        table.add_column(Text(printable(heading)))
    for op, cells in rows.items():
        table.add_row(Text(printable(op)), *(_mark(cells.get(dtype)) for dtype in dtypes))
    return table
