"""The summary at the end of a run: operator by dtype, for each backend.

Such a table is a *matrix*. A *cause* is a failure together with those of the operator's other tests
that look the same.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from opcert.reports.formats.folder import page_line
from opcert.reports.records import Report, Result, Status
from opcert.reports.text import summary
from opcert.reports.text.causes import causes
from opcert.reports.text.changes import baseline_lines
from opcert.reports.text.failure import cause_line, cause_text, severities_text
from opcert.reports.text.measurements import sweeps_and_comparisons
from opcert.specs.errors import printable

#: For each status, its word in a matrix, and its style in Rich.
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
#: So wide that no line is wrapped.
_WIDTH = 400


class _MatrixCell(NamedTuple):
    #: The worst among the entries that have a reference.
    status: Status
    #: Whether there are also entries that have none.
    lacks_some_references: bool


#: By operator, then by dtype.
_Rows = dict[str, dict[str, _MatrixCell]]


def render(
    report: Report, colour: bool = False, failures: bool = True, write_error: str | None = None
) -> str:
    """The whole summary. `write_error` says why the report's files could not be written.

    With `failures`, it starts with each cause in full. With a baseline, only regressions are in
    full.
    """
    blocks = []
    if failures:
        blocks += [cause_text(c, report.run.out) for c in causes(report, regressions_only=True)]
    blocks.append(_fault_list(report))
    matrices = {backend.name: _rows(report, backend.name) for backend in report.backends}
    for backend, rows in matrices.items():
        blocks.append(_matrix(f"{backend}: {summary.verdict_text(report, backend)}", rows, colour))
    blocks.append(_legend(matrices.values()))
    notes = sweeps_and_comparisons(report) + summary.caveats(report)
    blocks.append("\n".join(printable(f"- {note}", keep="\n") for note in notes))
    blocks.append("\n".join(baseline_lines(report)))
    ending = [page_line(report, write_error), summary.declined_text(report)]
    blocks.append("\n".join(printable(line) for line in ending if line))
    return "\n\n".join(filter(None, blocks))


def _fault_list(report: Report) -> str:
    """A line for each cause, the gross ones first."""
    found = causes(report)
    if not found:
        return ""
    lines = [f"{severities_text(found)}:"]
    lines += [f"  {cause_line(cause)}" for cause in found[:_MOST_LISTED]]
    if len(found) > _MOST_LISTED:
        lines.append(f"  and {len(found) - _MOST_LISTED:,} more")
    return "\n".join(map(printable, lines))


def _rows(report: Report, backend: str) -> _Rows:
    return {
        op: {dtype: _cell(results) for dtype, results in cells.items()}
        for op, cells in summary.matrix(report, backend).items()
        if summary.has_run(cells)
    }


def _cell(results: Sequence[Result]) -> _MatrixCell:
    judged = [result for result in results if result.status is not Status.NO_REFERENCE]
    return _MatrixCell(summary.worst(judged or results), 0 < len(judged) < len(results))


def _matrix(heading: str, rows: _Rows, colour: bool) -> str:
    """One backend's heading and table as text, with colour codes if `colour` is set."""
    console = Console(
        force_terminal=colour, color_system="standard" if colour else None, width=_WIDTH
    )
    with console.capture() as capture:
        console.print(Text(printable(heading), "bold"))
        if rows:
            console.print(_table(rows))
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def _legend(matrices: Iterable[_Rows]) -> str:
    cells = {cell for rows in matrices for row in rows.values() for cell in row.values()}
    statuses = {cell.status for cell in cells} - {Status.PASSED}
    legend = [f"{_CELLS[status][0]} = {status}" for status in Status if status in statuses]
    if any(cell.lacks_some_references for cell in cells):
        legend.append("* = some of its entries have no reference")
    return ", ".join(legend)


def _mark(cell: _MatrixCell | None) -> Text:
    if cell is None:
        return Text(".")
    word, style = _CELLS[cell.status]
    return Text(f"{word}*" if cell.lacks_some_references else word, style)


def _table(rows: _Rows) -> Text:
    dtypes = sorted({dtype for cells in rows.values() for dtype in cells}, key=summary.dtype_order)
    lines = [[Text(printable(heading)) for heading in ["", *map(summary.short_dtype, dtypes)]]]
    for op, cells in rows.items():
        lines.append([Text(printable(op)), *(_mark(cells.get(dtype)) for dtype in dtypes)])
    # Rich's own Table is slow to lay out the matrix of a vendor's whole tree.
    widths = [max(cell.cell_len for cell in column) for column in zip(*lines, strict=True)]
    table = Text()
    for line in lines:
        for cell, width in zip(line, widths, strict=True):
            table.append(" ").append_text(cell).append(" " * (width - cell.cell_len))
        table.append("\n")
    table.rstrip()
    return table
