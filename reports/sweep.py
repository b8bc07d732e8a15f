"""Joining the results of the parts of a sweep, and describing a sweep in words."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from opcert.reports.ledger import joined
from opcert.reports.records import Errors, FailingRange, Number, Result, Waived
from opcert.reports.verdicts import STATUS_ORDER

#: More ranges than this are joined across their smallest gaps, which keeps memory constant.
MOST_RANGES = 32
_MOST_FAILURES = 8


def coalesced(ranges: Iterable[FailingRange]) -> tuple[FailingRange, ...]:
    ordered = sorted(ranges, key=lambda one: one.start)
    gaps = {i: ordered[i].start - ordered[i - 1].stop for i in range(1, len(ordered))}
    breaks = set(
        sorted((i for i in gaps if gaps[i] > 0), key=lambda i: -gaps[i])[: MOST_RANGES - 1]
    )
    result: list[FailingRange] = []
    for i, one in enumerate(ordered):
        if not result or (i in breaks and one.start > result[-1].stop):
            result.append(one)
        else:
            end = max(result[-1], one, key=lambda one: one.stop)
            wrong = result[-1].wrong + one.wrong
            result[-1] = replace(result[-1], stop=end.stop, last=end.last, wrong=wrong)
    return tuple(result)


def join_sweeps(a: Result, b: Result) -> Result:
    """One result from two that swept different inputs."""
    worse = max(a, b, key=lambda result: STATUS_ORDER.index(result.status))
    if not (a.sweep and b.sweep):
        return worse
    wider = max(a, b, key=lambda result: result.errors.worst_ulp if result.errors else 0)
    failures = {failure.example: failure for failure in (*a.failures, *b.failures)}
    waived: dict[tuple[str, str], int] = {}
    for one in (*a.waived, *b.waived):
        waived[one.waiver, one.kind] = waived.get((one.waiver, one.kind), 0) + one.cases
    sweep = replace(
        a.sweep,
        judged=a.sweep.judged + b.sweep.judged,
        worst_at=wider.sweep.worst_at if wider.sweep else (),
        failing=coalesced((*a.sweep.failing, *b.sweep.failing)),
    )
    counts: tuple[str, ...]
    counts = "cases", "declined_cases", "elements", "open_elements", "excused_elements", "seconds"
    counts += "waived_elements", "open_cases", "waived_cases", "empty_cases", "unexamined_cases"
    return replace(
        worse,
        **{name: getattr(a, name) + getattr(b, name) for name in counts},
        errors=_joined_errors(a.errors, b.errors),
        failures=tuple(failures.values())[:_MOST_FAILURES],
        waived=tuple(Waived(*key, cases) for key, cases in waived.items()),
        sweep=sweep,
        ledger=joined(a.ledger, b.ledger) if a.ledger and b.ledger else None,
    )


def _joined_errors(a: Errors | None, b: Errors | None) -> Errors | None:
    if not (a and b):
        return a or b
    histogram = tuple(map(sum, zip(a.histogram, b.histogram, strict=True)))
    return replace(
        max(a, b, key=lambda errors: errors.worst_ulp),
        worst_share=max(a.worst_share, b.worst_share),
        histogram=histogram,
        unmeasured=a.unmeasured + b.unmeasured,
        unmeasured_wrong=a.unmeasured_wrong + b.unmeasured_wrong,
    )


def sweep_lines(result: Result) -> list[str]:
    if not (sweep := result.sweep):
        return []
    attrs = "".join(f" {name}={value}" for name, value in sweep.attrs.items())
    name = f"{result.op} {'/'.join(result.dtypes)}{attrs}"
    wrong = sum(one.wrong for one in sweep.failing)
    lines = [f"sweep of {name}: {sweep.judged:,} of {sweep.inputs:,} inputs run, {wrong:,} wrong"]
    if result.errors and sweep.worst_at:
        lines.append(f"worst error {result.errors.worst_ulp:g} ULP, at {_text(sweep.worst_at)}")
    elif result.errors and not wrong:
        lines.append("every judged result is correctly rounded")
    for one in sweep.failing:
        ends = _text(one.first) + f" to {_text(one.last)}" * (one.stop - one.start > 1)
        lines.append(f"fails at {ends}: {one.wrong:,} of {one.stop - one.start:,} inputs")
    return lines


def _text(inputs: Sequence[Number]) -> str:
    return ", ".join(f"{number.text} ({number.bits})" for number in inputs)
