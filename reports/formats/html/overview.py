"""The first screen of the page: for each backend, its verdict and its matrix.

The *matrix* has a row for each operator and a column for each dtype. Each cell shows the *mark* of
its worst test, which is one of the signs in marks.py.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from opcert.reports.formats.html.limits import limits_of_backend
from opcert.reports.formats.html.marks import LEFT_OUT, MARKS, mark_of, rank
from opcert.reports.records import BackendRecord, Report, Result, Verdict
from opcert.reports.text import summary
from opcert.reports.text.outlook import outlook

PROFILES = {
    "standard": "each element within bounds derived for float32 arithmetic",
    "relaxed": "each element within bounds derived for arithmetic in the tensors' own dtype",
    "torch": "the tolerances of PyTorch's assert_close",
    "cann": "CANN's mixed tolerance",
    "cann-mere": "CANN's limits on the mean and the largest relative error",
}
LEVELS = {
    "smoke": "a quick sample of the cases",
    "standard": "the cases that a certificate requires",
    "thorough": "many more cases than a certificate requires",
}

_MEANINGS = {
    Verdict.CONFORMANT: "Every entry of the specs passed.",
    Verdict.CONFORMANT_WITH_WAIVERS: "Every entry of the specs passed, except for waived faults.",
    Verdict.INCOMPLETE: "No failure was found, but this run does not certify the backend.",
    Verdict.NONCONFORMANT: "At least one entry has a fault that no waiver covers.",
}
#: These replace the sentences above in a check against a PyTorch function, which has no specs.
_WITHOUT_SPECS = {
    Verdict.CONFORMANT: "Every case that ran passed.",
    Verdict.CONFORMANT_WITH_WAIVERS: "Every case that ran passed, except for waived faults.",
}
#: A matrix with more rows than this does not fit on a screen, so its worst rows go first.
_SCREENFUL = 20


class Cell(NamedTuple):
    """One operator in one dtype. It may have several tests, one for each entry."""

    #: The worst mark among its tests, as a key of `MARKS`.
    mark: str
    #: How many of its tests have that mark.
    marked: int
    #: How many tests it has, including those that a filter excluded.
    tests: int


@dataclass(frozen=True)
class Panel:
    """What the first screen shows of one backend."""

    backend: BackendRecord
    verdict: Verdict
    meaning: str
    devices: list[str]
    #: A line for each thing that was not tested.
    limits: list[str]
    #: Tests by mark.
    counts: dict[str, int]
    cases: int
    #: The output elements that were judged: neither open nor waived.
    elements: int
    dtypes: list[str]
    #: For each operator, a cell for each of `dtypes`. None where the specs have no entry.
    rows: dict[str, list[Cell | None]]
    #: Whether the rows are sorted by their worst mark, rather than by name.
    worst_first: bool
    #: The operators that have no row, because none of their tests ran.
    untested: list[str]


def overview(report: Report) -> list[Panel]:
    return [_panel(report, backend) for backend in report.backends]


def _panel(report: Report, backend: BackendRecord) -> Panel:
    # The selection counts what it left out over all backends together.
    left_out = {
        (op, dtype): ceil(count / len(report.backends))
        for op, row in report.terms.selection.left_out.items()
        for dtype, count in row.items()
    }
    matrix = summary.matrix(report, backend.name)
    cells = _cells(matrix, left_out)
    tested = {op: cells[op] for op in sorted(cells) if summary.has_run(matrix.get(op, {}))}
    dtypes = sorted({dtype for row in tested.values() for dtype in row}, key=summary.dtype_order)
    ops = list(tested)
    worst_first = len(ops) > _SCREENFUL
    if worst_first:
        ops.sort(key=lambda op: min(rank(cell.mark) for cell in tested[op].values()))
    results = report.results_of(backend.name)
    counts = Counter(map(mark_of, results))
    counts[LEFT_OUT] = sum(left_out.values())
    return Panel(
        backend=backend,
        verdict=report.verdicts[backend.name],
        meaning=_meaning(report, backend.name),
        devices=list(dict.fromkeys(result.device for result in results if result.device)),
        limits=limits_of_backend(report, backend),
        counts={mark: counts[mark] for mark in MARKS if counts[mark]},
        cases=sum(result.cases for result in results),
        elements=sum(r.elements - r.open_elements - r.waived_elements for r in results),
        dtypes=dtypes,
        rows={op: [tested[op].get(dtype) for dtype in dtypes] for op in ops},
        worst_first=worst_first,
        untested=sorted(cells.keys() - tested.keys()),
    )


def _meaning(report: Report, backend: str) -> str:
    """What a backend's verdict means, in a sentence."""
    verdict = report.verdicts[backend]
    if not report.terms.reference:
        return _MEANINGS[verdict]
    if failures := [f for result in report.results_of(backend) for f in result.failures]:
        return f"In the cases that ran: {outlook(failures)}."
    return _WITHOUT_SPECS.get(verdict, _MEANINGS[verdict])


def _cells(
    matrix: summary.Matrix, left_out: dict[tuple[str, str], int]
) -> dict[str, dict[str, Cell]]:
    """The cells by operator and dtype. `left_out` counts the tests that a filter excluded."""
    cells = defaultdict[str, dict[str, Cell]](dict)
    for (op, dtype), count in left_out.items():
        cells[op][dtype] = Cell(LEFT_OUT, count, count)
    for op, row in matrix.items():
        for dtype, results in row.items():
            cells[op][dtype] = _cell(results, left_out.get((op, dtype), 0))
    return cells


def _cell(results: Sequence[Result], left_out: int) -> Cell:
    marks = list(map(mark_of, results))
    worst = min(marks, key=rank)
    return Cell(worst, marks.count(worst), len(marks) + left_out)
