"""The first screen of the page: for each backend, its verdict and its matrix."""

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
_WITHOUT_SPECS = {
    Verdict.CONFORMANT: "Every case that ran passed.",
    Verdict.CONFORMANT_WITH_WAIVERS: "Every case that ran passed, except for waived faults.",
}
#: A matrix with more rows than this does not fit on a screen, so its worst rows go first.
_SCREENFUL = 20


class Cell(NamedTuple):
    #: The worst among its tests.
    mark: str
    #: How many tests have that mark, and how many there are, with those that were left out.
    marked: int
    tests: int


@dataclass(frozen=True)
class Panel:
    backend: BackendRecord
    verdict: Verdict
    meaning: str
    devices: list[str]
    limits: list[str]
    #: Tests by mark.
    counts: dict[str, int]
    cases: int
    elements: int
    dtypes: list[str]
    #: None where the specs have no entry.
    rows: dict[str, list[Cell | None]]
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
    matrix, cells = summary.matrix(report, backend.name), defaultdict[str, dict[str, Cell]](dict)
    for (op, dtype), count in left_out.items():
        cells[op][dtype] = Cell(LEFT_OUT, count, count)
    for op, row in matrix.items():
        for dtype, tests in row.items():
            cells[op][dtype] = _cell(tests, left_out.get((op, dtype), 0))
    untested = sorted(op for op in cells if not summary.has_run(matrix.get(op, {})))
    for op in untested:
        del cells[op]
    dtypes = sorted({dtype for row in cells.values() for dtype in row}, key=summary.dtype_order)
    ops, long = sorted(cells), len(cells) > _SCREENFUL
    if long:
        ops.sort(key=lambda op: min(rank(cell.mark) for cell in cells[op].values()))
    own = [result for result in report.results if result.backend == backend.name]
    counts = Counter(map(mark_of, own))
    counts[LEFT_OUT] = sum(left_out.values())
    verdict = report.verdicts[backend.name]
    meaning = (_MEANINGS | _WITHOUT_SPECS if report.terms.reference else _MEANINGS)[verdict]
    if report.terms.reference and (failures := [one for result in own for one in result.failures]):
        meaning = f"In the cases that ran: {outlook(failures)}."
    return Panel(
        backend,
        verdict,
        meaning,
        list(dict.fromkeys(result.device for result in own if result.device)),
        limits_of_backend(report, backend),
        {mark: counts[mark] for mark in MARKS if counts[mark]},
        sum(result.cases for result in own),
        sum(result.elements - result.open_elements - result.waived_elements for result in own),
        dtypes,
        {op: [cells[op].get(dtype) for dtype in dtypes] for op in ops},
        long,
        untested,
    )


def _cell(results: Sequence[Result], left_out: int) -> Cell:
    marks = list(map(mark_of, results))
    worst = min(marks, key=rank)
    return Cell(worst, marks.count(worst), len(marks) + left_out)
