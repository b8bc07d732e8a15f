"""Finding the strictest profile under which the whole of a failed test would pass."""

from dataclasses import replace

from opcert.backends.session.base import Session
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement, judge, run_and_judge, wrong_under
from opcert.conformance.waiving.findings import WaiverCheck
from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.strategies.arrays.build import GeneratedCase, build
from opcert.strategies.recipe import Recipe

#: The profiles from strictest to loosest, on ordinary values. On other values, a later profile may
#: reject what an earlier one accepts.
_STRICTEST_FIRST = Profile.STANDARD, Profile.RELAXED, Profile.TORCH, Profile.CANN_MERE, Profile.CANN


class ProfileSearch:
    """Sees each case of a test, and drops the profiles under which that case fails too.

    To save time, a failing case is judged only until one profile accepts it. The looser profiles
    *put it off*: they keep its recipe, and `strictest` runs it again only if they are needed.
    """

    def __init__(self, check: WaiverCheck) -> None:
        self._check = check
        accuracies = map(check.accuracy.under, _STRICTEST_FIRST)
        #: The other accuracies that have rejected no case so far, each with the failing cases that
        #: it has put off.
        self._candidates: dict[Accuracy, list[Recipe]] = {
            accuracy: [] for accuracy in accuracies if accuracy != check.accuracy
        }
        #: The cases that passed with some error, which another profile might not allow.
        self._inexact: list[Recipe] = []

    def add(self, judgement: Judgement, findings: list[Finding], has_recipe: bool) -> None:
        """Takes in one case, whether it passed or failed.

        `findings` are those of its findings that are not waived. `has_recipe` says whether the case
        can be built again from its recipe.
        """
        case = judgement.case
        recipe = case.recipe if has_recipe and isinstance(case, GeneratedCase) else None
        if any(finding.wrong is None for finding in findings):
            self._candidates = {}  # no profile accepts a crash, or a wrong shape
        elif findings:
            self._add_failing(judgement, findings[0], recipe)
        elif recipe and any(comparison.errors for comparison in judgement.comparisons):
            self._inexact.append(recipe)

    def _add_failing(self, judgement: Judgement, first: Finding, recipe: Recipe | None) -> None:
        """Drops each candidate that rejects a failing case, whose first finding is `first`.

        With no `recipe`, the case cannot be built again, so no candidate may put it off.
        """
        is_accepted = False
        for accuracy, put_off in list(self._candidates.items()):
            if is_accepted and recipe:
                put_off.append(recipe)
            elif _first_element_fails(first, accuracy):
                del self._candidates[accuracy]
            elif self._passes(judge(judgement.case, judgement.outcome, accuracy), accuracy):
                is_accepted = True
            else:
                del self._candidates[accuracy]

    def strictest(self, session: Session) -> str | None:
        """The name of the strictest profile that accepts every case, or None if none does.

        It runs the cases that a candidate has not judged yet.
        """
        for accuracy, put_off in self._candidates.items():
            inexact = [] if self._only_widens(accuracy) else self._inexact
            if self._accepts([*put_off, *inexact], accuracy, session):
                return str(accuracy.profile)
        return None

    def _only_widens(self, accuracy: Accuracy) -> bool:
        """Whether `accuracy` is sure to accept every result that the test's own accuracy does."""
        present = self._check.accuracy
        return accuracy.profile is Profile.RELAXED and present == present.under(Profile.STANDARD)

    def _accepts(self, recipes: list[Recipe], accuracy: Accuracy, session: Session) -> bool:
        """Whether all these cases pass under `accuracy`.

        Their outputs were not kept, so they are run again.
        """
        for recipe in recipes:
            case = build(self._check.space, recipe, accuracy)
            if not self._passes(run_and_judge(session, case, accuracy, case.expected), accuracy):
                return False
        return True

    def _passes(self, judgement: Judgement, accuracy: Accuracy) -> bool:
        """Whether a judgement under `accuracy` has no findings except waived ones."""
        return not replace(self._check, accuracy=accuracy).unwaived(judgement.findings)


def _first_element_fails(finding: Finding, accuracy: Accuracy) -> bool:
    """Whether the output is large, and `accuracy` rejects its first wrong element.

    This only saves time: a large output is judged in pieces, and one piece may rule a profile out.
    """
    if not finding.right.pieces:
        return False
    return bool(wrong_under(replace(finding, wrong=finding.flat[:1]), accuracy)[0])
