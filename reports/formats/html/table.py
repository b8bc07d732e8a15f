"""The data for the page's table of results, as the scripts in templates/ read it.

Most of a large report is repetition. So a *pool* holds each value once, and each result is a row of
positions in that pool:

    fields  ["op", "status"]
    pool    ["Exp", "passed", "Log"]
    rows    [[0, 1], [2, 1]]

A result's *curve* is its worst error for each range of inputs, which the page plots.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from math import isfinite, log1p
from typing import Any

from opcert.reports.formats.html.cards import anchor_of
from opcert.reports.formats.html.limits import limits_of_result
from opcert.reports.formats.html.marks import MARKS, mark_of
from opcert.reports.records import HISTOGRAM_EDGES, Against, CurvePoint, Report, Result
from opcert.reports.text.failure import short_headline, worst_text
from opcert.reports.text.summary import dtypes_text, short_dtype, sorted_dtypes
from opcert.specs.dtypes import DTYPES
from opcert.specs.errors import printable

#: A curve's heights are integers from 0 to this. Each is stored as one character, from "?" for 0 to
#: "~" for 63. The plot has about two pixels for each step.
_STEPS = 63
#: The top of a plot is this factor above its highest point.
_HEADROOM = 1.25
#: An error is cut off at this multiple of the largest allowed error, and the top at `_MOST_ULP`.
_MOST_TIMES_ALLOWED = 100
_MOST_ULP = 1e30


def table_data(report: Report, anchors: Sequence[str]) -> dict[str, Any]:
    """The data for the page's scripts.

    `anchors` are the ids of the failures' cards (cards.py), in the order in which the page has
    them.
    """
    pool: dict[Hashable, int] = {}
    waivers = {waiver.id: waiver.reason for waiver in report.terms.waivers}
    numbers = {anchor: number for number, anchor in enumerate(anchors)}
    # The curves of one entry are drawn together, so they have one scale.
    points = defaultdict[Hashable, list[CurvePoint]](list)
    for result in report.results:
        if result.errors:
            points[_entry(result)] += result.errors.curve
    fields = [
        _fields(result, waivers, _top(points[_entry(result)])) | _cards(result, numbers)
        for result in report.results
    ]

    def position_in_pool(value: Hashable) -> int:
        return pool.setdefault(value, len(pool))

    rows = [[position_in_pool(value) for value in row.values()] for row in fields]
    return {
        "fields": list(fields[0]) if fields else [],
        "rows": rows,
        "pool": list(map(_as_text, pool)),
        "dtypes": _as_text(tuple(sorted_dtypes(report.results))),
        "spellings": {word: dtype for dtype in DTYPES for word in _spellings(dtype)},
        "marks": {key: mark._asdict() for key, mark in MARKS.items()},
        "edges": HISTOGRAM_EDGES,
        "steps": _STEPS,
    }


def _spellings(dtype: str) -> list[str]:
    """The words by which a search finds a dtype, such as "float16", "f16" and "fp16"."""
    short = short_dtype(dtype)
    if short.startswith("f"):
        return [dtype, short, f"fp{short[1:]}", f"float{short[1:]}"]
    return [dtype, short]


def _as_text(value: object) -> object:
    """A value as JSON can hold it, with no NaN, infinity or unprintable character."""
    if isinstance(value, tuple):
        return list(map(_as_text, value))
    if isinstance(value, float) and not isfinite(value):
        return None
    return printable(value, keep="\n\t") if isinstance(value, str) else value


def _entry(result: Result) -> Hashable:
    """A key that is equal for the results of one entry on different backends."""
    return result.op, result.dtypes, result.entry, result.chip


def _cards(result: Result, numbers: dict[str, int]) -> dict[str, Hashable]:
    """The fields of a row that link to its failures: each card's id, and its number in the page."""
    anchors = tuple(anchor_of(result, i) for i in range(len(result.failures)))
    return {"anchors": anchors, "cards": tuple(numbers[anchor] for anchor in anchors)}


def _fields(result: Result, waivers: dict[str, str], top: float) -> dict[str, Hashable]:
    """One result's row, by the field names that the scripts use.

    `waivers` has each waiver's reason by id, and `top` is the top of the result's plot.
    """
    errors = result.errors
    curve = errors.curve if errors else ()
    # The worst error is not shown if a failure's card has it, or if it would mislead because some
    # wrong element's error cannot be given in ULP, as for a NaN.
    sized = errors if errors and not (result.failures or errors.unmeasured_wrong) else None
    return {
        "backend": result.backend,
        "op": result.op,
        "dtype": result.dtype,
        "dtypes": dtypes_text(result),
        "allDtypes": result.dtypes,
        "entry": result.entry,
        "spec": result.spec,
        "chip": result.chip,
        "device": result.device,
        "status": result.status,
        "mark": mark_of(result),
        "limits": tuple(limits_of_result(result)),
        "override": result.override,
        "cases": result.cases,
        "drawn": result.drawn_cases,
        "stored": result.stored_cases,
        "elements": result.elements,
        "open": result.open_elements,
        "waivedElements": result.waived_elements,
        "excused": result.excused_elements,
        "sensitivity": result.sensitivity,
        "digest": result.case_digest,
        "seconds": round(result.seconds, 2),
        "covered": tuple(result.covered.items()),
        "waived": tuple((w.waiver, w.kind, w.cases, waivers.get(w.waiver)) for w in result.waived),
        "against": result.against and _against(result.against),
        "headlines": tuple(map(short_headline, result.failures)),
        "wrongElements": sum(failure.wrong_elements for failure in result.failures),
        "ulp": sized and sized.worst_ulp,
        "worstAt": sized and sized.worst_at and worst_text(sized.worst_at),
        "share": sized and sized.worst_share,
        "unmeasured": errors and errors.unmeasured,
        "histogram": errors and errors.histogram,
        "inputs": tuple((point.low, point.high) for point in curve),
        "top": top,
        "worst": _heights([point.worst for point in curve], top),
        "allowed": _heights([point.allowed for point in curve], top),
        "wrong": "".join("x" if point.wrong else "." for point in curve),
    }


def _top(curve: Sequence[CurvePoint]) -> float:
    """The top of the plot, in ULP. A huge error is cut off, so that the allowed band shows."""
    allowed = max([1.0, *(point.allowed for point in curve)])
    worst = max([allowed, *(point.worst for point in curve)])
    top = min(_HEADROOM * min(worst, _MOST_TIMES_ALLOWED * allowed), _MOST_ULP)
    return float(f"{top:.2g}")


def _heights(ulps: Sequence[float], top: float) -> str:
    """One character for each point of a curve, on a logarithmic scale."""
    scale = _STEPS / log1p(top)
    steps = (round(scale * log1p(max(ulp, 0))) if ulp < top else _STEPS for ulp in ulps)
    return bytes(ord("?") + step for step in steps).decode()


def _against(against: Against) -> str:
    """The comparison with another backend (--against), in words."""
    counts = {
        "identical": against.identical,
        "different with both accepted": against.both_right,
        "only this backend accepted": against.only_this_right,
        f"only {against.backend} accepted": against.only_other_right,
        "neither accepted": against.neither_right,
    }
    parts = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    first = f"; the first: {against.first_difference}" if against.first_difference else ""
    return f"{against.backend}, in {against.compared:,} cases: {parts}{first}"
