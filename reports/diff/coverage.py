"""Whether a run tests less, or by a looser rule, than an earlier one did."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

from opcert.reports.diff.pairing import Pair, backend_names
from opcert.reports.ledger import read_cases
from opcert.reports.records import (
    CLOSING,
    WIDENING,
    Change,
    ChangeKind,
    Report,
    Result,
    Status,
)
from opcert.reports.text import summary
from opcert.reports.text.numbers import counted
from opcert.reports.verdicts import is_hurried, is_unwaived_gap

GONE = "not in the report"

_LEVELS = "smoke", "standard", "thorough"
_TESTED = Status.PASSED, Status.WAIVED, Status.PARTIAL, Status.FAILED


def run_changes(old: Report, new: Report) -> Iterator[Change]:
    was, now = old.terms, new.terms
    if alarm := summary.alarm(new):
        yield Change(ChangeKind.LOST_COVERAGE, f"the new report: {alarm}")
    if was.level != now.level:
        known = was.level in _LEVELS and now.level in _LEVELS
        rose = known and _LEVELS.index(now.level) > _LEVELS.index(was.level)
        kind = ChangeKind.GAINED_COVERAGE if rose else ChangeKind.LOST_COVERAGE
        yield Change(kind, f"the level was {was.level}, and is {now.level}")
    if was.profile != now.profile:
        kind = ChangeKind.NOTE if now.profile == "standard" else ChangeKind.LOST_COVERAGE
        yield Change(kind, f"the profile was {was.profile}, and is {now.profile}")
    for name in ("seed", "max_elements", "opcert_version"):
        if (a := getattr(was, name)) != (b := getattr(now, name)):
            yield Change(ChangeKind.NOTE, f"{name} was {a}, and is {b}")
    broken = Counter(map(_spec_file, was.broken_specs))
    further = Counter(map(_spec_file, now.broken_specs)) - broken
    if skipped := "; ".join(error for error in now.broken_specs if _spec_file(error) in further):
        yield Change(ChangeKind.LOST_COVERAGE, f"more spec files are skipped: {skipped}")
    names, backends = backend_names(old, new), {backend.name: backend for backend in new.backends}
    for before in old.backends:
        if after := backends.get(names[before.name]):
            if before.name != after.name:
                yield Change(ChangeKind.NOTE, f"{after.name} is compared with {before.name}")
            # A backend declares only once it has been opened.
            if all(_ran(*side) for side in ((old, before.name), (new, after.name))):
                yield from _capabilities(after.name, before.declarations, after.declarations)


def _spec_file(error: str) -> tuple[str, ...]:
    """The chip and the name of the file that an error is about. Its tree may have been moved."""
    parts = PurePath(error.partition(": ")[0]).parts
    return parts[-2:] if parts[-3:-2] == ("config",) else parts[-1:]


def _ran(report: Report, backend: str) -> bool:
    return any(result.cases for result in report.results if result.backend == backend)


def _capabilities(backend: str, was: dict[str, str], now: dict[str, str]) -> Iterator[Change]:
    for key in dict.fromkeys([*was, *now]):
        a, b = was.get(key), now.get(key)
        if a == b:
            continue
        if key in WIDENING:
            narrower = b is None
        elif a is None or b is None:
            narrower = a is None
        elif a.isdecimal() and b.isdecimal():
            narrower = int(b) < int(a)
        else:
            narrower = not set(b.split(", ")) <= set(a.split(", "))
        text = f"{backend}: {key} was {a or 'not declared'}, and is {b or 'not declared'}"
        yield Change(ChangeKind.LOST_COVERAGE if narrower else ChangeKind.GAINED_COVERAGE, text)


def coverage_changes(pair: Pair) -> Iterator[Change]:
    before, after, lost = pair.before, pair.after, ChangeKind.LOST_COVERAGE
    tested_before = before is not None and before.status in _TESTED
    if after is None:
        if before and tested_before and before.op != CLOSING:
            yield pair.change(lost, f"was {before.status}; now {GONE}")
        return
    was = f"was {before.status}" if before else "is new"
    both = f"{was}; now {after.status}" + (f": {after.reason}" if after.reason else "")
    if before is None and pair.new.terms.require_all and is_unwaived_gap(after):
        yield pair.change(lost, both)
    elif before is None or not tested_before:
        if after.status in _TESTED and after.status is not Status.FAILED:
            yield pair.change(ChangeKind.GAINED_COVERAGE, both)
    elif after.status not in _TESTED or (_has_gap(after) and not _had_gap(before)):
        yield pair.change(lost, both)
    elif before.declined_cases and after.declined_cases and not pair.known and after != before:
        yield pair.change(ChangeKind.NOT_COMPARED, f"it declines cases; {pair.why_not_compared}")
    elif loss := _loss(before, after, pair):
        yield pair.change(lost, loss)
    elif before.status is Status.PARTIAL and after.status is Status.PASSED:
        yield pair.change(ChangeKind.GAINED_COVERAGE, both)


def _has_gap(result: Result) -> bool:
    """What a budget leaves out is no loss, as long as the required cases were judged."""
    is_short = not is_hurried(result) or bool(result.missing_evidence)
    return result.status is Status.PARTIAL and is_short


def _had_gap(result: Result) -> bool:
    return result.status is Status.PARTIAL or bool(result.declined_cases or result.uncovered)


def _loss(before: Result, after: Result, pair: Pair) -> str | None:
    """What a result that is still tested no longer covers. A failed one can lose coverage too."""
    if after.override and after.override != before.override:
        return f"now judged by an override: {after.override}"
    declined = 0 if before.declined_cases else after.declined_cases
    if pair.known and after.ledger:
        declined = len(pair.known.cases.judged & read_cases(after.ledger.declined).keys())
    if declined:
        return f"it now declines {counted(declined, 'more case')}"
    if before.sweep and after.sweep and after.sweep.judged < before.sweep.judged:
        return f"{after.sweep.judged:,} inputs are swept, where {before.sweep.judged:,} were"
    if after.gave_up or is_hurried(after):
        return None
    was, now = pair.old, pair.new
    same_plan = (was.terms.seed, was.terms.level) == (now.terms.seed, now.terms.level)
    same_plan &= was.run.environment.get("hypothesis") == now.run.environment.get("hypothesis")
    missing = [
        f"{aspect} {name}"
        for aspect, names in before.covered.items()
        for name in names
        if name not in after.covered.get(aspect, ())
        # How large the largest tensor is does not depend on the seed.
        and ((same_plan and not pair.is_upgraded) or name.startswith("past 2^"))
    ]
    return f"no longer covers {', '.join(missing)}" if missing else None
