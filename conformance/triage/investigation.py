"""From a finding to an example that is small and that replays in a fresh process.

A fault is one of three sorts. It shows on every call; or it shows now and then; or it needs what
earlier calls left behind. Each sort is shrunk and confirmed in its own way.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from opcert.backends.outcome import BackendError
from opcert.conformance.examiner import Examiner, past_limits
from opcert.conformance.judging.finding import Finding
from opcert.conformance.station import Earlier, key_of
from opcert.reports.records import FailureKind
from opcert.specs.call import Case
from opcert.specs.dtypes import Shape
from opcert.strategies.build import Specimen
from opcert.strategies.shrink import minimise
from opcert.strategies.space import Space

#: An attempt that starts just in time gets a second to finish, which keeps shrinking under 10 s.
SHRINK_SECONDS = 8.0
_SEARCH_SECONDS = 10.0
_MOST_EARLIER = 64


@dataclass(frozen=True, eq=False)
class Evidence:
    specimen: Specimen
    finding: Finding
    earlier: tuple[Case, ...] = ()
    #: Above 1, the fault is intermittent and a replay must try this often.
    repeats: int = 1
    #: What the investigation observed.
    facts: tuple[str, ...] = ()

    @property
    def kind(self) -> FailureKind:
        return self.kind_of(self.finding, self.repeats)

    @staticmethod
    def kind_of(finding: Finding, repeats: int) -> FailureKind:
        """Crashes, hangs and overruns keep their kind even when they come only now and then."""
        lethal = FailureKind.CRASH, FailureKind.TIMEOUT, FailureKind.OUT_OF_BOUNDS
        flaky = repeats > 1 and finding.kind not in lethal
        return FailureKind.NONDETERMINISTIC if flaky else finding.kind


class Investigation:
    def __init__(
        self, examiner: Examiner, space: Space, specimen: Specimen, finding: Finding
    ) -> None:
        self.examiner, self.space = examiner, space
        self.found = Evidence(specimen, finding)
        self.kind = finding.kind
        #: Each recurrence costs a new process.
        self.costly = finding.outcome.ending.spoils
        self._shrinking_left = SHRINK_SECONDS

    def conclude(self, history: Sequence[Earlier]) -> Evidence:
        with suppress(BackendError):  # if the device has gone, what was seen is still reported
            return (
                self._steady()
                or self._intermittent()
                or self._stateful(history)
                or self._lone(history)
            )
        return replace(self.found, facts=("the backend was lost before this could be confirmed",))

    def _recurs(self, specimen: Specimen, timeout: float | None = None) -> Finding | None:
        return self.examiner.recurs(self.kind, specimen.case, specimen.expected, timeout)

    def _restart(self) -> None:
        self.examiner.station.driver.reset()
        self.examiner.station.ready()

    def _always(self, specimen: Specimen, times: int) -> bool:
        """Whether it fails on each of some calls: this many, as far as they are quick."""
        deadline = time.monotonic() + 0.3
        for turn in range(1 if self.costly else times):
            if turn >= 2 and time.monotonic() > deadline:
                break
            if not self._recurs(specimen):
                return False
        return True

    def _steady(self) -> Evidence | None:
        if not self._always(self.found.specimen, 4):
            return None
        if self.kind is FailureKind.TIMEOUT:
            return self.found  # that call was in a fresh process, and hangs are not shrunk
        small = self._shrunk(self.found, tries=1)
        for candidate in dict.fromkeys([small, self.found]):
            self._restart()
            if self._always(candidate.specimen, 32) and self._stays(candidate.specimen):
                # If only the original holds up, shrinking leant on state: do it again without.
                return candidate if candidate is small else self._shrunk(candidate, 1, fresh=True)
        return None

    def _stays(self, specimen: Specimen) -> bool:
        """A costly fault that came by chance should not pass for a steady one."""
        deadline = time.monotonic() + 1
        for _ in range(6 if self.costly else 0):
            if not self._recurs(specimen):
                return False
            if time.monotonic() > deadline:
                break
        return True

    def _shrunk(self, start: Evidence, tries: int, fresh: bool = False) -> Evidence:
        began, latest = time.monotonic(), start.finding
        deadline = began + self._shrinking_left

        def fails(specimen: Specimen) -> Shape | None:
            nonlocal latest
            if fresh:
                self._restart()
            if past_limits(specimen.case, self.examiner.station.ready()):
                return None
            for _ in range(tries):
                left = deadline - time.monotonic()
                timeout = min(left + 1, self.examiner.station.driver.launch.timeout)
                if left > 0 and (finding := self._recurs(specimen, timeout)):
                    latest = finding
                    return finding.at
            return None

        accuracy = self.examiner.accuracy
        best = minimise(self.space, accuracy, start.specimen, start.finding.at, fails, deadline)
        self._shrinking_left -= time.monotonic() - began
        return start if best is start.specimen else replace(start, specimen=best, finding=latest)

    def _rate(self, specimen: Specimen) -> tuple[int, int]:
        """Failures and calls, over enough repeats in a fresh process to estimate how often."""
        self._restart()
        deadline, failures, calls = time.monotonic() + 3, 0, 0
        while calls < 600 and (failures < 4 or failures == calls < 64):
            failures += bool(self._recurs(specimen))
            calls += 1
            if time.monotonic() > deadline:
                break
        return failures, calls

    def _intermittent(self) -> Evidence | None:
        failures, calls = self._rate(self.found.specimen)
        if not failures:
            return None
        best = self.found
        if self.kind is not FailureKind.TIMEOUT:
            # With three periods of tries, a candidate that can fail is missed one time in twenty.
            small = self._shrunk(best, tries=3 * calls // failures)
            if small is not best and (rate := self._rate(small.specimen))[0]:
                best, (failures, calls) = small, rate
        # Thirty periods: a standing fault slips through a replay with a chance of e^-30.
        repeats = max(30 * calls // failures, 200)
        fact = f"the same call failed {failures} of {calls} times in a fresh process"
        return replace(best, repeats=repeats, facts=(fact,))

    def _after(self, calls: Sequence[Earlier]) -> Finding | None:
        self._restart()
        for call in calls:
            self.examiner.station.run(call.rebuild())
        return self._recurs(self.found.specimen)

    def _stateful(self, history: Sequence[Earlier]) -> Evidence | None:
        """Find few earlier calls that bring the fault back."""
        key = key_of(self.found.specimen.case)
        alike = [i for i, call in enumerate(history) if call.key == key]
        recent = range(max(len(history) - 8, 0), len(history))
        likely = [history[i] for i in sorted({*alike[:2], *alike[-4:], *recent})]
        needed = next(
            (list(calls) for calls in (likely, history) if calls and self._after(calls)), None
        )
        if needed is None:
            return None
        deadline, size = time.monotonic() + _SEARCH_SECONDS, len(needed)
        while size > 1 and time.monotonic() < deadline:
            size, start = (size + 1) // 2, 0
            while start < len(needed) > 1 and time.monotonic() < deadline:
                fewer = needed[:start] + needed[start + size :]
                if fewer and self._after(fewer):
                    needed = fewer
                else:
                    start += size
        if len(needed) > _MOST_EARLIER or not (finding := self._after(needed)):
            return None
        earlier = tuple(call.rebuild() for call in needed)
        fact = "this call passes in a fresh process, and fails after the earlier calls"
        return replace(self.found, finding=finding, earlier=earlier, facts=(fact,))

    def _lone(self, history: Sequence[Earlier]) -> Evidence:
        """Seen once, and never again. A replay tries for about half a minute."""
        self._restart()
        began = time.monotonic()
        self._recurs(self.found.specimen)
        repeats = int(min(max(30 / (time.monotonic() - began), 200), 20_000))
        earlier = tuple(call.rebuild() for call in history[-4:])
        fact = (
            "it did not come back when the call was repeated, so a passing replay is weak evidence"
        )
        return replace(self.found, earlier=earlier, repeats=repeats, facts=(fact,))
