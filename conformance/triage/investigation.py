"""From a finding to a small case that fails again in a fresh process.

A fault shows on every call, or only now and then, or only after some earlier calls. Each of the
three is shrunk and confirmed in its own way.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from opcert.backends.outcome import BackendError, EarlierCall, OutOfTime
from opcert.backends.session.base import cache_key
from opcert.conformance.grading.probe import Probe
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
_SEARCH_SECONDS = 10.0
_MOST_EARLIER = 64


@dataclass(eq=False)
class Investigation:
    probe: Probe
    #: As it was first seen, on a generated case.
    finding: Finding
    #: Gives the part of a smaller case's findings that is this fault, so that shrinking stays on
    #: it. It is also told whether the fault shows on every call.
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

    def _run(self, case: OperatorCase, timeout: float | None = None) -> Judgement | None:
        case, session = _generated(case), self.probe.session
        if why_withheld(case, session.open()):
            return None
        return judge(case, session.run(case, timeout), self.probe.accuracy, case.expected)

    def _again(self, finding: Finding) -> Finding | None:
        """Repeat a finding's call. Gives what is wrong again."""
        judgement = self._run(finding.case)
        return recurring(finding, judgement) if judgement else None

    def _too_large_to_repeat(self) -> Finding | None:
        """Another call would need as much memory again. A small part of the case may fail too."""
        if can_store(self.finding.case):
            return None
        if self.finding.kind is not FailureKind.TIMEOUT:
            small = self._shrunk(tries=1)
            if can_store(small.case):
                return replace(self, finding=small).run()
        fact = "a call this large is not repeated, and only far smaller ones were tried instead"
        return replace(self.finding, facts=(fact,))

    def _fails_always(self) -> Finding | None:
        if not self._fails_each_time(self.finding, 4):
            return None
        if self.finding.kind is FailureKind.TIMEOUT:
            return self.finding  # that call was in a fresh process, and hangs are not shrunk
        small = self._shrunk(tries=1)
        for candidate in dict.fromkeys([small, self.finding]):
            self.probe.session.restart()
            if self._fails_each_time(candidate, 32):
                # If only the original fails, shrinking relied on state, so do it again without.
                return small if candidate is small else self._shrunk(tries=1, restarting=True)
        return None

    def _fails_each_time(self, finding: Finding, times: int) -> bool:
        """Whether it fails this many times in a row. Slow or fatal calls are made less often."""
        costs_restart = finding.outcome.kind.needs_restart
        deadline = time.monotonic() + (1 if costs_restart else 0.3)
        for turn in range(times // 4 if costs_restart else times):
            if turn >= 2 and time.monotonic() > deadline:
                break
            if not self._again(finding):
                return False
        return True

    def _shrunk(self, tries: int, restarting: bool = False) -> Finding:
        """Each candidate gets this many tries to fail, and a fresh process if `restarting`."""
        if not self.may_shrink:
            return self.finding
        began, smallest = time.monotonic(), self.finding
        deadline = began + self._shrink_seconds_left

        def fails(case: GeneratedCase) -> Shape | None:
            nonlocal smallest
            if restarting:
                self.probe.session.restart()
            for _ in range(tries):
                left = deadline - time.monotonic()
                timeout = min(left + 1, self.probe.session.spec.timeout)
                judgement = self._run(case, timeout) if left > 0 else None
                if judgement and (finding := self.pick(judgement.findings, tries == 1)):
                    smallest = finding
                    return finding.at
            return None

        start, probe = _generated(self.finding.case), self.probe
        best = shrink(probe.space, probe.accuracy, start, self.finding.at, fails, deadline)
        self._shrink_seconds_left -= time.monotonic() - began
        return self.finding if best is start else smallest

    def _fails_sometimes(self) -> Finding | None:
        best, (failures, calls) = self.finding, self._failure_rate(self.finding)
        if not failures:
            return None
        if best.kind is not FailureKind.TIMEOUT:
            # Given three times the tries that a failure takes on average, a candidate that can
            # fail is missed one time in twenty.
            small = self._shrunk(tries=3 * calls // failures)
            rate = self._failure_rate(small) if small is not best else (0, 0)
            if 0 < rate[0] < rate[1]:  # one that always fails shows some other fault
                best, (failures, calls) = small, rate
        # With thirty times the tries, a replay misses the fault with a chance of e^-30.
        repeats = max(30 * calls // failures, 200)
        fact = f"the same call failed {failures} of {calls} times in a fresh process"
        return replace(best, repeats=repeats, facts=(fact,))

    def _failure_rate(self, finding: Finding) -> tuple[int, int]:
        """The numbers of failures and of calls, over enough repeats in a fresh process."""
        self.probe.session.restart()
        deadline, failures, calls = time.monotonic() + 3, 0, 0
        while calls < 600 and (failures < 4 or failures == calls < 64):
            failures += bool(self._again(finding))
            calls += 1
            if time.monotonic() > deadline:
                break
        return failures, calls

    def _fails_after_earlier_calls(self, history: Sequence[EarlierCall]) -> Finding | None:
        """Find a few earlier calls that bring the fault back."""
        key = cache_key(self.finding.case)
        alike = [i for i, call in enumerate(history) if call.cache_key == key]
        recent = range(max(len(history) - 8, 0), len(history))
        likely = [history[i] for i in sorted({*alike[:2], *alike[-4:], *recent})]
        needed = next(
            (list(calls) for calls in (likely, history) if calls and self._rerun_after(calls)), None
        )
        if needed is None:
            return None
        deadline, size = time.monotonic() + _SEARCH_SECONDS, len(needed)
        while size > 1 and time.monotonic() < deadline:
            size, start = (size + 1) // 2, 0
            while start < len(needed) > 1 and time.monotonic() < deadline:
                fewer = needed[:start] + needed[start + size :]
                if fewer and self._rerun_after(fewer):
                    needed = fewer
                else:
                    start += size
        if len(needed) > _MOST_EARLIER or not (finding := self._rerun_after(needed)):
            return None
        fact = "this call passes in a fresh process, and fails after the earlier calls"
        return replace(finding, earlier=_rebuilt(needed), facts=(fact,))

    def _rerun_after(self, calls: Sequence[EarlierCall]) -> Finding | None:
        self.probe.session.restart()
        for call in calls:
            self.probe.session.run(call.rebuild())
        return self._again(self.finding)

    def _failed_once(self, history: Sequence[EarlierCall]) -> Finding:
        """It was seen once and never again, so a replay is to try for about half a minute."""
        self.probe.session.restart()
        began = time.monotonic()
        self._again(self.finding)
        repeats = int(min(max(30 / (time.monotonic() - began), 200), 20_000))
        earlier = _rebuilt(history[-4:])
        fact = "it did not fail again when repeated, so a passing replay is weak evidence"
        return replace(self.finding, earlier=earlier, repeats=repeats, facts=(fact,))


def _rebuilt(calls: Sequence[EarlierCall]) -> tuple[Case, ...]:
    """Without what is expected of them, which is large and no longer needed."""
    cases = (call.rebuild() for call in calls)
    return tuple(Case(case.call, case.layouts, case.counts) for case in cases)


def _generated(case: Case) -> GeneratedCase:
    assert isinstance(case, GeneratedCase)  # stored examples are never investigated
    return case
