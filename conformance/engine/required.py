"""Running a test's required cases, and saying which of them gave no evidence.

A `Requirement` is a kind of case that a test must judge, such as "a case with tails". It has
several recipes, which are tried in order until one is evidence: a case on which a wrong kernel
could have failed. strategies/required.py lists the requirements.
"""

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

#: If a case of a stated size has more elements than this and runs out of time or memory, the
#: machine may be to blame. It then counts as missing evidence, and not as a failure.
_LARGE = 1 << 16
_OUT_OF_MEMORY = re.compile(r"out of memory|allocate memory|MemoryError|bad_alloc|SIGKILL", re.I)


@dataclass(frozen=True)
class RequiredCases:
    """Runs the requirements of one test, through functions that running.py provides."""

    test: Test
    build: Callable[[Recipe], GeneratedCase]
    #: Runs a case. Gives None if the case is withheld, as when it is past the backend's declared
    #: limits. The test's counts already show that, so it is not also reported as missing evidence.
    run: Callable[[GeneratedCase], Outcome | None]
    #: Judges and counts what came back.
    follow_up: Callable[[GeneratedCase, Outcome], Judgement]
    #: Whether the kernel has been seen to run in Triton's interpreter.
    is_interpreted: Callable[[], bool]

    def why_unmet(self, requirement: Requirement) -> str | None:
        """Runs a requirement. Gives a sentence on why it gave no evidence, or None if it is met.

        A case that fails is evidence enough.
        """
        if requirement.is_stated:
            cause = self._why_stated_size_is_unmet(requirement)
        else:
            cause = self._why_every_case_is_unmet(requirement)
        return f"{requirement.name} was not judged: {cause}" if cause else None

    def _why_every_case_is_unmet(self, requirement: Requirement) -> str | None:
        """None as soon as one recipe is evidence. If none is, the reason for the first recipe."""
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
        """As `_why_every_case_is_unmet`, for a size that the user stated.

        The recipes all have that size, with different values. At a large size, bounds may be so
        wide that a pass says nothing. So a pass counts only if an output of zeros would fail.
        """
        machine = self.test.policy.stated_sizes
        assert machine
        shape, sensitivity, cause = requirement.recipes[0].shape, Sensitivity(), None
        if too_large := machine.why_too_large(shape, self.test.dtype, self.is_interpreted()):
            return too_large
        has_judged = False
        for case in map(self.build, requirement.recipes):
            if cause := why_invalid(case):
                continue
            if (outcome := self.run(case)) is None:
                return None
            if outcome.is_too_slow or (
                case.elements > _LARGE and _ran_out_of_time_or_memory(outcome)
            ):
                return f"{outcome.message.splitlines()[0]}; {machine.advice(shape)}"
            judgement = self.follow_up(case, outcome)
            if judgement.outcome.is_invalid:
                cause = judgement.outcome.message
                continue
            sensitivity.add(judgement)
            has_judged |= not _is_all_open(judgement)
            # Zeros have a relative error of 1, and the sensitivity is the least that is rejected.
            would_reject_zeros = sensitivity.value is not None and sensitivity.value < 1
            if would_reject_zeros or judgement.findings or outcome.kind is OutcomeKind.DECLINED:
                return None
        if has_judged and sensitivity.value is None:  # each exact result is 0, infinite or NaN
            return None
        return cause or f"its bounds would accept an output of zeros; {machine.advice(shape)}"


def _is_all_open(judgement: Judgement) -> bool:
    """Whether the case has elements, and any value would have passed for each of them."""
    pairs = zip(judgement.outputs, judgement.comparisons, strict=True)
    judged = [got.size - part.open - part.unsampled for got, part in pairs if got.size]
    return bool(judged) and not any(judged) and not judgement.findings


def _ran_out_of_time_or_memory(outcome: Outcome) -> bool:
    is_out_of_memory = outcome.kind.needs_restart and _OUT_OF_MEMORY.search(outcome.message)
    return outcome.kind is OutcomeKind.TIMEOUT or bool(is_out_of_memory)
