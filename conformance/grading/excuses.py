"""Which allowances are the cause of a fault, so that a failure can say "this is TF32"."""

from collections.abc import Collection, Iterator

from opcert.conformance.grading.narrower.causes import is_cause, shows_on_ordinary_values
from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.grading.probe import Probe
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import wrong_under
from opcert.reference.left_out import beyond_tiling, has_non_finite_input
from opcert.specs.allowances import WIDER_BOUNDS, Allowance
from opcert.specs.dtypes import DTYPES, is_float


class Excuses:
    """What has excused every failing case of one fault so far."""

    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._offered = [one for one in WIDER_BOUNDS if one not in probe.accuracy.allowances]
        #: Those that are enough alone.
        self._alone = list(self._offered)
        #: Some that are enough together, or None if all of them are not.
        self._together: set[Allowance] | None = set()
        #: Those whose bounds are wide enough, though their arithmetic is not at fault.
        self._not_causes: set[Allowance] = set()
        self._non_finite = self._beyond_tiling = True

    def add(self, finding: Finding) -> None:
        self._non_finite = self._non_finite and has_non_finite_input(finding.case)
        self._beyond_tiling = self._beyond_tiling and bool(beyond_tiling(finding.case))
        if self._together is not None:
            self._together = self._enlarged(self._together, finding)
        possible = self._alone if self._together else []
        self._alone = [one for one in possible if self._passes(finding, [one])]
        controls = Controls(finding, self._probe)
        for one in sorted({*self._alone, *(self._together or ())} - self._not_causes):
            others = set() if one in self._alone else (self._together or set()) - {one}
            if not is_cause(one, others, finding, controls):
                self._not_causes.add(one)
        if len(self._alone) > 1:  # TF32 loses the least subnormals, for one, as flushing does
            self._alone.sort(key=lambda one: not shows_on_ordinary_values(one, controls))

    def _enlarged(self, needed: set[Allowance], finding: Finding) -> set[Allowance] | None:
        if self._passes(finding, needed):
            return needed
        chosen = set(self._offered)
        if not self._passes(finding, chosen):
            return None
        for one in reversed(self._offered):
            if one not in needed and self._passes(finding, chosen - {one}):
                chosen.remove(one)
        return chosen

    def _passes(self, finding: Finding, more: Collection[Allowance]) -> bool:
        if finding.wrong is None or not more:
            return False
        return not wrong_under(finding, self._probe.accuracy.allowing(more)).any()

    def options(self) -> list[list[Allowance]]:
        """The sets of allowances that may be the cause, the likeliest first."""
        options = [[one] for one in self._alone] + [sorted(self._together or ())]
        return [some for some in options if some and self._not_causes.isdisjoint(some)]

    def facts(self, example: Finding) -> Iterator[str]:
        """Each holds for the shrunk example too."""
        if enough := next((some for some in self.options() if self._passes(example, some)), None):
            fact = f"every wrong element would pass under --allow {','.join(enough)}"
            if enough == [Allowance.FLUSHED_SUBNORMALS]:
                floats = [name for name in example.case.call.entry.dtypes if is_float(DTYPES[name])]
                fact += f", or if flushes_subnormals named {' and '.join(floats)}"
            yield fact
        if self._non_finite and has_non_finite_input(example.case):
            yield (
                "every failing case has NaN or an infinity among its inputs, "
                "and --allow finite-inputs leaves such values out"
            )
        if self._beyond_tiling and (reason := beyond_tiling(example.case)):
            yield (
                f"CANN's tiling refuses every failing case ({reason}), "
                "and --allow cann-tiling leaves such cases out"
            )
