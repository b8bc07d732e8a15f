"""Controls: a failing case run again with other values, to see which of them its fault needs."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from opcert.backends.outcome import Outcome
from opcert.conformance.grading.probe import Probe
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement
from opcert.reports.examples.file import can_store
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.shrinking.cuts import contiguous
from opcert.strategies.shrinking.variants import Marker, Variants

T = TypeVar("T")

#: One call may have many findings, and each control runs once for them all.
_RUN = WeakKeyDictionary[Outcome, dict[Hashable, Any]]()


class Controls:
    """Each gives None if it cannot be run, as for a stored example or a very large case."""

    def __init__(self, finding: Finding, probe: Probe) -> None:
        self.space, self.accuracy = probe.space, probe.accuracy
        self._probe, self._known = probe, _RUN.setdefault(finding.outcome, {})
        case = finding.case
        #: The case, if it can be varied.
        self.case = case if isinstance(case, GeneratedCase) and can_store(case) else None

    def again(self) -> Judgement | None:
        return self._run("again", replace)

    def contiguous(self) -> Judgement | None:
        return self._run("contiguous", contiguous) if self.case and self.case.strided else None

    def without(self, *markers: Marker) -> Judgement | None:
        return self._run(markers, lambda case: self._variants(case).without(markers))

    def ordinary(self) -> Judgement | None:
        return self._run("ordinary", lambda case: self._variants(case).ordinary())

    def shortened(self) -> Judgement | None:
        return self._run("shortened", lambda case: self._variants(case).shortened())

    def balanced(self, longest: int | None = None) -> Judgement | None:
        return self._run(("balanced", longest), lambda case: self._variants(case).balanced(longest))

    def once(self, name: Hashable, compute: Callable[[], T]) -> T:
        """What `compute` gave when any finding of the same call first asked for it."""
        if name not in self._known:
            self._known[name] = compute()
        result: T = self._known[name]
        return result

    def _variants(self, case: GeneratedCase) -> Variants:
        return Variants(case, self.space, self.accuracy)

    def _run(
        self, name: Hashable, vary: Callable[[GeneratedCase], GeneratedCase]
    ) -> Judgement | None:
        return self.once(name, lambda: self._probe.run(vary(self.case)) if self.case else None)
