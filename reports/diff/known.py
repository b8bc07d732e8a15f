"""The rule for one case: whether it is worse than it was in an earlier run.

A gate applies the rule as each case runs, so that a regression gets an example of its own. The
comparison of two results applies it again, to their ledgers.

A *gate* is a run with --baseline, which fails only on what is new. A *ledger* lists what became of
each case of a test (../ledger.py). A case is worse if more of its elements go wrong in some way:

    was 3 small errors    now 5 small             worse
    was 3 small errors    now 2 small, 1 gross    worse
    was 3 gross errors    now 1 gross, 2 small    not worse, since two have only become milder

A *way* to go wrong is a `Wrong`: a kind of failure at one severity. A case's `Faults` count its
wrong elements for each way. A *digest* is a hash that identifies a test's list of cases.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from opcert.reports.ledger import GIVEN_EXAMPLE, LEFT_EXAMPLE, CaseName, CaseOutcomes, Faults, Wrong
from opcert.reports.records import BackendRecord, FailureKind, Ledger, Result, Severity, Status
from opcert.reports.verdicts import GAPS

#: How much of a case digest is compared, and so how much a baseline keeps.
DIGEST_LENGTH = 10


def has_faults(result: Result) -> bool:
    """Whether the test failed, or has a fault that a waiver excused."""
    return result.status is Status.FAILED or bool(fault_waivers(result))


def fault_waivers(result: Result) -> set[str]:
    """The `id` of each waiver that excused a fault in the test, and not only a gap."""
    return {waived.waiver for waived in result.waived if waived.kind not in GAPS}


def keeps_its_cases(siblings: Sequence[Result]) -> bool:
    """Whether a gate must rerun the baseline's cases for this operator, whatever its own seed.

    `siblings` are all the operator's results. It must if any has a fault or declined a case. The
    entries share code, so new cases could expose one entry's known fault in another entry.
    """
    return any(has_faults(result) or result.declined_cases for result in siblings)


def have_same_cases(before: Result, digest: str) -> bool:
    return before.case_digest[:DIGEST_LENGTH] == digest[:DIGEST_LENGTH]


def processor_of(backend: BackendRecord) -> str:
    return ", ".join(filter(None, [backend.host, backend.description.get("hardware")]))


@dataclass(frozen=True)
class Known:
    """What an earlier run found on the cases that a test has now."""

    ledger: Ledger
    #: That run's results for the same backend and operator, this test's included.
    siblings: Sequence[Result]
    is_same_processor: bool

    @classmethod
    def of(
        cls, before: Result, siblings: Sequence[Result], digest: str, is_same_processor: bool
    ) -> "Known | None":
        """What `before` found, for a test whose cases now have this digest.

        None if the two cannot or need not be compared case by case: `before` ran other cases, or
        its operator had no fault and declined no case.
        """
        if before.ledger and have_same_cases(before, digest) and keeps_its_cases(siblings):
            return cls(before.ledger, siblings, is_same_processor)
        return None

    @cached_property
    def cases(self) -> CaseOutcomes:
        return CaseOutcomes.of(self.ledger)

    def worsened(self, name: CaseName, now: Faults) -> set[Wrong]:
        """The ways in which a case is more wrong than it was. `now` has its faults in this run."""
        was = self.cases.faults(name)
        if self._has_counts(name) and has_returned(was):
            worse = {wrong for wrong in now if _has_grown(wrong, was, now)}
        else:  # there are no counts to compare, but a new way to fail is still new
            worse = {wrong for wrong in now if not self._has_seen(wrong)}
        # On a case that is new, a known fault may show at another mild severity. Count only gross.
        if not self.is_compared(name):
            worse = {wrong for wrong in worse if wrong.severity is Severity.GROSS}
        return {wrong for wrong in worse if not self._may_be_the_processor(wrong)}

    def is_compared(self, name: CaseName) -> bool:
        """Whether a failure of this case can be a regression even if it is milder than gross.

        It can if the case's earlier counts are known, if it is an example from the output folder,
        or if no case of the test failed before.
        """
        is_left_example = str(name).startswith(LEFT_EXAMPLE)
        return self._has_counts(name) or is_left_example or not self.cases.failing

    def came_back(self, name: CaseName) -> bool:
        """Whether the case was judged then, and did not raise, crash or hang."""
        return name in self.cases.judged and has_returned(self.cases.faults(name))

    def may_be_luck(self, wrong: Wrong) -> bool:
        """Whether this way of failing may appear by chance, with no change to the kernel.

        That holds for a kind of failure that the earlier run saw to be intermittent. It also holds
        for a timeout that was seen before, since timeouts depend on the machine's load.
        """
        is_known_hang = wrong.kind is FailureKind.TIMEOUT and self._has_seen(wrong)
        return wrong.kind in self._unsteady_kinds or is_known_hang

    def _has_counts(self, name: CaseName) -> bool:
        """Whether it is known how many elements of the case were wrong.

        A declined case, and an example that is newly given, count as having had none.
        """
        has_run = name in self.cases.judged or name in self.cases.declined
        return has_run or str(name).startswith(GIVEN_EXAMPLE)

    def _has_seen(self, wrong: Wrong) -> bool:
        """Whether the operator failed in this way before, or more gravely."""
        return any(_is_as_grave(old, wrong) for old in self._ways_seen)

    def _may_be_the_processor(self, wrong: Wrong) -> bool:
        """Whether a change of processor may explain this: a known small or waived error in values.

        Which elements have a small error depends on how the processor orders and fuses steps.
        """
        varies = wrong.kind is FailureKind.VALUE and wrong.severity in (Severity.SMALL, None)
        return varies and not self.is_same_processor and wrong in self._ways_seen

    @property
    def _ledgers(self) -> list[Ledger]:
        return [sibling.ledger for sibling in self.siblings if sibling.ledger]

    @cached_property
    def _ways_seen(self) -> set[Wrong]:
        lines = (line for ledger in self._ledgers for line in ledger.failing)
        return {Wrong(line.kind, line.severity) for line in lines}

    @cached_property
    def _unsteady_kinds(self) -> set[FailureKind]:
        return {kind for ledger in self._ledgers for kind in ledger.unsteady}


def has_returned(faults: Faults) -> bool:
    """Whether a call with these faults gave outputs: no exception, overrun, crash or hang."""
    return not any(wrong.kind.is_fatal for wrong in faults)


def improved(was: Faults, now: Faults) -> set[Wrong]:
    """The ways in which a case is less wrong than it was."""
    return {wrong for wrong in was if _has_grown(wrong, now, was)}


def _has_grown(wrong: Wrong, was: Faults, now: Faults) -> bool:
    """Whether more elements go wrong in this way in `now` than in `was`.

    An element that has only become milder must not count. So the number of elements at this
    severity or worse must have grown too. The module's docstring has examples.
    """

    def at_least_as_grave(faults: Faults) -> int:
        return sum(count for other, count in faults.items() if _is_as_grave(other, wrong))

    return now[wrong] > was[wrong] and at_least_as_grave(now) > at_least_as_grave(was)


def _is_as_grave(other: Wrong, wrong: Wrong) -> bool:
    """Whether `other` is the same kind of failure as `wrong`, and at least as severe."""
    return other.kind is wrong.kind and other.grade >= wrong.grade
