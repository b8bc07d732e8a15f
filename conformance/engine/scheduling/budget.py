"""The two budgets that can limit a test's cases: one of time, and one of work.

The time budget is the user's --time-budget. One worker's tests share it: `Budget` divides it, and
gives each test an `Allotment` of deadlines.

The work budget (`WorkLimits`) is the default for a test whose cases are slow, as in Triton's
interpreter. Work is counted in elements, so that it is the same on every machine.
"""

import math
import time
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from opcert.strategies.effort import Level

#: The follow-up of a test is shrinking and confirming its failures. It may take this share of the
#: later tests' time, and then this many seconds more, which is enough where calls are quick.
_FOLLOW_UP_SHARE, _GRACE = 0.25, 15
#: Planning the tests' cases is not charged to a budget, up to this many seconds in all.
_FREE_PLANNING = 15
#: Work is counted in elements of a case. About this many take a second.
_WORK_IN_A_SECOND = 10**7
#: The work budget of one test. 2^27 is about 13 seconds, and 2^31 about 3.5 minutes.
_DEFAULT_WORK = {Level.SMOKE: 1 << 27, Level.STANDARD: 1 << 27, Level.THOROUGH: 1 << 31}
#: One call in Triton's interpreter may take at most this share of a budget, and this much work.
_SHARE_OF_ONE_CALL, _MOST_OF_ONE_CALL = 1 / 8, 1 << 27


class WorkLimits(NamedTuple):
    """The most work that one test may do."""

    #: The total for all its cases, except the required ones.
    in_all: float
    #: The most that Triton's interpreter may do for one case.
    each: float

    @classmethod
    def of(cls, level: Level, seconds: float | None) -> "WorkLimits":
        """The limits for a level, or for a time budget of `seconds` if there is one.

        Under a time budget the total has no limit, since the clock stops the test.
        """
        work = seconds * _WORK_IN_A_SECOND if seconds else _DEFAULT_WORK[level]
        each = min(work * _SHARE_OF_ONE_CALL, _MOST_OF_ONE_CALL)
        return cls(in_all=math.inf if seconds else work, each=each)


class Allotment(NamedTuple):
    """When each part of a test must stop, on the `time.monotonic` clock."""

    #: For the required cases. It is the end of the whole budget, so they may use later tests' time.
    required_end: float = math.inf
    #: For the other cases. It is the end of this test's own share.
    cases_end: float = math.inf
    #: For shrinking and confirming the failures. No call is started after it.
    follow_up_ends: float = math.inf


@dataclass
class Budget:
    """Divides a time budget among one worker's tests.

    Its clock starts with the first test. Time that one test does not use goes to the later ones.
    """

    #: How many tests this worker is likely to run yet, the next included.
    tests_left: int = 1
    #: For each test so far, the seconds that its required cases took.
    required_seconds: list[float] = field(default_factory=list)
    #: For each test whose planning was charged, the seconds that it took.
    _planning_seconds: list[float] = field(default_factory=list)
    _free_seconds_left: float = _FREE_PLANNING
    _began: float | None = None
    #: The seconds of earlier shares that were too short to be used.
    _saved = 0.0

    def allot(self, seconds: float, may_skip: bool) -> Allotment | None:
        """The deadlines of the next test, or None to skip it. `seconds` is the whole budget.

        Each test's share is the time left, divided by the tests left. If that is too short for the
        required cases, tests are skipped until their shares add up to enough. With shares of 1 s
        and a need of 3 s, about every third test runs. So the tests that run are spread over all
        operators.
        """
        now = time.monotonic()
        is_first = self._began is None
        if self._began is None:
            self._began = now
        left = max(self._began + seconds - now, 0)
        share = left / self.tests_left
        self._saved += share
        # The least time in which a test is of any use, going by the tests so far.
        needed = median(self.required_seconds or [0]) + median(self._planning_seconds or [0])
        if may_skip and not is_first and (self._saved < needed or left <= needed / 2):
            return None
        # This test spends its savings. At most enough for one more test is carried over.
        self._saved = min(max(self._saved - needed, 0), needed)
        follow_up = max(share + _FOLLOW_UP_SHARE * (left - share), min(needed, left)) + _GRACE
        return Allotment(
            required_end=now + left, cases_end=now + share, follow_up_ends=now + follow_up
        )

    def after_planning(self, seconds: float, allotted: Allotment) -> Allotment:
        """Refunds the seconds spent on listing a test's cases, and gives its new deadlines.

        That may take longer than a short budget. Only `_FREE_PLANNING` seconds are refunded in all.
        """
        free = min(seconds, self._free_seconds_left)
        self._free_seconds_left -= free
        if free < seconds:
            self._planning_seconds.append(seconds)
        return self.refund(free, allotted)

    def refund(self, seconds: float, allotted: Allotment) -> Allotment:
        """Gives deadlines that are `seconds` later, and extends the whole budget by as much.

        It is for time that is not charged to the budget, such as compiling.
        """
        if self._began is not None:
            self._began += seconds
        return Allotment(*(end + seconds for end in allotted))
