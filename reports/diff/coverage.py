"""Whether a run tests less, or by a looser rule, than an earlier one did.

A gate must not turn green because less was tested. So a lower level, a wider allowance, or a test
that is now declined each count as *lost coverage*, which is a regression.

A *gap* is a part of a test that was not tested, such as declined cases. A *class* of case is a name
in a result's `covered`, such as "past 2^20 elements". A report's `terms` are its settings.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

from opcert.reports.diff.pairing import ResultPair, backend_names
from opcert.reports.ledger import read_cases
from opcert.reports.records import (
    CLOSING,
    SIZE_CLASS_PREFIX,
    WIDENING,
    Change,
    ChangeKind,
    Report,
    Result,
    Status,
    Terms,
)
from opcert.reports.text import summary
from opcert.reports.text.numbers import counted
from opcert.reports.verdicts import is_cut_by_budget, is_unwaived_gap

#: Ends the text of the change for a test that the new report lacks.
GONE = "not in the report"

#: From the fewest cases to the most.
_LEVELS = "smoke", "standard", "thorough"
_TESTED = Status.PASSED, Status.WAIVED, Status.PARTIAL, Status.FAILED

#: At `standard`, only a spare crossing has tensors this large. A *spare* crossing is one whose rows
#: the entries of a spec file divide among themselves, so that each runs only a sample.
_SPARE_SIZE = f"{SIZE_CLASS_PREFIX}24 elements"


def run_changes(old: Report, new: Report) -> Iterator[Change]:
    """The differences that concern the whole run, and no one test."""
    if alarm := summary.alarm(new):
        yield Change(ChangeKind.LOST_COVERAGE, f"the new report: {alarm}")
    yield from _setting_changes(old.terms, new.terms)
    yield from _newly_broken_specs(old.terms, new.terms)
    yield from _backend_changes(old, new)


def _setting_changes(was: Terms, now: Terms) -> Iterator[Change]:
    if was.level != now.level:
        are_known = was.level in _LEVELS and now.level in _LEVELS
        has_risen = are_known and _LEVELS.index(now.level) > _LEVELS.index(was.level)
        kind = ChangeKind.GAINED_COVERAGE if has_risen else ChangeKind.LOST_COVERAGE
        yield Change(kind, f"the level was {was.level}, and is {now.level}")
    if was.profile != now.profile:
        kind = ChangeKind.NOTE if now.profile == "standard" else ChangeKind.LOST_COVERAGE
        yield Change(kind, f"the profile was {was.profile}, and is {now.profile}")
    for name in ("seed", "max_elements", "opcert_version"):
        old_value, new_value = getattr(was, name), getattr(now, name)
        if old_value != new_value:
            yield Change(ChangeKind.NOTE, f"{name} was {old_value}, and is {new_value}")


def _newly_broken_specs(was: Terms, now: Terms) -> Iterator[Change]:
    """A loss of coverage, if a spec file that was not skipped before cannot be read now."""
    files = Counter(map(_spec_file, now.broken_specs)) - Counter(map(_spec_file, was.broken_specs))
    if errors := [error for error in now.broken_specs if _spec_file(error) in files]:
        yield Change(ChangeKind.LOST_COVERAGE, f"more spec files are skipped: {'; '.join(errors)}")


def _spec_file(error: str) -> tuple[str, ...]:
    """The chip and the name of the file that an error is about.

    The rest of the path is dropped, since the files may have been moved between the two runs.
    """
    parts = PurePath(error.partition(": ")[0]).parts
    has_chip = len(parts) >= 3 and parts[-3] == "config"  # as in config/CHIP/exp_binary.json
    return parts[-2:] if has_chip else parts[-1:]


def _backend_changes(old: Report, new: Report) -> Iterator[Change]:
    new_names = backend_names(old, new)
    new_backends = {backend.name: backend for backend in new.backends}
    for before in old.backends:
        after = new_backends.get(new_names[before.name])
        if after is None:
            continue
        if before.name != after.name:
            yield Change(ChangeKind.NOTE, f"{after.name} is compared with {before.name}")
        if old.has_run_cases(before) and new.has_run_cases(after):
            yield from _capability_changes(after.name, before.declarations, after.declarations)


def _capability_changes(backend: str, was: dict[str, str], now: dict[str, str]) -> Iterator[Change]:
    for key in dict.fromkeys([*was, *now]):
        old, new = was.get(key), now.get(key)
        if old != new:
            is_loss = _is_narrower(key, old, new)
            text = f"{backend}: {key} was {old or 'not declared'}, and is {new or 'not declared'}"
            yield Change(ChangeKind.LOST_COVERAGE if is_loss else ChangeKind.GAINED_COVERAGE, text)


def _is_narrower(capability: str, old: str | None, new: str | None) -> bool:
    """Whether the new value tests less than the old one. None stands for "not declared"."""
    if capability in WIDENING:  # declaring one of these, such as `strided`, brings more cases
        return new is None
    if old is None or new is None:  # declaring any other takes cases away
        return old is None
    if old.isdecimal() and new.isdecimal():  # a limit, such as max_rank
        return int(new) < int(old)
    return not set(new.split(", ")) <= set(old.split(", "))  # a list, such as the allowances


def coverage_changes(pair: ResultPair) -> Iterator[Change]:
    """At most one change, which says how one test's coverage was lost or gained."""
    before, after = pair.before, pair.after
    was_tested = before is not None and before.status in _TESTED
    if after is None:
        if before and was_tested and before.op != CLOSING:
            yield pair.change(ChangeKind.LOST_COVERAGE, f"was {before.status}; now {GONE}")
        return
    statuses = f"{pair.old_status_text}; now {after.status}"
    if after.reason:
        statuses += f": {after.reason}"
    # A new test counts as a loss only if it has a gap that --require-all forbids.
    if before is None and pair.new.terms.require_all and is_unwaived_gap(after):
        yield pair.change(ChangeKind.LOST_COVERAGE, statuses)
    elif before is None or not was_tested:
        if after.status in _TESTED and after.status is not Status.FAILED:
            yield pair.change(ChangeKind.GAINED_COVERAGE, statuses)
    elif after.status not in _TESTED or (_has_gap(after) and not _had_gap(before)):
        yield pair.change(ChangeKind.LOST_COVERAGE, statuses)
    elif before.declined_cases and after.declined_cases and not pair.known and after != before:
        yield pair.change(ChangeKind.NOT_COMPARED, f"it declines cases; {pair.why_not_compared}")
    elif loss := _loss(before, after, pair):
        yield pair.change(ChangeKind.LOST_COVERAGE, loss)
    elif before.status is Status.PARTIAL and after.status is Status.PASSED:
        yield pair.change(ChangeKind.GAINED_COVERAGE, statuses)


def _has_gap(result: Result) -> bool:
    """Whether the new result is partial, for any reason but the time budget alone.

    Cases that the budget skipped are no loss, as long as the required cases were judged.
    """
    is_only_the_budget = is_cut_by_budget(result) and not result.missing_evidence
    return result.status is Status.PARTIAL and not is_only_the_budget


def _had_gap(result: Result) -> bool:
    """Whether the old result had a gap. A result with the status `failed` can have one too."""
    return result.status is Status.PARTIAL or bool(result.declined_cases or result.uncovered)


def _loss(before: Result, after: Result, pair: ResultPair) -> str | None:
    """In words, what a test that still runs no longer covers. None if it has lost nothing."""
    if after.override and after.override != before.override:
        return f"now judged by an override: {after.override}"
    if pair.known and after.ledger:  # the cases that were judged then, and are declined now
        declined = len(pair.known.cases.judged & read_cases(after.ledger.declined).keys())
    else:  # on other cases, two counts cannot be compared unless the first was 0
        declined = 0 if before.declined_cases else after.declined_cases
    if declined:
        return f"it now declines {counted(declined, 'more case')}"
    if before.sweep and after.sweep and after.sweep.judged < before.sweep.judged:
        return f"{after.sweep.judged:,} inputs are swept, where {before.sweep.judged:,} were"
    # A test that stopped early is not expected to cover every class.
    if after.gave_up or is_cut_by_budget(after):
        return None
    missing = _classes_lost(before, after, _has_same_plan(pair.old, pair.new))
    return f"no longer covers {', '.join(missing)}" if missing else None


def _classes_lost(before: Result, after: Result, has_same_plan: bool) -> list[str]:
    """The classes of case that the old result covered, and that the new one should but does not.

    With another seed, level or version, only the classes of tensor size are sure to recur.
    """
    draw = after.ledger.draw if after.ledger else None
    # It ran only a sample of shapes, because a test of a like kernel ran them all.
    if draw and draw.shares_shapes:
        return []
    is_sampled = bool(draw and draw.spare_one_in > 1)

    def is_due(name: str) -> bool:
        """Whether the new run must cover this class again."""
        if name.startswith(SIZE_CLASS_PREFIX):
            return not (is_sampled and name == _SPARE_SIZE)
        return has_same_plan and not is_sampled

    return [
        f"{aspect} {name}"
        for aspect, names in before.covered.items()
        for name in names
        if name not in after.covered.get(aspect, ()) and is_due(name)
    ]


def _has_same_plan(old: Report, new: Report) -> bool:
    """Whether the two runs agree in all that decides which cases are generated."""
    return (
        old.terms.seed == new.terms.seed
        and old.terms.level == new.terms.level
        and old.terms.opcert_version == new.terms.opcert_version
        and old.run.environment.get("hypothesis") == new.run.environment.get("hypothesis")
    )
