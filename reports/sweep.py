"""Joining the results of the parts of a sweep, and describing a sweep in words.

A *sweep* runs an elementwise operator on all inputs of a dtype, numbered in order. Workers and
shards each take a part. The inputs that fail are kept as ranges of those numbers.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from opcert.reports.ledger import joined
from opcert.reports.records import Errors, FailingRange, Number, Result, Waived
from opcert.reports.verdicts import STATUS_ORDER

#: More ranges than this are joined across their smallest gaps, which keeps memory constant.
MOST_RANGES = 32
_MOST_FAILURES = 8
#: The fields of a result that add up over the parts of a sweep.
_SUMMED = (
    "cases",
    "declined_cases",
    "open_cases",
    "waived_cases",
    "empty_cases",
    "unexamined_cases",
    "elements",
    "open_elements",
    "excused_elements",
    "waived_elements",
    "seconds",
)


def coalesced(ranges: Iterable[FailingRange]) -> tuple[FailingRange, ...]:
    """At most `MOST_RANGES` ranges, in order and not touching, that cover all those given."""
    ordered = sorted(ranges, key=lambda failing: failing.start)
    # Neighbours are joined, except across the widest gaps.
    # By index in `ordered`: the number of inputs between that range and the one before it.
    gap_before = {i: ordered[i].start - ordered[i - 1].stop for i in range(1, len(ordered))}
    widest_first = sorted(gap_before, key=lambda i: -gap_before[i])
    kept_gaps = set(widest_first[: MOST_RANGES - 1])
    result: list[FailingRange] = []
    for i, failing in enumerate(ordered):
        if not result or (i in kept_gaps and failing.start > result[-1].stop):
            result.append(failing)
        else:
            result[-1] = _extended(result[-1], failing)
    return tuple(result)


def _extended(first: FailingRange, second: FailingRange) -> FailingRange:
    """One range that covers both. `second` does not start before `first`."""
    end = second if second.stop > first.stop else first
    return replace(first, stop=end.stop, last=end.last, wrong=first.wrong + second.wrong)


def join_sweeps(a: Result, b: Result) -> Result:
    """One result from two that swept different inputs."""
    worse = max(a, b, key=lambda result: STATUS_ORDER.index(result.status))
    if not (a.sweep and b.sweep):
        return worse
    failures = {failure.example: failure for failure in (*a.failures, *b.failures)}
    waived_cases = Counter[tuple[str, str]]()
    for waived in (*a.waived, *b.waived):
        waived_cases[waived.waiver, waived.kind] += waived.cases
    sweep = replace(
        a.sweep,
        judged=a.sweep.judged + b.sweep.judged,
        worst_at=b.sweep.worst_at if b.worst_ulp > a.worst_ulp else a.sweep.worst_at,
        failing=coalesced((*a.sweep.failing, *b.sweep.failing)),
    )
    return replace(
        worse,
        **{name: getattr(a, name) + getattr(b, name) for name in _SUMMED},
        errors=_joined_errors(a.errors, b.errors),
        failures=tuple(failures.values())[:_MOST_FAILURES],
        waived=tuple(Waived(waiver, kind, n) for (waiver, kind), n in waived_cases.items()),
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
    """A sweep's totals, worst error and failing ranges, in words. Empty for any other result."""
    if not (sweep := result.sweep):
        return []
    attrs = "".join(f" {name}={value}" for name, value in sweep.attrs.items())
    name = f"{result.op} {'/'.join(result.dtypes)}{attrs}"
    wrong = sum(failing.wrong for failing in sweep.failing)
    lines = [f"sweep of {name}: {sweep.judged:,} of {sweep.inputs:,} inputs run, {wrong:,} wrong"]
    if result.errors and sweep.worst_at:
        lines.append(f"worst error {result.errors.worst_ulp:g} ULP, at {_text(sweep.worst_at)}")
    elif result.errors and not wrong:
        lines.append("every judged result is correctly rounded")
    for failing in sweep.failing:
        length = failing.stop - failing.start
        ends = _text(failing.first)
        if length > 1:
            ends += f" to {_text(failing.last)}"
        lines.append(f"fails at {ends}: {failing.wrong:,} of {length:,} inputs")
    return lines


def _text(inputs: Sequence[Number]) -> str:
    return ", ".join(number.with_bits for number in inputs)
