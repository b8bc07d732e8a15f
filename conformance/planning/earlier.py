"""What a baseline says of each test that is about to run.

A baseline is the record of an earlier run's known faults. If an operator had faults in it, or
declined cases, its tests run the baseline's cases again, and are compared case by case.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from opcert.reports.diff.known import Known, keeps_its_cases, processor_of
from opcert.reports.diff.pairing import pairs
from opcert.reports.records import BackendRecord, CaseSeed, Report, Result


@dataclass(frozen=True)
class Earlier:
    """One test as the baseline has it."""

    result: Result
    #: All the baseline's results for the same backend and operator, this one included.
    siblings: Sequence[Result]
    #: The processor that the baseline's backend ran on.
    processor: str

    @property
    def draw(self) -> CaseSeed | None:
        """The seed that makes the baseline's cases again, or None if it recorded none."""
        return self.result.ledger.draw if self.result.ledger else None

    def known(self, digest: str, device: str, backend: BackendRecord) -> Known | None:
        """What the baseline says of each case. None if the test has other cases now.

        `digest` is the hash of the test's cases in this run.
        """
        is_same_processor = self.processor == processor_of(backend)
        return Known.of(self._result_on(device), self.siblings, digest, is_same_processor)

    def _result_on(self, device: str) -> Result:
        """This test's result on this device, if the baseline has one for each device.

        Otherwise it is the result that was matched.
        """
        for sibling in self.siblings:
            if sibling.device_in_id == device and _identity(sibling) == _identity(self.result):
                return sibling
        return self.result


def _identity(result: Result) -> tuple[object, ...]:
    """What makes two results of one backend and operator the same test, on any device."""
    return result.chip, result.entry, result.dtypes


def earlier_tests(baseline: Report, planned: Sequence[Result]) -> dict[str, Earlier]:
    """The baseline's record of each planned test that must repeat its cases, by the test's id.

    `planned` has an empty result for each test. These are put in a stand-in for the coming report,
    so that they are matched with the baseline by the same rule as the real results will be.
    """
    names = dict.fromkeys(result.backend for result in planned)
    backends = tuple(BackendRecord(name, target="") for name in names)
    coming_report = replace(baseline, backends=backends, results=tuple(planned))
    earlier = {}
    for pair in pairs(baseline, coming_report):
        if pair.before and pair.after and keeps_its_cases(pair.siblings):
            old_backend, _ = pair.backends
            earlier[pair.after.id] = Earlier(pair.before, pair.siblings, processor_of(old_backend))
    return earlier
