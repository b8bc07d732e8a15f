"""Applying waivers: to a finding, and to a result that leaves something untested."""

from dataclasses import replace

from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import judge
from opcert.conformance.settings.waivers import Waivers
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.records import FailureKind, Result, Waived
from opcert.reports.verdicts import GAPS


def waiver_for(
    finding: Finding, waivers: Waivers, accuracy: Accuracy, kind: FailureKind | None = None
) -> str | None:
    """The id of the first waiver that excuses the finding. `kind` replaces the finding's own."""
    for id, waiver in waivers.items():
        if (kind or finding.failure_kind) not in waiver.kind:
            continue
        if waiver.when and not waiver.when.holds(finding.case):
            continue
        if waiver.profile:
            looser = Accuracy(waiver.profile, flushes=accuracy.flushes)
            again = judge(finding.case, finding.outcome, looser).findings
            if any(other.kind is FailureKind.VALUE for other in again):
                continue
        return id
    return None


def with_gap_waived(result: Result, waivers: Waivers) -> Result:
    """A waived gap keeps its status, since it is still untested. It only stops failing the run."""
    gap = result.status
    covering = [id for id, waiver in waivers.items() if gap in GAPS and waiver.covers_gap(gap)]
    waived = tuple(Waived(id, gap, result.declined_cases) for id in covering[:1])
    return replace(result, waived=result.waived + waived, waivers_in_scope=tuple(waivers))
