"""From a finding to a small case that fails again in a fresh process.

A fault shows on every call, or only now and then, or only after some earlier calls. Each of the
three is shrunk and confirmed in its own way.

To *confirm* a fault is to restart the backend and see it fail again, as a user's replay would.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from opcert.backends.outcome import BackendError, EarlierCall, Outcome, OutOfTime
from opcert.backends.session.base import cache_key
from opcert.conformance.grading.probe import Probe, has_same_values
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement, judge
from opcert.conformance.judging.reruns import recurring
from opcert.conformance.planning.limits import why_withheld
from opcert.reference.definition import OperatorCase
from opcert.reports.examples.file import can_store
from opcert.reports.records import FailureKind
from opcert.specs.call import Case
from opcert.specs.dtypes import Shape
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.shrinking.shrink import shrink

#: An attempt that starts just in time gets a second to finish, which keeps shrinking under 10 s.
_SHRINK_SECONDS = 8.0

# A fault counts as steady if it shows this many times in a row: before shrinking, and after it in a
# fresh process.
_TIMES_BEFORE_SHRINKING = 4
_TIMES_AFTER_SHRINKING = 32
# The time limit for those calls. If each needs a restart, as after a crash, the limit is longer.
_CONFIRM_SECONDS = 0.3
_CONFIRM_SECONDS_WITH_RESTARTS = 1.0

# To measure the rate of an intermittent fault, its call is repeated until it has failed 4 times, or
# 64 times if no call has passed yet. The number of calls and the time are limited too.
_ENOUGH_FAILURES = 4
_ENOUGH_FAILURES_IN_A_ROW = 64
_MOST_RATE_CALLS = 600
_RATE_SECONDS = 3.0
# How many times a replay of such a fault makes its call. If the rate is unknown, that is as many
# calls as fit in `_REPLAY_SECONDS`, within these limits.
_FEWEST_REPEATS = 200
_MOST_REPEATS = 20_000
_REPLAY_SECONDS = 30

# For a fault that needs earlier calls: the time for reducing them, and the most that are stored.
_SEARCH_SECONDS = 10.0
_MOST_EARLIER = 64


@dataclass(frozen=True)
class _FailureRate:
    failures: int
    calls: int


@dataclass(eq=False)
class Investigation:
    """Shrinks and confirms one finding.

    `run` tries each kind of fault in turn. The method for a kind gives the final finding, or None
    if the fault is not of that kind.
    """

    #: Runs extra cases on the test's backend.
    probe: Probe
    #: As it was first seen, on a generated case.
    finding: Finding
    #: Takes a smaller case's findings, and whether the fault shows on every call. Gives the part
    #: that is this same fault, or None. That keeps shrinking from drifting to another fault.
    pick: Callable[[Sequence[Finding], bool], Finding | None]
    may_shrink: bool = True
    _shrink_seconds_left = _SHRINK_SECONDS

    def run(self) -> Finding:
        """The finding on its smallest case, with what a replay needs to make it show again."""
        history = self.finding.outcome.earlier_calls()
        try:
            found = (
                self._too_large_to_repeat()
                or self._fails_always()
                or self._fails_sometimes()
                or self._fails_after_earlier_calls(history)
                or self._failed_once(history)
            )
        except BackendError as error:  # what was seen is still reported
            why = error if isinstance(error, OutOfTime) else "the backend was lost"
            found = replace(self.finding, facts=(f"{why} before this could be confirmed",))
        sizes = [array.size for array in _generated(found.case).data.values()]
        return replace(found, input_elements=max(sizes, default=0))

    def _call(self, case: GeneratedCase, timeout: float | None = None) -> Outcome | None:
        """The backend's outcome, or None if the backend does not take such a case."""
        session = self.probe.session
        return None if why_withheld(case, session.open()) else session.run(case, timeout)

    def _run(self, case: OperatorCase, timeout: float | None = None) -> Judgement | None:
        case = _generated(case)
        outcome = self._call(case, timeout)
        return judge(case, outcome, self.probe.accuracy, case.expected) if outcome else None

    def _again(self, finding: Finding) -> Finding | None:
        """Repeats a finding's call. Gives the part that is wrong again, or None."""
        case = _generated(finding.case)
        outcome = self._call(case)
        if outcome is None:
            return None
        if finding.wrong is not None and has_same_values(finding.outcome, outcome):
            return finding
        return recurring(finding, judge(case, outcome, self.probe.accuracy, case.expected))

    def _too_large_to_repeat(self) -> Finding | None:
        """Handles a case too large to repeat, which would need as much memory again.

        If a small part of the case fails too, that part is investigated instead.
        """
        if can_store(self.finding.case):
            return None
        if self.finding.kind is not FailureKind.TIMEOUT:
            small = self._shrunk(tries=1)
            if can_store(small.case):
                return replace(self, finding=small).run()
        fact = "a call this large is not repeated, and only far smaller ones were tried instead"
        return replace(self.finding, facts=(fact,))

    def _fails_always(self) -> Finding | None:
        """Handles a fault that shows on every call."""
        if not self._fails_each_time(self.finding, _TIMES_BEFORE_SHRINKING):
            return None
        if self.finding.kind is FailureKind.TIMEOUT:
            return self.finding  # a hang restarts the backend anyway, and is not shrunk
        small = self._shrunk(tries=1)
        for candidate in dict.fromkeys([small, self.finding]):
            self.probe.session.restart()
            if self._fails_each_time(candidate, _TIMES_AFTER_SHRINKING):
                # If only the original case fails, the smaller one depended on what earlier calls
                # left behind. So shrink again, with a restart before each attempt.
                return small if candidate is small else self._shrunk(tries=1, restarting=True)
        return None

    def _fails_each_time(self, finding: Finding, times: int) -> bool:
        """Whether it fails this many times in a row. Slow or fatal calls are made less often."""
        seconds = _CONFIRM_SECONDS
        if finding.outcome.kind.needs_restart:
            seconds = _CONFIRM_SECONDS_WITH_RESTARTS
            times //= 4
        deadline = time.monotonic() + seconds
        for turn in range(times):
            if turn >= 2 and time.monotonic() > deadline:
                break
            if not self._again(finding):
                return False
        return True

    def _shrunk(self, tries: int, restarting: bool = False) -> Finding:
        """The finding on the smallest case that shrinking reaches.

        Each candidate gets this many tries to fail, and a fresh process if `restarting`.
        """
        if not self.may_shrink:
            return self.finding
        smallest = self.finding
        began = time.monotonic()
        deadline = began + self._shrink_seconds_left

        def fails(case: GeneratedCase) -> Shape | None:
            nonlocal smallest
            if restarting:
                self.probe.session.restart()
            for _ in range(tries):
                seconds_left = deadline - time.monotonic()
                if seconds_left <= 0:
                    break
                judgement = self._run(case, min(seconds_left + 1, self.probe.session.spec.timeout))
                finding = self.pick(judgement.findings, tries == 1) if judgement else None
                if finding:
                    smallest = finding
                    return finding.at
            return None

        start = _generated(self.finding.case)
        probe = self.probe
        best = shrink(probe.space, probe.accuracy, start, self.finding.at, fails, deadline)
        self._shrink_seconds_left -= time.monotonic() - began
        return self.finding if best is start else smallest

    def _fails_sometimes(self) -> Finding | None:
        """Handles an intermittent fault: measures its rate, and sets the repeats of a replay."""
        best = self.finding
        rate = self._failure_rate(best)
        if not rate.failures:
            return None
        if best.kind is not FailureKind.TIMEOUT:
            # Given three times the tries that a failure takes on average, a candidate that can
            # fail is missed one time in twenty.
            small = self._shrunk(tries=3 * rate.calls // rate.failures)
            if small is not best:
                small_rate = self._failure_rate(small)
                # A case that always fails shows some other fault.
                if 0 < small_rate.failures < small_rate.calls:
                    best, rate = small, small_rate
        # With thirty times the tries, a replay misses the fault with a chance of e^-30.
        repeats = max(30 * rate.calls // rate.failures, _FEWEST_REPEATS)
        fact = f"the same call failed {rate.failures} of {rate.calls} times in a fresh process"
        return replace(best, repeats=repeats, facts=(fact,))

    def _failure_rate(self, finding: Finding) -> _FailureRate:
        """Repeat a finding's call in a fresh process, often enough to know how often it fails."""
        self.probe.session.restart()
        deadline = time.monotonic() + _RATE_SECONDS
        failures = 0
        for calls in range(1, _MOST_RATE_CALLS + 1):
            if self._again(finding):
                failures += 1
            enough = _ENOUGH_FAILURES_IN_A_ROW if failures == calls else _ENOUGH_FAILURES
            if failures >= enough or time.monotonic() > deadline:
                break
        return _FailureRate(failures, calls)

    def _fails_after_earlier_calls(self, history: Sequence[EarlierCall]) -> Finding | None:
        """Handles a fault that needs some of the earlier calls in `history`, and finds which."""
        for calls in (_likely_causes(self.finding.case, history), list(history)):
            if calls and self._rerun_after(calls):
                needed = self._fewest_needed(calls)
                break
        else:
            return None
        finding = self._rerun_after(needed) if len(needed) <= _MOST_EARLIER else None
        if not finding:
            return None
        fact = "this call passes in a fresh process, and fails after the earlier calls"
        return replace(finding, earlier=_rebuilt(needed), facts=(fact,))

    def _fewest_needed(self, calls: list[EarlierCall]) -> list[EarlierCall]:
        """Delta debugging: leave out ever shorter runs of calls, as long as the fault returns."""
        deadline = time.monotonic() + _SEARCH_SECONDS
        length = len(calls)
        while length > 1 and time.monotonic() < deadline:
            length = (length + 1) // 2
            start = 0
            while len(calls) > 1 and start < len(calls) and time.monotonic() < deadline:
                fewer = calls[:start] + calls[start + length :]
                if fewer and self._rerun_after(fewer):
                    calls = fewer
                else:
                    start += length
        return calls

    def _rerun_after(self, calls: Sequence[EarlierCall]) -> Finding | None:
        """Restarts the backend, makes these calls, and then gives what is wrong again, or None."""
        self.probe.session.restart()
        for call in calls:
            self.probe.session.run(call.rebuild())
        return self._again(self.finding)

    def _failed_once(self, history: Sequence[EarlierCall]) -> Finding:
        """Handles a fault that never showed again. A replay will try for about half a minute."""
        self.probe.session.restart()
        began = time.monotonic()
        self._again(self.finding)
        calls_in_time = int(_REPLAY_SECONDS / (time.monotonic() - began))
        repeats = min(max(calls_in_time, _FEWEST_REPEATS), _MOST_REPEATS)
        earlier = _rebuilt(history[-4:])
        fact = "it did not fail again when repeated, so a passing replay is weak evidence"
        return replace(self.finding, earlier=earlier, repeats=repeats, facts=(fact,))


def _likely_causes(case: Case, history: Sequence[EarlierCall]) -> list[EarlierCall]:
    """The earlier calls that most likely caused the fault, in their original order.

    They are the last 8 calls, and the first 2 and last 4 that have this case's `cache_key`. A
    kernel may wrongly reuse what it cached for one of those.
    """
    key = cache_key(case)
    alike = [i for i, call in enumerate(history) if call.cache_key == key]
    latest = range(len(history))[-8:]
    return [history[i] for i in sorted({*alike[:2], *alike[-4:], *latest})]


def _rebuilt(calls: Sequence[EarlierCall]) -> tuple[Case, ...]:
    """The calls' cases, without what is expected of them, which is large and not needed."""
    cases = (call.rebuild() for call in calls)
    return tuple(Case(case.call, case.layouts, case.counts) for case in cases)


def _generated(case: Case) -> GeneratedCase:
    assert isinstance(case, GeneratedCase)  # stored examples are never investigated
    return case
