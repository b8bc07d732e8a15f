"""What changed from one report to another, and whether it is a regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from opcert.reports.diff.error_growth import growth
from opcert.reports.diff.pairing import backend_names, pairs
from opcert.reports.records import Failure, FailureKind, Report, Result, Status
from opcert.reports.text import summary
from opcert.reports.text.failure import replay_command
from opcert.specs.errors import printable


class ChangeKind(StrEnum):
    NEW_FAILURE = "New failures"
    LOST_COVERAGE = "Lost coverage"
    GROWN_ERROR = "Grown error"
    FIX = "Fixes"
    GAINED_COVERAGE = "Gained coverage"
    NOTE = "Other changes"


_REGRESSIONS = ChangeKind.NEW_FAILURE, ChangeKind.LOST_COVERAGE, ChangeKind.GROWN_ERROR
_LEVELS = "smoke", "standard", "thorough"
_TESTED = Status.PASSED, Status.WAIVED, Status.PARTIAL, Status.FAILED


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    text: str
    command: str | None = None


def changes(old: Report, new: Report) -> list[Change]:
    found = list(_run_changes(old, new))
    for before, after in pairs(old, new):
        found += _failures(before, after, old, new)
        found += _coverage(before, after, _same_plan(old, new))
        if before and after:
            found += _growth(before, after)
    return found


def regressions(found: Sequence[Change]) -> int:
    return sum(change.kind in _REGRESSIONS for change in found)


def render(found: Sequence[Change]) -> str:
    lines = []
    for kind in ChangeKind:
        if group := [change for change in found if change.kind is kind]:
            lines.append(f"{kind} ({len(group)}):")
            for change in group:
                lines.append(f"  {printable(change.text)}")
                lines += [f"    {change.command}"] if change.command else []
            lines.append("")
    count = regressions(found)
    return "\n".join([*lines, f"{count or 'No'} regression{'s' * (count != 1)}."])


def _change(kind: ChangeKind, result: Result, text: str, command: str | None = None) -> Change:
    return Change(kind, f"{summary.title(result)}: {summary.clipped(text, 300)}", command)


def _run_changes(old: Report, new: Report) -> Iterator[Change]:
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
    names, backends = backend_names(old, new), {backend.name: backend for backend in new.backends}
    for before in old.backends:
        if after := backends.get(names[before.name]):
            if before.name != after.name:
                yield Change(ChangeKind.NOTE, f"{after.name} is compared with {before.name}")
            # A backend declares only once it has been opened.
            if all(_ran(*side) for side in ((old, before.name), (new, after.name))):
                yield from _capabilities(after.name, before.declarations, after.declarations)


def _ran(report: Report, backend: str) -> bool:
    return any(result.cases for result in report.results if result.backend == backend)


def _capabilities(backend: str, was: dict[str, str], now: dict[str, str]) -> Iterator[Change]:
    for key in dict.fromkeys([*was, *now]):
        a, b = was.get(key), now.get(key)
        if a == b:
            continue
        if key == "strided":  # the one capability that adds cases
            narrower = b is None
        elif a is None or b is None:
            narrower = a is None
        elif a.isdecimal() and b.isdecimal():
            narrower = int(b) < int(a)
        else:
            narrower = not set(b.split(", ")) <= set(a.split(", "))
        text = f"{backend}: {key} was {a or 'not declared'}, and is {b or 'not declared'}"
        yield Change(ChangeKind.LOST_COVERAGE if narrower else ChangeKind.GAINED_COVERAGE, text)


def _failures(
    before: Result | None, after: Result | None, old: Report, new: Report
) -> Iterator[Change]:
    if after is None:
        return
    if after.status is Status.FAILED:
        known = before.failures if before else ()
        fresh = [f for f in after.failures if f.kind not in {failure.kind for failure in known}]
        # Which kinds a faulty kernel shows depends on the cases, and on luck if it is unsteady.
        luck = bool(known) and (
            any(map(_unsteady, (*known, *fresh)))
            or not before
            or before.case_digest != after.case_digest
        )
        was = f"was {before.status}" if before else "is new"
        for failure in fresh:
            text = f"{was}; now {failure.kind}: {failure.message}"
            kind = ChangeKind.NOTE if luck else ChangeKind.NEW_FAILURE
            yield _change(kind, after, text, replay_command(failure, new.run.out))
        if not after.failures and not (before and before.status is Status.FAILED):
            yield _change(ChangeKind.NEW_FAILURE, after, f"{was}; now failed")
    elif before and before.status is Status.PASSED and after.status is Status.WAIVED:
        # A waiver that stood before covers a known fault, which only these cases happen to meet.
        added = {w.waiver for w in after.waived} - set(before.waivers_in_scope)
        kind = ChangeKind.NEW_FAILURE if added or _same_cases(before, after) else ChangeKind.NOTE
        yield _change(kind, after, "was passed; now has a fault that is waived")
    elif before and before.status is Status.FAILED and after.status is Status.WAIVED:
        yield _change(ChangeKind.NOTE, after, "was failed; now waived")
    elif before and _faulty(before) and after.status is Status.PASSED:
        text = f"was {before.status}; now passed"
        if (old.terms.profile, before.override) != (new.terms.profile, after.override):
            yield _change(ChangeKind.NOTE, after, f"{text}, under another rule")
        elif after.stored_cases or before.case_digest == after.case_digest:
            yield _change(ChangeKind.FIX, after, text)
        else:
            yield _change(ChangeKind.FIX, after, f"{text}, though on other cases")


def _faulty(result: Result) -> bool:
    return result.status in (Status.FAILED, Status.WAIVED)


def _unsteady(failure: Failure) -> bool:
    return failure.intermittent or failure.kind is FailureKind.NONDETERMINISTIC


def _same_cases(before: Result, after: Result) -> bool:
    return (before.case_digest, before.stored_cases) == (after.case_digest, after.stored_cases)


def _same_plan(old: Report, new: Report) -> bool:
    """Whether a class of case can go missing only because the entry or the backend changed."""
    was, now = (
        (r.terms.seed, r.terms.level, r.terms.opcert_version, r.run.environment.get("hypothesis"))
        for r in (old, new)
    )
    return was == now


def _coverage(before: Result | None, after: Result | None, same_plan: bool) -> Iterator[Change]:
    tested_before = before is not None and before.status in _TESTED
    if after is None:
        if before and tested_before:
            yield _change(
                ChangeKind.LOST_COVERAGE, before, f"was {before.status}; now not in the report"
            )
        return
    was = f"was {before.status}" if before else "is new"
    now = f"now {after.status}" + (f": {after.reason}" if after.reason else "")
    if before is None or not tested_before:
        if after.status in _TESTED and after.status is not Status.FAILED:
            yield _change(ChangeKind.GAINED_COVERAGE, after, f"{was}; {now}")
    elif after.status not in _TESTED or (
        after.status is Status.PARTIAL and not before.declined_cases
    ):
        yield _change(ChangeKind.LOST_COVERAGE, after, f"{was}; {now}")
    elif after.status is not Status.FAILED and (loss := _loss(before, after, same_plan)):
        yield _change(ChangeKind.LOST_COVERAGE, after, loss)
    elif before.status is Status.PARTIAL and after.status is Status.PASSED:
        yield _change(ChangeKind.GAINED_COVERAGE, after, f"{was}; {now}")
    elif before.status is Status.FAILED and after.status is Status.PARTIAL:
        yield _change(ChangeKind.NOTE, after, f"{was}; {now}")


def _loss(before: Result, after: Result, same_plan: bool) -> str | None:
    """What a result that is still tested no longer covers."""
    if after.override and after.override != before.override:
        return f"now judged by an override: {after.override}"
    if before.case_digest == after.case_digest and after.declined_cases > before.declined_cases:
        return f"{after.declined_cases} cases are declined, where {before.declined_cases} were"
    if before.sweep and after.sweep and after.sweep.judged < before.sweep.judged:
        return f"{after.sweep.judged:,} inputs are swept, where {before.sweep.judged:,} were"
    missing = [
        f"{aspect} {name}"
        for aspect, names in before.covered.items()
        for name in names
        if name not in after.covered.get(aspect, ())
        # How large the largest tensor is does not depend on the seed.
        and (same_plan or name.startswith("past 2^"))
    ]
    return f"no longer covers {', '.join(missing)}" if missing else None


def _growth(before: Result, after: Result) -> Iterator[Change]:
    if before.errors and after.errors and not _faulty(before) and not _faulty(after):
        same = _same_cases(before, after) and before.declined_cases == after.declined_cases
        if text := growth(before.errors, after.errors, same):
            yield _change(ChangeKind.GROWN_ERROR, after, text)
