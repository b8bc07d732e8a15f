"""Finding the strictest profile under which the whole of a failed test would pass."""

from dataclasses import replace

from opcert.backends.session.base import Session
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement, judge, run_and_judge, wrong_under
from opcert.conformance.waiving.findings import WaiverCheck
from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.strategies.arrays.build import GeneratedCase, build
from opcert.strategies.recipe import Recipe

#: Neither of two profiles need contain the other. This is their order on ordinary values.
_STRICTEST_FIRST = Profile.STANDARD, Profile.RELAXED, Profile.TORCH, Profile.CANN_MERE, Profile.CANN


class ProfileSearch:
    def __init__(self, check: WaiverCheck) -> None:
        self._check = check
        others = map(check.accuracy.under, _STRICTEST_FIRST)
        #: Those that have accepted every failing case so far.
        self._candidates = [accuracy for accuracy in others if accuracy != check.accuracy]
        #: The cases that passed with some error, which another profile might not allow.
        self._inexact: list[Recipe] = []

    def add(self, judgement: Judgement, findings: list[Finding], has_recipe: bool) -> None:
        """`findings` are those that are not waived."""
        if any(finding.wrong is None for finding in findings):
            self._candidates = []
        elif findings:
            self._candidates = [
                accuracy
                for accuracy in self._candidates
                if not _is_ruled_out(findings[0], accuracy)
                and self._passes(judge(judgement.case, judgement.outcome, accuracy), accuracy)
            ]
        elif has_recipe and any(comparison.errors for comparison in judgement.comparisons):
            assert isinstance(judgement.case, GeneratedCase)
            self._inexact.append(judgement.case.recipe)

    def strictest(self, session: Session) -> str | None:
        """This runs the inexact cases again, unless the profile only widens the present one."""
        for accuracy in self._candidates:
            own = self._check.accuracy
            widens = accuracy.profile is Profile.RELAXED and own == own.under(Profile.STANDARD)
            cases = (build(self._check.space, recipe, accuracy) for recipe in self._inexact)
            judged = (run_and_judge(session, case, accuracy, case.expected) for case in cases)
            if widens or all(self._passes(judgement, accuracy) for judgement in judged):
                return str(accuracy.profile)
        return None

    def _passes(self, judgement: Judgement, accuracy: Accuracy) -> bool:
        check = WaiverCheck(self._check.waivers, self._check.space, accuracy)
        return not check.unwaived(judgement.findings)


def _is_ruled_out(finding: Finding, accuracy: Accuracy) -> bool:
    """Whether the first wrong element of a large output is enough to tell, which saves a pass."""
    if finding.wrong is None or not finding.expected[finding.output].pieces:
        return False
    return bool(wrong_under(replace(finding, wrong=finding.wrong[:1]), accuracy)[0])
