"""What a baseline says of each test that is about to run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from opcert.reports.diff.known import Known, keeps_its_cases, processor_of
from opcert.reports.diff.pairing import pairs
from opcert.reports.records import BackendRecord, CaseSeed, Report, Result


@dataclass(frozen=True)
class Earlier:
    """A test in a baseline, where its operator has known faults."""

    result: Result
    #: All the results for its backend and operator.
    siblings: Sequence[Result]
    processor: str

    @property
    def draw(self) -> CaseSeed | None:
        return self.result.ledger.draw if self.result.ledger else None

    def known(self, digest: str, device: str, backend: BackendRecord) -> Known | None:
        """What the baseline says of each case. None if the test has other cases now."""
        is_same_processor = self.processor == processor_of(backend)
        return Known.of(self._result_on(device), self.siblings, digest, is_same_processor)

    def _result_on(self, device: str) -> Result:
        """A baseline may have the test once for each device."""
        for sibling in self.siblings:
            if sibling.device_in_id == device and _identity(sibling) == _identity(self.result):
                return sibling
        return self.result


def _identity(result: Result) -> tuple[object, ...]:
    return result.chip, result.entry, result.dtypes


def earlier_tests(baseline: Report, planned: Sequence[Result]) -> dict[str, Earlier]:
    """By the id of each planned test. They are matched as a comparison will match their results."""
    names = dict.fromkeys(result.backend for result in planned)
    backends = tuple(BackendRecord(name, target="") for name in names)
    coming_report = replace(baseline, backends=backends, results=tuple(planned))
    earlier = {}
    for pair in pairs(baseline, coming_report):
        if pair.before and pair.after and keeps_its_cases(pair.siblings):
            old_backend, _ = pair.backends
            earlier[pair.after.id] = Earlier(pair.before, pair.siblings, processor_of(old_backend))
    return earlier
