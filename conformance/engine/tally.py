"""Counting what one test judged, what it covered, and how large the errors were.

Coverage is recorded as classes of case. A class is an aspect and a name, such as (shapes, "unit
axis"), and strategies/coverage.py says which classes a recipe is in. A crossing counts as a class
too, and is covered once all its cases have run.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from math import prod

from opcert.backends.base import Capabilities
from opcert.backends.outcome import Launches, OutcomeKind
from opcert.conformance.engine.sensitivity import Sensitivity
from opcert.conformance.judging.judge import Judgement
from opcert.conformance.judging.statistics import ErrorStatistics
from opcert.conformance.planning.limits import why_exempt, why_invalid, why_withheld
from opcert.reference.definition import OperatorCase
from opcert.reference.domain.forms import Values
from opcert.reports.records import Result
from opcert.specs.allowances import Allowance
from opcert.specs.call import Output
from opcert.specs.dtypes import Shape, is_float
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.coverage import Aspect, Class, classes_covered
from opcert.strategies.recipe import Recipe
from opcert.strategies.valid.space import Space

#: The classes that a backend with the finite-inputs allowance is not given.
_NON_FINITE = {(Aspect.VALUES, str(values)) for values in (Values.NAN, Values.INFINITY)}
#: In a report, this name stands for all the axes before those that have names.
_LEADING_AXES = "..."


class Tally:
    """The counts that go into one test's `Result`, whose fields say what each of them is."""

    def __init__(self, space: Space, recipes: Iterable[Recipe] = ()) -> None:
        self.space = space
        #: The cases that ran, and how many of them were random (or searched) and stored examples.
        self.cases = self.drawn = self.stored = 0
        #: Cases in which at least 50% of the elements were open, and cases with no element.
        self._open_cases = self._empty_cases = 0
        #: Output elements. The unsampled ones lay outside a large case's sample, and are not among
        #: `elements`. The open and the excused ones are.
        self.elements = self.open = self.excused = self._unsampled = 0
        #: The number of cases that were not run, by reason.
        self.declined = Counter[str]()
        #: The number of cases that the reference function does not take, by reason.
        self.invalid = Counter[str]()
        #: Whether any case had elements. A framework may answer an empty case without a kernel.
        self.computed = False

        #: How many cases each crossing needs, to count as covered.
        self._cases_needed = Counter(name for recipe in recipes for name in recipe.crossings)
        #: The recipe of each case that counts as coverage, with the shapes of its tensors.
        self._ran: list[tuple[Recipe, list[Shape]]] = []
        #: Classes that a recipe may name, though an allowance keeps them from the backend.
        self._left_out: set[Class] = set()

        self._errors = ErrorStatistics()
        self._sensitivity = Sensitivity()
        #: None unless the kernel's code refers to Triton kernels.
        self._launches: Launches | None = None
        self._untried: str | None = None
        self._is_interpreted = False
        #: Sentences for the report that change no verdict. It is a dict, to keep their order.
        self.remarks: dict[str, None] = {}

    @property
    def missing_evidence(self) -> tuple[str, ...]:
        """Says if Triton or CUDA kernels did not run, or not at the largest sizes."""
        missing = self._launches.what_is_missing if self._launches else None
        return tuple(filter(None, [missing, self._untried]))

    def admits(self, case: OperatorCase, capabilities: Capabilities) -> bool:
        """Whether the backend is to be given this case.

        A withheld case counts as declined, unless it is exempt (see planning/limits.py).
        """
        # The finite-inputs allowance does not apply to an operator that only moves data.
        moves = self.space.operator.meaning.moves
        if Allowance.FINITE_INPUTS in capabilities.allowances and not moves:
            self._left_out = _NON_FINITE
        if invalid := why_invalid(case):
            self.invalid[invalid] += 1
        reason = why_withheld(case, capabilities)
        if not reason:
            return True
        if not why_exempt(case, capabilities):
            self.declined[reason] += 1
        elif isinstance(case, GeneratedCase):  # its crossings are complete without it
            self._cases_needed.subtract(case.recipe.crossings)
        return False

    def add(self, judgement: Judgement, recipe: Recipe | None = None) -> None:
        """Counts a case that was run. Only one with a `recipe` adds to what the test covers."""
        outcome = judgement.outcome
        if outcome.kind is OutcomeKind.DECLINED:
            reasons = self.invalid if outcome.is_invalid else self.declined
            reasons[outcome.message] += 1
            return
        self.cases += 1
        if outcome.launches:
            self._launches = outcome.launches.joined(self._launches or outcome.launches)
        self._is_interpreted |= outcome.work > 0
        self._untried = self._untried or outcome.untried_when_large
        if outcome.remark:
            self.remarks[outcome.remark] = None
        if not judgement.case.empty:
            self.computed = True
        if recipe:
            self._ran.append((recipe, judgement.case.shapes))
            self.drawn += recipe.drawn
        self._add_elements(judgement)
        self._sensitivity.add(judgement)
        # There are no comparisons if the call failed outright.
        for output in range(len(judgement.comparisons)):
            if judgement.expected[output].has_bounds:
                self._errors.add(judgement, output)
                if recipe and self._spans_all_inputs(recipe, judgement.case):
                    self._errors.add_curve(judgement)

    def _add_elements(self, judgement: Judgement) -> None:
        """Counts a case's output elements, and the case itself if it is empty or mostly open."""
        looked_at = sum(prod(output.shape) for output in judgement.case.call.outputs)
        open = 0
        for got, comparison in zip(judgement.outputs, judgement.comparisons, strict=True):
            looked_at -= comparison.unsampled
            open += comparison.open
            self.elements += got.size - comparison.unsampled
            self._unsampled += comparison.unsampled
            self.excused += comparison.excused
        self.open += open
        if not looked_at:
            self._empty_cases += 1
        elif 2 * open >= looked_at:
            self._open_cases += 1

    def add_correct(self, output: Output) -> None:
        """Counts a case in which every element is known to be the correctly rounded result."""
        self.cases += 1
        self.computed = True
        self.elements += prod(output.shape)
        if is_float(output.dtype):
            self._errors.add_correct(prod(output.shape))

    def _spans_all_inputs(self, recipe: Recipe, case: OperatorCase) -> bool:
        """Whether a case can give the report's curve of error against input value.

        That needs values from the whole range of the dtype, default attributes, and one input and
        one output of the same shape.
        """
        if recipe.values != (Values.EVERY,) or recipe.drawn or recipe.attrs != self.space.defaults:
            return False
        return len(case.shapes) == 2 and case.shapes[0] == case.shapes[1]

    def counted(self, result: Result) -> Result:
        """The result, with all these counts filled in."""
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
            covered=self._covered(),
            sizes=self._sizes(),
            invalid_cases=self.invalid.total(),
            sensitivity=self._sensitivity.value,
            errors=self._errors.record(),
            interpreted=self._is_interpreted,
            shortcuts=tuple(sorted(map(str, self._launches.shortcuts if self._launches else ()))),
            remarks=tuple(self.remarks),
        )

    def _covered(self) -> dict[str, tuple[str, ...]]:
        """The names of the covered classes, by aspect."""
        crossed = Counter(name for recipe, _ in self._ran for name in recipe.crossings)
        needed = self._cases_needed.items()
        complete = {(Aspect.CROSSINGS, name) for name, count in needed if crossed[name] == count}
        classes = classes_covered(self.space, self._ran) | complete
        names = defaultdict(list)
        for aspect, name in sorted(classes - self._left_out):
            names[aspect].append(name)
        return {str(aspect): tuple(names[aspect]) for aspect in Aspect if aspect in names}

    def _sizes(self) -> dict[str, tuple[int, int]]:
        """The least and the greatest size of each named axis of the main shape.

        The names belong to the last axes. With the names (m, n), the shape (2, 3, 5, 7) has m = 5,
        n = 7 and "..." = 6.
        """
        names = self.space.family.names
        sizes: dict[str, list[int]] = {name: [] for name in (_LEADING_AXES, *names)}
        for recipe, _ in self._ran if names else ():
            for name, size in zip(names[::-1], recipe.shape[::-1], strict=False):
                sizes[name].append(size)
            if len(recipe.shape) > len(names):
                sizes[_LEADING_AXES].append(prod(recipe.shape[: -len(names)]))
        return {name: (min(seen), max(seen)) for name, seen in sizes.items() if seen}
