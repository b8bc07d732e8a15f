"""Whether a run tests less, or by a looser rule, than an earlier one did."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

from opcert.reports.diff.pairing import Pair, backend_names, gave_up
from opcert.reports.records import (
    CLOSING,
    WIDENING,
    Change,
    ChangeKind,
    FailureKind,
    Report,
    Result,
    Status,
)
from opcert.reports.text import summary
from opcert.reports.verdicts import is_unwaived_gap

GONE = "not in the report"

_LEVELS = "smoke", "standard", "thorough"
_TESTED = Status.PASSED, Status.WAIVED, Status.PARTIAL, Status.FAILED
_FATAL = FailureKind.CRASH, FailureKind.TIMEOUT, FailureKind.EXCEPTION, FailureKind.OUT_OF_BOUNDS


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
    further = Counter(map(_spec_file, now.broken_specs)) - Counter(
        map(_spec_file, was.broken_specs)
    )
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
    elif after.status not in _TESTED or (after.status is Status.PARTIAL and _is_whole(before)):
        yield pair.change(lost, both)
    elif loss := _loss(before, after, pair):
        yield pair.change(lost, loss)
    elif before.status is Status.PARTIAL and after.status is Status.PASSED:
        yield pair.change(ChangeKind.GAINED_COVERAGE, both)
    elif before.status is Status.FAILED and after.status is Status.PARTIAL:
        yield pair.change(ChangeKind.NOTE, both)


def _is_whole(result: Result) -> bool:
    return result.status is not Status.PARTIAL and not (result.declined_cases or result.uncovered)


def _loss(before: Result, after: Result, pair: Pair) -> str | None:
    """What a result that is still tested no longer covers. A failed one can lose coverage too."""
    if after.override and after.override != before.override:
        return f"now judged by an override: {after.override}"
    if pair.has_grown(before.declined_cases, after.declined_cases) or (
        after.declined_cases and not before.declined_cases
    ):
        return f"{after.declined_cases} cases are declined, where {before.declined_cases} were"
    if before.sweep and after.sweep and after.sweep.judged < before.sweep.judged:
        return f"{after.sweep.judged:,} inputs are swept, where {before.sweep.judged:,} were"
    if gave_up(after):
        was, now = _came_back(before), _came_back(after)
        fewer = pair.has_grown(now, was, steady=False)
        return f"it gave up when {now:,} calls had come back, where {was:,} did" if fewer else None
    missing = [
        f"{aspect} {name}"
        for aspect, names in before.covered.items()
        for name in names
        if name not in after.covered.get(aspect, ())
        # How large the largest tensor is does not depend on the seed.
        and (pair.same_plan or name.startswith("past 2^"))
    ]
    return f"no longer covers {', '.join(missing)}" if missing else None


def _came_back(result: Result) -> int:
    fatal = (failure for failure in result.failures if failure.kind in _FATAL)
    return result.cases - sum(sum(failure.cases.values()) for failure in fatal)
