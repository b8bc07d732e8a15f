"""What a baseline says of each test that is about to run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from opcert.reports.diff.known import Known, have_same_cases, keeps_its_cases, processor_of
from opcert.reports.diff.pairing import pairs
from opcert.reports.records import BackendRecord, Draw, Report, Result


@dataclass(frozen=True)
class Earlier:
    """A test in a baseline, where its operator has known faults."""

    result: Result
    #: All the results for its backend and operator.
    siblings: Sequence[Result]
    processor: str

    @property
    def draw(self) -> Draw | None:
        return self.result.ledger.draw if self.result.ledger else None

    def known(self, digest: str, device: str, backend: BackendRecord) -> Known | None:
        """None if the test has other cases now. A baseline may have it once for each device."""
        twins = (one for one in self.siblings if _names(one) == _names(self.result))
        own = next((one for one in twins if one.id == f"@{device}"), self.result)
        if not (own.ledger and have_same_cases(own, digest)):
            return None
        return Known(own.ledger, self.siblings, self.processor == processor_of(backend))


def _names(result: Result) -> tuple[object, ...]:
    return result.chip, result.entry, result.dtypes


def earlier_tests(baseline: Report, planned: Sequence[Result]) -> dict[str, Earlier]:
    """By the id of each planned test. They are matched as a comparison will match their results."""
    backends = tuple(BackendRecord(name, "") for name in dict.fromkeys(r.backend for r in planned))
    return {
        pair.after.id: Earlier(pair.before, pair.siblings, processor_of(pair.backends[0]))
        for pair in pairs(baseline, replace(baseline, backends=backends, results=tuple(planned)))
        if pair.before and pair.after and keeps_its_cases(pair.siblings)
    }
