"""Running a test's required cases, and saying which of them gave no evidence."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from opcert.backends.outcome import Outcome, OutcomeKind
from opcert.conformance.engine.sensitivity import Sensitivity
from opcert.conformance.judging.judge import Judgement
from opcert.conformance.planning.limits import why_invalid
from opcert.conformance.planning.plan import Test
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.recipe import Recipe
from opcert.strategies.required import Requirement

OUT_OF_TIME = "the time budget ran out before its required cases were judged"

#: If a stated case with more elements runs out of time or memory, the machine may be to blame.
_LARGE = 1 << 16
_OUT_OF_MEMORY = re.compile(r"out of memory|allocate memory|MemoryError|bad_alloc|SIGKILL", re.I)


@dataclass(frozen=True)
class RequiredCases:
    test: Test
    build: Callable[[Recipe], GeneratedCase]
    #: Gives None for a case that the backend is not given. That is counted as any other is.
    run: Callable[[GeneratedCase], Outcome | None]
    #: Judges and counts what came back.
    follow_up: Callable[[GeneratedCase, Outcome], Judgement]
    #: Whether the kernel has been seen to run in Triton's interpreter.
    is_interpreted: Callable[[], bool]

    def why_unmet(self, requirement: Requirement) -> str | None:
        """Tries its cases until one is evidence. A case that fails is evidence enough."""
        if requirement.is_stated:
            cause = self._why_stated_size_is_unmet(requirement)
        else:
            cause = self._why_every_case_is_unmet(requirement)
        return f"{requirement.name} was not judged: {cause}" if cause else None

    def _why_every_case_is_unmet(self, requirement: Requirement) -> str | None:
        causes = []
        for case in map(self.build, requirement.recipes):
            if invalid := why_invalid(case):
                causes.append(invalid)
            elif (outcome := self.run(case)) is None:
                return None
            elif outcome.is_too_slow:
                causes.append(outcome.message)
            elif (judgement := self.follow_up(case, outcome)).outcome.is_invalid:
                causes.append(judgement.outcome.message)
            elif _is_all_open(judgement) and self.test.policy.needs_evidence:
                causes.append("right kernels may differ without bound on all its elements")
            else:
                return None
        return causes[0]

    def _why_stated_size_is_unmet(self, requirement: Requirement) -> str | None:
        """At a large size, bounds may be so wide that a pass says nothing. That must not count."""
        room = self.test.policy.stated_sizes
        assert room
        shape, sensitivity, cause = requirement.recipes[0].shape, Sensitivity(), None
        if too_large := room.why_too_large(shape, self.test.dtype, self.is_interpreted()):
            return too_large
        has_run = False
        for case in map(self.build, requirement.recipes):
            if cause := why_invalid(case):
                continue
            if (outcome := self.run(case)) is None:
                return None
            if outcome.is_too_slow or (
                case.elements > _LARGE and _ran_out_of_time_or_memory(outcome)
            ):
                return f"{outcome.message.splitlines()[0]}; {room.advice(shape)}"
            judgement = self.follow_up(case, outcome)
            if judgement.outcome.is_invalid:
                cause = judgement.outcome.message
                continue
            sensitivity.add(judgement)
            has_run |= not _is_all_open(judgement)
            would_reject_zeros = sensitivity.value is not None and sensitivity.value < 1
            if would_reject_zeros or judgement.findings or outcome.kind is OutcomeKind.DECLINED:
                return None
        if has_run and sensitivity.value is None:  # the right results are all 0, or not numbers
            return None
        return cause or f"its bounds would accept an output of zeros; {room.advice(shape)}"


def _is_all_open(judgement: Judgement) -> bool:
    """Whether the case has elements, and any value would have passed for each of them."""
    pairs = zip(judgement.outputs, judgement.comparisons, strict=True)
    judged = [got.size - part.open - part.unsampled for got, part in pairs if got.size]
    return bool(judged) and not any(judged) and not judgement.findings


def _ran_out_of_time_or_memory(outcome: Outcome) -> bool:
    is_out_of_memory = outcome.kind.needs_restart and _OUT_OF_MEMORY.search(outcome.message)
    return outcome.kind is OutcomeKind.TIMEOUT or bool(is_out_of_memory)
