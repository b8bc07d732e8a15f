"""Which allowances are the cause of a fault, so that a failure can say "this is TF32".

An allowance is named only if it passes two tests. Its wider bounds must accept every failing case,
and narrower/causes.py must find that its shortcut is really what the kernel takes.

An *excuse* is an allowance, or a set of them, under which the fault would not be reported. Two
allowances widen no bounds, and skip cases instead: `finite-inputs`, and `cann-tiling`. The second
skips the calls that CANN, the software of Ascend chips, refuses to launch.
"""

from collections.abc import Collection, Iterator

from opcert.conformance.grading.narrower.causes import is_cause, shows_on_ordinary_values
from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.grading.narrower.exact_data import float_dtypes
from opcert.conformance.grading.probe import Probe
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import wrong_under
from opcert.reference.left_out import beyond_tiling, has_non_finite_input
from opcert.specs.allowances import WIDER_BOUNDS, Allowance


class Excuses:
    """The allowances that would have excused every failing case of one fault so far."""

    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        #: The allowances that widen bounds, and that the test does not have yet.
        self._offered = [name for name in WIDER_BOUNDS if name not in probe.accuracy.allowances]
        #: The allowances that each accept every failing case so far, without any other.
        self._alone = list(self._offered)
        #: A small set of allowances that together accept every failing case so far. It is empty
        #: before the first case, and None if even all the offered ones together are not enough.
        self._together: set[Allowance] | None = set()
        #: The bounds of these are wide enough, but their shortcut is not what the kernel takes.
        self._not_causes: set[Allowance] = set()
        # Whether `finite-inputs`, and whether `cann-tiling`, would skip every failing case so far.
        self._all_have_non_finite_inputs = True
        self._all_are_beyond_tiling = True

    def add(self, finding: Finding, is_small: bool = False) -> None:
        """Takes in one more failing case, and keeps only the excuses that apply to it too.

        `is_small` says that its severity is `small`, which lets `is_cause` skip one test.
        """
        if self._all_have_non_finite_inputs:
            self._all_have_non_finite_inputs = has_non_finite_input(finding.case)
        if self._all_are_beyond_tiling:
            self._all_are_beyond_tiling = bool(beyond_tiling(finding.case))

        # First test: do the wider bounds accept this case?
        if self._together is not None:
            self._together = self._enough_for(finding, self._together)
        if not self._together:
            self._alone = []
            return
        self._alone = [
            name
            for name in self._alone
            if self._together == {name} or self._passes(finding, [name])
        ]

        # Second test: does the kernel really take the shortcut?
        controls = Controls(finding, self._probe)
        for name in sorted({*self._alone, *self._together} - self._not_causes):
            others = set() if name in self._alone else self._together - {name}
            if not is_cause(name, others, finding, controls, is_small):
                self._not_causes.add(name)
        if len(self._alone) > 1:
            # TF32 and flushing both lose the least subnormals, for example. If the kernel needs
            # one of them on ordinary values too, that one is the likelier cause.
            self._alone.sort(key=lambda name: not shows_on_ordinary_values(name, controls))

    def options(self) -> list[list[Allowance]]:
        """The sets of allowances that may be the cause, the likeliest first."""
        options = [[name] for name in self._alone]
        if self._together:
            options.append(sorted(self._together))
        return [option for option in options if self._not_causes.isdisjoint(option)]

    def facts(self, example: Finding) -> Iterator[str]:
        """Sentences for the report, one for each excuse that applies to the shrunk example too."""
        enough = next((option for option in self.options() if self._passes(example, option)), None)
        if enough:
            fact = f"every wrong element would pass under --allow {','.join(enough)}"
            if enough == [Allowance.FLUSHED_SUBNORMALS]:
                floats = " and ".join(float_dtypes(example.case))
                fact += f", or if flushes_subnormals named {floats}"
            yield fact
        if self._all_have_non_finite_inputs and has_non_finite_input(example.case):
            yield (
                "every failing case has NaN or an infinity among its inputs, "
                "and --allow finite-inputs leaves such values out"
            )
        if self._all_are_beyond_tiling and (reason := beyond_tiling(example.case)):
            yield (
                f"CANN's tiling refuses every failing case ({reason}), "
                "and --allow cann-tiling leaves such cases out"
            )

    def _enough_for(self, finding: Finding, needed: set[Allowance]) -> set[Allowance] | None:
        """Adds to `needed` as few allowances as let the finding pass. None if no set does."""
        if self._passes(finding, needed):
            return needed
        chosen = set(self._offered)
        if not self._passes(finding, chosen):
            return None
        for name in reversed(self._offered):
            if name not in needed and self._passes(finding, chosen - {name}):
                chosen.remove(name)
        return chosen

    def _passes(self, finding: Finding, allowances: Collection[Allowance]) -> bool:
        """Whether these allowances would accept every wrong element of the finding."""
        if finding.wrong is None or not allowances:
            return False
        return not wrong_under(finding, self._probe.accuracy.allowing(allowances)).any()
