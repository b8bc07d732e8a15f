"""Controls: a failing case run again with other values, to see which of them its fault needs.

For example, if a case passes once its NaNs are replaced, then the fault needs a NaN. The new values
are made by strategies/shrinking/variants.py.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from opcert.backends.outcome import Outcome
from opcert.conformance.grading.probe import Probe
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.examples.file import can_store
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.shrinking.cuts import contiguous
from opcert.strategies.shrinking.variants import Marker, Variants

T = TypeVar("T")

#: The results of the controls for each failing call. All findings of that call share them.
_RESULTS = WeakKeyDictionary[Outcome, dict[Hashable, Any]]()


class Controls:
    """The controls for one finding. Each runs when it is first asked for, and gives its judgement.

    A control gives None if it cannot be run, as for a stored example or a very large case.
    """

    def __init__(self, finding: Finding, probe: Probe) -> None:
        self.space, self.accuracy = probe.space, probe.accuracy
        self._probe = probe
        self._outcome = finding.outcome
        self._results = _RESULTS.setdefault(finding.outcome, {})
        case = finding.case
        #: The failing case, or None if it cannot be varied.
        self.case = case if isinstance(case, GeneratedCase) and can_store(case) else None

    def again(self) -> Judgement | None:
        """Repeats the call unchanged. None if the outputs have the same bits, as is usual."""
        return self._repeat("again", vary=replace)  # with no changes, `replace` makes a copy

    def contiguous(self) -> Judgement | None:
        """As `again`, with contiguous inputs in place of views. None if the case has no view."""
        return self._repeat("contiguous", contiguous) if self.case and self.case.strided else None

    def without(self, *markers: Marker) -> Judgement | None:
        """Runs with an ordinary value in place of each that a marker, such as `is_nan`, picks."""
        return self._run(markers, lambda case: self._variants(case).without(markers))

    def ordinary(self) -> Judgement | None:
        """Runs with random floats from -5 to 5, on which most formulas are well-conditioned."""
        return self._run("ordinary", lambda case: self._variants(case).ordinary())

    def shortened(self, accuracy: Accuracy) -> Judgement | None:
        """Runs with floats truncated so that they are exact in TF32, and judges by `accuracy`."""

        def run() -> Judgement | None:
            if not self.case:
                return None
            return self._probe.run(Variants(self.case, self.space, accuracy).shortened(), accuracy)

        return self.once(("shortened", accuracy), run)

    def balanced(self, longest: int | None = None) -> Judgement | None:
        """Runs with small integers whose mean is near 0, and whose sums are exact in 16 bits.

        With `longest`, each axis is first cut to that length.
        """
        return self._run(("balanced", longest), lambda case: self._variants(case).balanced(longest))

    def once(self, name: Hashable, compute: Callable[[], T]) -> T:
        """The result of `compute`, cached under `name` for all findings of the failing call."""
        if name not in self._results:
            self._results[name] = compute()
        result: T = self._results[name]
        return result

    def _variants(self, case: GeneratedCase) -> Variants:
        return Variants(case, self.space, self.accuracy)

    def _repeat(
        self, name: Hashable, vary: Callable[[GeneratedCase], GeneratedCase]
    ) -> Judgement | None:
        """As `_run`, for a `vary` that keeps the values. The same outputs are not judged twice."""
        case, first = self.case, self._outcome
        return self.once(name, lambda: self._probe.repeat(vary(case), first) if case else None)

    def _run(
        self, name: Hashable, vary: Callable[[GeneratedCase], GeneratedCase]
    ) -> Judgement | None:
        """Runs `vary(case)` on the backend and judges it, once for each `name`."""
        return self.once(name, lambda: self._probe.run(vary(self.case)) if self.case else None)
