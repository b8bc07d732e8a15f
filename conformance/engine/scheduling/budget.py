"""Budgets: the user's, in seconds that one worker's tests share, and the default one, in work."""

import math
import time
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from opcert.strategies.levels import Level

#: Shrinking and confirming a test's faults may take this share of all the time that is left, and
#: then this many seconds more, which is enough where calls are quick.
_FOLLOW_UP_SHARE, _GRACE = 0.25, 15
#: Planning the tests' cases is not charged to a budget, up to this many seconds in all.
_FREE_PLANNING = 15
#: Work is counted in elements of a case. About this many take a second.
_WORK_IN_A_SECOND = 10**7
_DEFAULT_WORK = {Level.SMOKE: 1 << 27, Level.STANDARD: 1 << 27, Level.THOROUGH: 1 << 31}
#: No call in Triton's interpreter may take more than this share of a budget, or than this much.
_SHARE_OF_ONE_CALL, _MOST_OF_ONE_CALL = 1 / 8, 1 << 27


class WorkLimits(NamedTuple):
    #: For all of a test's cases but the required ones.
    in_all: float
    #: For the interpreter's work on one case.
    each: float

    @classmethod
    def of(cls, level: Level, seconds: float | None) -> "WorkLimits":
        """A time budget takes the place of the default one."""
        work = seconds * _WORK_IN_A_SECOND if seconds else _DEFAULT_WORK[level]
        each = min(work * _SHARE_OF_ONE_CALL, _MOST_OF_ONE_CALL)
        return cls(in_all=math.inf if seconds else work, each=each)


class Allotment(NamedTuple):
    """When each part of a test must stop, on the `time.monotonic` clock."""

    #: Required cases may take from the shares of later tests.
    required_end: float = math.inf
    cases_end: float = math.inf
    #: Shrinking and confirming the failures.
    follow_up_ends: float = math.inf


@dataclass
class Budget:
    """Its clock starts with the first test. What one test leaves unspent goes to those after it."""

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
        """`seconds` is the whole budget. None if the next test is not to run.

        Where a share is too short for the required cases, the shares of several tests are saved up
        for one. So the tests that run are spread over all the operators.
        """
        now = time.monotonic()
        is_first = self._began is None
        if self._began is None:
            self._began = now
        left = max(self._began + seconds - now, 0)
        share = left / self.tests_left
        self._saved += share
        needed = median(self.required_seconds or [0]) + median(self._planning_seconds or [0])
        if may_skip and not is_first and (self._saved < needed or left <= needed / 2):
            return None
        self._saved = min(max(self._saved - needed, 0), needed)
        follow_up = max(share + _FOLLOW_UP_SHARE * (left - share), min(needed, left)) + _GRACE
        return Allotment(
            required_end=now + left, cases_end=now + share, follow_up_ends=now + follow_up
        )

    def after_planning(self, seconds: float, allotted: Allotment) -> Allotment:
        """Refunds the seconds that planning a test took, which may be more than a short budget."""
        free = min(seconds, self._free_seconds_left)
        self._free_seconds_left -= free
        if free < seconds:
            self._planning_seconds.append(seconds)
        return self.refund(free, allotted)

    def refund(self, seconds: float, allotted: Allotment) -> Allotment:
        """Moves every deadline back, for time that went into compiling or importing."""
        if self._began is not None:
            self._began += seconds
        return Allotment(*(end + seconds for end in allotted))
