"""Counting what one test judged, and how large the errors were."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from math import prod

import numpy as np

from opcert.backends.base import Capabilities
from opcert.backends.outcome import Launches, OutcomeKind
from opcert.conformance.engine.sensitivity import Sensitivity
from opcert.conformance.judging.elements import worst_at
from opcert.conformance.judging.errors import BINS, ErrorCounts, largest_finite
from opcert.conformance.judging.judge import Judgement
from opcert.conformance.planning.limits import why_exempt, why_invalid, why_withheld
from opcert.reference.acceptance.expected import Bounded, Expected
from opcert.reference.arithmetic.subsets import Subset
from opcert.reference.definition import OperatorCase
from opcert.reference.domain.forms import Values
from opcert.reports.records import CurvePoint, Errors, Result, Worst
from opcert.specs.allowances import Allowance
from opcert.specs.call import Output
from opcert.specs.dtypes import Array, Shape, is_float, most_ulps, spacing
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.coverage import Aspect, Class, content_classes, present_in, structure_classes
from opcert.strategies.recipe import Recipe
from opcert.strategies.valid.space import Space

_POWERS_OF_TWO = np.exp2(np.arange(-12.0, 21.0))
#: The inputs at which one point of the error curve ends and the next begins.
_CURVE_EDGES = np.concatenate([-_POWERS_OF_TWO[::-1], [0], _POWERS_OF_TWO])
_NON_FINITE = {(Aspect.VALUES, str(values)) for values in (Values.NAN, Values.INFINITY)}


class Tally:
    def __init__(self, space: Space, recipes: Iterable[Recipe] = ()) -> None:
        self.space = space
        #: How many cases each crossing still needs.
        self._lacking = Counter(name for recipe in recipes for name in recipe.crossings)
        self.cases = self.drawn = self.stored = self.elements = self.open = self.excused = 0
        #: The number of cases that were not run, by reason.
        self.declined = Counter[str]()
        #: The same, for those that a reference function does not take.
        self.invalid = Counter[str]()
        self._sizes: dict[str, tuple[int, int]] = {}
        #: Whether any case had elements. A framework may answer an empty one with no kernel.
        self.computed = False
        self._classes: set[Class] = set()
        self._histogram = np.zeros(BINS, np.int64)
        self._open_cases = self._empty_cases = self._unmeasured = self._unmeasured_wrong = 0
        self._worst_ulp = self._worst_share = 0.0
        self._worst_at: Worst | None = None
        self._curve: tuple[CurvePoint, ...] = ()
        self._sensitivity = Sensitivity()
        self._never_run: set[Class] = set()
        self._unsampled = 0
        #: None unless the kernel's code refers to Triton kernels.
        self._launches: Launches | None = None

    @property
    def missing_evidence(self) -> tuple[str, ...]:
        missing = self._launches.what_is_missing if self._launches else None
        return (missing,) if missing else ()

    def admits(self, case: OperatorCase, capabilities: Capabilities) -> bool:
        """Whether the backend is to be given this case. One past its limits counts as declined."""
        if (
            Allowance.FINITE_INPUTS in capabilities.allowances
            and not self.space.operator.meaning.moves
        ):
            self._never_run = _NON_FINITE
        if invalid := why_invalid(case):
            self.invalid[invalid] += 1
        reason = why_withheld(case, capabilities)
        if reason and not why_exempt(case, capabilities):
            self.declined[reason] += 1
        elif reason and isinstance(case, GeneratedCase):
            self._lacking.subtract(case.recipe.crossings)
        return not reason

    def add(self, judgement: Judgement, recipe: Recipe | None = None) -> None:
        if judgement.outcome.kind is OutcomeKind.DECLINED:
            reasons = self.invalid if judgement.outcome.is_invalid else self.declined
            reasons[judgement.outcome.message] += 1
            return
        self.cases += 1
        if launches := judgement.outcome.launches:
            self._launches = launches.joined(self._launches or launches)
        self.computed |= not judgement.case.empty
        if recipe:
            self.drawn += recipe.drawn
            self._lacking.subtract(recipe.crossings)
            self._classes |= present_in(
                structure_classes(self.space, recipe), judgement.case.shapes
            )
            self._classes |= content_classes(self.space, recipe)
            self._add_sizes(recipe.shape)
        elements = sum(prod(output.shape) for output in judgement.case.call.outputs)
        elements -= sum(comparison.unsampled for comparison in judgement.comparisons)
        self._empty_cases += not elements
        self._open_cases += 2 * sum(c.open for c in judgement.comparisons) >= elements > 0
        self._sensitivity.add(judgement)
        # There are no comparisons if the call failed outright.
        for k, comparison in enumerate(judgement.comparisons):
            right, got = judgement.expected[k], judgement.outputs[k]
            self.elements += got.size - comparison.unsampled
            self._unsampled += comparison.unsampled
            self.open += comparison.open
            self.excused += comparison.excused
            if not right.has_bounds:
                continue
            self._histogram[0] += got.size - comparison.unsampled - comparison.open
            if errors := comparison.errors:
                self._add_errors(judgement, k, errors)
            if recipe and not self._curve and self._spans_all_inputs(recipe, judgement):
                self._curve = _curve(
                    judgement.case.arrays[0], got, right.whole(), comparison.wrong.listed()
                )

    def _add_sizes(self, shape: Shape) -> None:
        names = self.space.operator.domain.shapes.names
        sizes = dict(zip(names[::-1], shape[::-1], strict=False))
        if names and len(shape) > len(names):
            sizes["..."] = prod(shape[: -len(names)])
        for name, size in sizes.items():
            low, high = self._sizes.get(name, (size, size))
            self._sizes[name] = min(low, size), max(high, size)

    def _add_errors(self, judgement: Judgement, output: int, errors: ErrorCounts) -> None:
        self._histogram += errors.histogram
        self._histogram[0] -= errors.histogram.sum()
        self._unmeasured += errors.unmeasured
        self._unmeasured_wrong += errors.unmeasured_wrong
        self._worst_share = max(self._worst_share, errors.worst_share)
        if errors.worst_ulps.size > self._worst_ulp:
            got, right = judgement.outputs[output], judgement.expected[output]
            self._worst_ulp = errors.worst_ulps.size
            self._worst_at = worst_at(judgement.case, output, got, right, errors.worst_ulps.at)

    def add_correct(self, output: Output) -> None:
        """A case in which every element is known to be the correctly rounded result."""
        self.cases += 1
        self.computed = True
        self.elements += prod(output.shape)
        self._histogram[0] += prod(output.shape) * is_float(output.dtype)

    def _spans_all_inputs(self, recipe: Recipe, judgement: Judgement) -> bool:
        """Whether a case spans all inputs of an elementwise operator at its defaults."""
        shapes = judgement.case.shapes
        spans = recipe.values == (Values.EVERY,) and recipe.attrs == self.space.defaults
        return spans and not recipe.drawn and len(shapes) == 2 and shapes[0] == shapes[1]

    def counted(self, result: Result) -> Result:
        covered = defaultdict(list)
        whole = {(Aspect.CROSSINGS, name) for name, count in self._lacking.items() if not count}
        for aspect, name in sorted((self._classes | whole) - self._never_run):
            covered[aspect].append(name)
        histogram, names = tuple(self._histogram.tolist()), self.space.operator.domain.shapes.names
        errors = Errors(
            *(_brief(self._worst_ulp), _brief(self._worst_share), histogram, self._curve),
            *(self._worst_at, self._unmeasured, self._unmeasured_wrong),
        )
        return replace(
            result,
            cases=self.cases,
            drawn_cases=self.drawn,
            stored_cases=self.stored,
            declined_cases=self.declined.total(),
            elements=self.elements,
            open_elements=self.open,
            unsampled_elements=self._unsampled,
            open_cases=self._open_cases,
            empty_cases=self._empty_cases,
            excused_elements=self.excused,
            covered={str(aspect): tuple(covered[aspect]) for aspect in Aspect if aspect in covered},
            sizes={n: self._sizes[n] for n in ("...", *names) if n in self._sizes},
            invalid_cases=self.invalid.total(),
            sensitivity=self._sensitivity.value,
            errors=errors if any(histogram) else None,
        )


def _curve(x: Array, got: Array, right: Expected, wrong: Array) -> tuple[CurvePoint, ...]:
    assert isinstance(right, Bounded)
    select = Subset(right.shape, np.arange(got.size))
    with np.errstate(all="ignore"):
        inputs, exact = x.ravel().astype(float), right.real.value.ravel()
        ulp = spacing(exact, right.dtype)
        reaches = [np.fmax(hi - exact, exact - lo) for lo, hi in right.intervals(select)]
        errors, allowed = (
            np.abs(got.ravel().astype(float) - exact) / ulp,
            np.fmax.reduce(reaches) / ulp,
        )
    shown = (
        np.isfinite(inputs) & ~select.open & ~select(False if right.open is None else right.open)
    )
    bins = np.searchsorted(_CURVE_EDGES, inputs)
    failing = np.bincount(bins[wrong[shown[wrong]]], minlength=_CURVE_EDGES.size + 1)
    members = ((k, np.flatnonzero(shown & (bins == k))) for k in np.unique(bins[shown]))
    return tuple(
        CurvePoint(
            _brief(inputs[i].min()),
            _brief(inputs[i].max()),
            _brief(errors[i].max(initial=0, where=errors[i] <= most_ulps(right.dtype))),
            _brief(largest_finite(allowed[i])),
            int(failing[k]),
        )
        for k, i in members
    )


def _brief(value: float) -> float:
    return float(f"{min(max(value, -1e308), 1e308):.4g}")
