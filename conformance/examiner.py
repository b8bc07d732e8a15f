"""One backend on one entry: runs a case, judges it, and sets aside what is waived."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from opcert.backends.outcome import Declared
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement, judge
from opcert.conformance.settings.waivers import Named
from opcert.conformance.station import Station
from opcert.reference.acceptance.expected import Expected
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.registry import operators
from opcert.reports.records import FailureKind
from opcert.specs.call import Case


@dataclass(frozen=True)
class Examiner:
    station: Station
    accuracy: Accuracy
    waivers: Sequence[Named] = ()

    def examine(
        self,
        case: Case,
        expected: Sequence[Expected] | None = None,
        timeout: float | None = None,
        rebuild: Callable[[], Case] | None = None,
    ) -> Judgement:
        if case.strided and not self.station.ready().strided:
            case = replace(case, layouts=(None,) * len(case.layouts))
        return judge(case, self.station.run(case, timeout, rebuild), self.accuracy, expected)

    def waiver_for(self, finding: Finding, kind: FailureKind | None = None) -> Named | None:
        """The first waiver that covers a finding, if it is taken to be of this kind."""
        for named in self.waivers:
            waiver = named.waiver
            if (kind or finding.kind) not in waiver.kind:
                continue
            if waiver.when and not waiver.when.holds(finding.case):
                continue
            if waiver.profile:
                looser = Accuracy(waiver.profile, flushes=self.accuracy.flushes)
                again = judge(finding.case, finding.outcome, looser).findings
                if any(other.kind is FailureKind.VALUE for other in again):
                    continue
            return named
        return None

    def recurs(
        self,
        kind: FailureKind,
        case: Case,
        expected: Sequence[Expected] | None = None,
        timeout: float | None = None,
    ) -> Finding | None:
        """Run a case, and give its finding of this kind unless that is waived."""
        if is_exempt(case, self.station.ready()):
            return None
        findings = self.examine(case, expected, timeout).findings
        return next((f for f in findings if f.kind is kind and not self.waiver_for(f)), None)


def is_exempt(case: Case, declared: Declared) -> bool:
    """Whether the case is degenerate, and the backend has declared that it takes none such."""
    if declared.degenerate_shapes:
        return False
    scalar = any(not output.shape for output in case.call.outputs)
    # An empty index tensor, such as the axes of a reduction over nothing, counts as well.
    return case.empty or (scalar and operators()[case.call.op].moves)


def past_limits(case: Case, declared: Declared) -> str | None:
    if declared.max_rank is not None and case.rank > declared.max_rank:
        return f"the backend declares max_rank = {declared.max_rank}"
    if declared.max_elements is not None and case.elements > declared.max_elements:
        return f"the backend declares max_elements = {declared.max_elements}"
    return None
