"""What is accepted for a float output under a tolerance, in place of derived bounds.

A *rule* is a tolerance (rules.py). It limits each element's distance from the *golden* value, which
is the correctly rounded result. A *joint* rule also limits a sum over the whole output, its *load*,
such as the sum of the relative errors. The *derived bounds* are opcert's own, which `Bounded`
applies. `got` is the kernel's output.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from opcert.reference.acceptance.expected import Bounded, Differences, Expected
from opcert.reference.acceptance.rules import Rule
from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.specs.dtypes import Array, DType, limits, spacing


@dataclass(frozen=True)
class Totals:
    """What a joint rule adds up over a whole output."""

    #: The load of the elements that the derived bounds do not excuse.
    counted_load: float
    #: The load of all elements.
    full_load: float
    #: The number of judged elements.
    judged: int

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.counted_load + other.counted_load,
            self.full_load + other.full_load,
            self.judged + other.judged,
        )


@dataclass(frozen=True, eq=False)
class _Deviations:
    """What a rule needs to know of each inexact element."""

    #: The correctly rounded result, and the kernel's distance from it.
    golden: Array
    error: Array
    #: Marks the elements that the derived bounds do not excuse.
    counted: Array
    totals: Totals


class Tolerated(Bounded):
    """A float result that meets a rule.

    With `excuses`, an element within the derived bounds is accepted too: it breaks the rule only
    through rounding that no kernel can avoid.
    """

    def __init__(self, real: Real, dtype: DType, flushes: bool, rule: Rule, excuses: bool) -> None:
        super().__init__(real, dtype, flushes)
        self.rule = rule
        self._derived = Bounded(real, dtype, flushes) if excuses else None

    def picked(self, flat: Array) -> Expected:
        excuses = self._derived is not None
        return Tolerated(self.real.picked(flat), self.dtype, self.flushes, self.rule, excuses)

    def intervals(self, select: Subset) -> list[Interval]:
        """The rule's interval, and also any for a flushed result and for the derived bounds."""
        golden = select(self.values).astype(self.real.precision.exact)
        limit = np.where(np.isfinite(golden), self.rule.limit(golden, self.dtype), 0)
        tolerated = self._inward(golden - limit, golden), self._inward(golden + limit, golden)
        intervals = [tolerated]
        if self.flushes:
            exact = select(self.real.value)
            intervals.append(self._flushed(tolerated, (exact, exact)))
        if self._derived:
            intervals += self._derived.intervals(select)
        return intervals

    def _inward(self, end: Array, golden: Array) -> Array:
        """Rounds one end of an interval to a value of the dtype, towards `golden`."""
        largest = limits(self.dtype).max
        end = np.where(np.isfinite(golden), end.clip(-largest, largest), end)
        step = spacing(end, self.dtype)
        return np.where(end > golden, np.floor(end / step), np.ceil(end / step)) * step

    def _compare_with_bounds(self, got: Array) -> Differences:
        return self.compare_piece(got, None)

    def compare_piece(self, got: Array, whole_totals: Callable[[], Totals] | None) -> Differences:
        """Applies the limit on each error, and then the limit on all errors together.

        If this is one piece of a larger output, `whole_totals` adds up all the pieces.
        """
        found = super()._compare_with_bounds(got)
        if not found.inexact.size:
            return found
        with np.errstate(all="ignore"):
            deviations = self._deviations(got, found)
            error, golden, counted = deviations.error, deviations.golden, deviations.counted
            totals = whole_totals() if whole_totals else deviations.totals
            rejected = np.isin(found.inexact, found.wrong)
            rejected[counted] |= self.rule.too_many(
                error[counted], golden[counted], totals.counted_load, totals.judged
            )
            # The report says how many elements the rule would reject if nothing were excused.
            breaks_rule = ~(error <= self.rule.limit(golden, self.dtype))
            breaks_rule |= self.rule.too_many(error, golden, totals.full_load, totals.judged)
        excused = int(np.count_nonzero(breaks_rule & ~counted))
        return replace(found, wrong=found.inexact[rejected], excused=excused)

    def totals(self, got: Array) -> Totals:
        """What this piece adds to the totals of its output."""
        found = super()._compare_with_bounds(got)
        if not found.inexact.size:
            return Totals(0, 0, got.size - found.open)
        with np.errstate(all="ignore"):
            return self._deviations(got, found).totals

    def _deviations(self, got: Array, found: Differences) -> _Deviations:
        """Measures each element of `found.inexact`, in that order."""
        if self._derived:
            counted = np.isin(found.inexact, self._derived.compare(got, ()).wrong)
        else:
            counted = np.ones(found.inexact.size, bool)
        select = Subset(self.shape, found.inexact)
        golden = select(self.values).astype(float)
        error = np.nan_to_num(np.abs(select(got).astype(float) - golden), nan=np.inf)
        totals = Totals(
            counted_load=self.rule.load(error[counted], golden[counted]),
            full_load=self.rule.load(error, golden),
            judged=got.size - found.open,
        )
        return _Deviations(golden, error, counted, totals)
