"""One case that went wrong: its findings, their severities, and its counts for the ledger.

A *part* (`Graded`) is those wrong elements of a finding that have one severity. A *way* (`Wrong`)
is a kind of failure with a severity, or with None if it is waived. `Faults` counts the wrong
elements of one case in each way, and is what a gate compares.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.grading.probe import Probe
from opcert.conformance.grading.severity import Graded, graded
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement
from opcert.conformance.judging.reruns import is_as_wrong
from opcert.conformance.waiving.findings import without_side_effects
from opcert.reports.ledger import SEARCH, CaseName, Faults, Wrong
from opcert.reports.records import FailureKind


class FailingCase:
    def __init__(
        self,
        name: CaseName,
        judgement: Judgement,
        unwaived: Sequence[Finding],
        probe: Probe,
        faults_so_far: Faults,
    ) -> None:
        """Grades the findings in `unwaived`, which may call the backend through `probe`.

        `faults_so_far` is what the ledger already has under this name. A waiver may have the case
        run again without its special values, and both runs count.
        """
        self.name = name
        self._probe = probe
        self._faults_so_far = faults_so_far
        self._grades: dict[Hashable, list[Graded]] = {}
        #: All that was wrong, waived or not.
        self.findings = list(judgement.findings)
        #: What no waiver excuses, split by severity.
        self.parts = self.graded(unwaived)
        #: Whether repeating the call gave different wrong values.
        self.values_vary = self._varies_when_repeated(judgement)
        self.faults = self.faults_of(self.findings, self.parts)

    def graded(self, findings: Sequence[Finding]) -> list[Graded]:
        """These findings, split by severity. Grading is slow, so the results are cached."""
        parts = []
        for finding in findings:
            # The key is the finding's content, since waiving makes a new object each time.
            wrong = None if finding.wrong is None else finding.wrong.tobytes()
            key = finding.outcome, finding.kind, finding.message, finding.output, wrong
            if key not in self._grades:
                self._grades[key] = graded(finding, self._probe)
            parts += self._grades[key]
        return parts

    def faults_of(self, findings: list[Finding], parts: Sequence[Graded]) -> Faults:
        """The counts for the ledger, from all `findings` and from their unwaived `parts`.

        The wrong elements that are in `findings` but not in `parts` count as waived.
        """
        faults = Faults()
        for part in parts:
            faults[Wrong(part.finding.kind, part.severity)] += part.finding.count or 1
        unwaived = _counts(part.finding for part in parts)
        for kind, count in (_counts(without_side_effects(findings)) - unwaived).items():
            faults[Wrong(kind, None)] = count
        if self.name == SEARCH:
            # The search for the worst error picks its cases by the kernel's errors, so its counts
            # cannot be compared between runs. Each way counts as 1.
            return Faults(faults.keys())
        return faults + self._faults_so_far

    def _varies_when_repeated(self, judgement: Judgement) -> bool:
        """Repeats the call, and says whether its wrong values are different this time."""
        if all(part.finding.wrong is None for part in self.parts):
            return False
        again = Controls(judgement.findings[0], self._probe).again()
        return again is not None and not is_as_wrong(judgement, again)


def _counts(findings: Iterable[Finding]) -> Counter[FailureKind]:
    """The wrong elements of each kind. A finding that has no elements counts 1."""
    counts = Counter[FailureKind]()
    for finding in findings:
        counts[finding.kind] += finding.count or 1
    return counts
