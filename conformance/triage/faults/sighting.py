"""A finding, described well enough to ask which fault each of its wrong elements comes from."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from opcert.conformance.judging.elements import lined_up
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import wrong_under
from opcert.conformance.triage.facts.cases import Outline
from opcert.conformance.triage.faults.traits import Trait, traits_of
from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.reference.arithmetic.subsets import Subset
from opcert.reports.records import FailureKind, Severity
from opcert.specs.dtypes import Array, Kind, is_float, kind_of, limits, spacing, subnormal
from opcert.strategies.space import Space

#: An error is small if it is within 4 ULP of bfloat16, the coarsest dtype that kernels compute in.
_SMALL_ULPS = 4
_SMALL_SHARE = _SMALL_ULPS * 2.0**-7
#: A result counts as the end of its dtype's range within this factor of it.
_NEAR_THE_END = 16

#: From the least to the most severe. An element's grade is its place here.
GRADES = tuple(reversed(Severity))


class Symptom(StrEnum):
    """What the kernel gave at a wrong element. One that is nearly right can also be another."""

    WRONG_NUMBER = "a wrong number"
    UNWRITTEN = "an unwritten element"
    ZERO = "zero"
    NAN = "NaN"
    INFINITY = "infinity"
    SIGN_OF_ZERO = "the wrong sign of zero"
    SMALL_ERROR = "a small error"


@dataclass(frozen=True, eq=False)
class Sighting:
    """Each array has an item for each wrong element, or one item if the finding has no elements."""

    finding: Finding
    traits: frozenset[Trait]
    #: Which elements show each symptom, and which have each special value as an input or result.
    symptoms: Mapping[str, Array]
    specials: Mapping[str, Array]
    grades: Array
    #: The relative error. Only its order of magnitude matters.
    errors: Array
    #: Which elements are as arithmetic in the tensors' own 16 bits might leave them.
    narrow: Array

    @classmethod
    def of(cls, finding: Finding, space: Space, accuracy: Accuracy) -> "Sighting":
        traits = traits_of(Outline.of(finding.case), space)
        if finding.wrong is None:
            gross, one = np.array([GRADES.index(Severity.GROSS)]), np.ones(1, bool)
            return cls(finding, traits, {_cause(finding): one}, {}, gross, np.ones(1), ~one)
        with np.errstate(all="ignore"):
            elements = _Elements(finding, space, accuracy)
            symptoms = {name: marks for name, marks in elements.symptoms() if marks.any()}
            specials = {name: marks for name, marks in elements.specials() if marks.any()}
            grades = elements.grades(symptoms, specials)
        return cls(finding, traits, symptoms, specials, grades, elements.errors, elements.narrow)

    @property
    def everything(self) -> Array:
        return np.ones(self.grades.size, bool)

    def showing(self, symptom: str) -> Array:
        return self.symptoms.get(symptom, ~self.everything)

    @property
    def from_nan(self) -> Array:
        """Marks the elements that a NaN input should have reached."""
        nothing = ~self.everything
        marks = [shown for name, shown in self.specials.items() if is_nan_input(name)]
        reached = self.specials.get("NaN as the result", nothing)
        return np.asarray(np.logical_or.reduce([nothing, *marks]) & reached)

    @property
    def complexity(self) -> tuple[int, int]:
        return len({trait.need for trait in self.traits}), self.finding.case.elements

    def clearest_symptom(self, marks: Array) -> tuple[bool, str]:
        """Whether all these elements have two symptoms, and the symptom to follow up."""
        single = marks & (np.sum(list(self.symptoms.values()), axis=0) == 1)
        among = single if single.any() else marks
        return not single.any(), next(s for s, shown in self.symptoms.items() if shown[among].any())


def is_nan_input(special: str) -> bool:
    return special.startswith("NaN in ")


def _cause(finding: Finding) -> str:
    """What tells two failures of one kind apart, without the numbers that differ between calls."""
    if finding.kind in (FailureKind.SHAPE, FailureKind.TIMEOUT):
        return str(finding.kind)
    words = finding.message.partition("\n")[0]
    if finding.kind is FailureKind.EXCEPTION:
        words = re.sub(r"[\[(][^\])]*[\])]", "(...)", words)  # such as a shape
    if finding.kind in (FailureKind.EXCEPTION, FailureKind.OUT_OF_BOUNDS):
        words = re.sub(r"-?\b(0x[0-9a-f]+|\d[\d,.e+-]*|inf|nan)\b", "N", words)
    return words.partition(", first at")[0][:120]


class _Elements:
    """The wrong elements of one finding."""

    def __init__(self, finding: Finding, space: Space, accuracy: Accuracy) -> None:
        assert finding.wrong is not None
        self.finding, self.space, self.accuracy = finding, space, accuracy
        expected = finding.expected[finding.output]
        self.dtype, self.count = expected.dtype, finding.wrong.size
        self.select = Subset(expected.shape, finding.wrong)
        self.values = expected.values_at(finding.wrong)
        self.got, self.right = self._numbers(self.select(finding.got)), self._numbers(self.values)
        self.exact = self.right
        if expected.has_bounds:
            self.exact = self._numbers(expected.exact_at(finding.wrong))
        errors = np.abs(self.got - self.exact) / np.abs(self.exact)
        self.errors = np.nan_to_num(errors, nan=np.inf, posinf=np.inf)
        self.narrow = np.zeros(self.count, bool)
        relaxed = replace(accuracy, profile=Profile.RELAXED, tolerance=None)
        looser = relaxed.precision(space.entry).working != accuracy.precision(space.entry).working
        if looser and not space.operator.moves:
            self.narrow = ~wrong_under(finding, relaxed)

    def _numbers(self, chosen: Array) -> Array:
        chosen = np.abs(chosen) if kind_of(chosen.dtype) is Kind.COMPLEX else chosen
        return np.broadcast_to(chosen.astype(float), self.count)

    def symptoms(self) -> Iterator[tuple[str, Array]]:
        got, right = self.got, self.right
        if self.finding.is_unwritten:
            yield Symptom.UNWRITTEN, np.ones(self.count, bool)
            return
        if kind_of(self.dtype) is Kind.BOOL:  # false is as likely as true, so zero says nothing
            yield Symptom.WRONG_NUMBER, np.ones(self.count, bool)
            return
        named = {
            Symptom.ZERO: (got == 0) & (right != 0),
            Symptom.NAN: np.isnan(got),
            Symptom.INFINITY: np.isinf(got),
            Symptom.SIGN_OF_ZERO: (got == 0) & (right == 0),
            Symptom.SMALL_ERROR: self._small() & ((got != 0) | (right != 0)),
        }
        yield Symptom.WRONG_NUMBER, ~np.logical_or.reduce(list(named.values()))
        yield from named.items()

    def _small(self) -> Array:
        """Nearly right, or as far off as 16-bit arithmetic can be where terms cancel."""
        if not is_float(self.dtype):
            return np.zeros(self.count, bool)
        end = limits(self.dtype).max
        distance = np.abs(self.got.clip(-end, end) - self.exact)
        allowed = np.where(np.isinf(self.got), 0, _SMALL_SHARE * np.abs(self.exact))
        if not self.space.operator.moves:
            allowed = np.maximum(allowed, _SMALL_ULPS * spacing(self.exact, self.dtype))
        finite = np.isfinite(self.got) & np.isfinite(self.right)
        return np.asarray(
            ((distance <= allowed) & np.isfinite(self.exact)) | (finite & self.narrow)
        )

    def specials(self) -> Iterator[tuple[str, Array]]:
        for name, marks in _special_values(self.values):
            yield f"{name} as the result", np.broadcast_to(marks, self.count)
        case, entry = self.finding.case, self.space.entry
        columns = dict(lined_up(case, self.space, self.finding.output))
        for slot, x in zip(case.slots, case.call.inputs, strict=True):
            i, holds_values = slot.position, (*self.space.data, *self.space.scalars)
            if x is None or i not in holds_values or self.space.operator.moves:
                continue
            tensor = entry.inputs[i]
            for name, marks in _special_values(self.select(columns[i]) if i in columns else x):
                reached = marks if i in columns else marks.any()
                label = f"{name} in {(tensor and tensor.name) or f'input {i}'}"
                yield label, np.broadcast_to(reached, self.count)

    def grades(self, symptoms: Mapping[str, Array], specials: Mapping[str, Array]) -> Array:
        nothing = np.zeros(self.count, bool)
        special = np.logical_or.reduce(
            [symptoms.get(Symptom.SIGN_OF_ZERO, nothing), *specials.values()]
        )
        if is_float(self.dtype):
            special |= np.isinf(self.got) & (
                abs(self.right) > limits(self.dtype).max / _NEAR_THE_END
            )
        if Symptom.UNWRITTEN in symptoms:
            special = nothing
        small = symptoms.get(Symptom.SMALL_ERROR, nothing)
        choices = [GRADES.index(Severity.SMALL), GRADES.index(Severity.SPECIAL_VALUES)]
        return np.select([small, special], choices, GRADES.index(Severity.GROSS)).astype(np.int8)


def _special_values(array: Array) -> Iterator[tuple[str, Array]]:
    if is_float(array.dtype):
        yield "NaN", np.isnan(array)
        yield "an infinity", np.isinf(array)
        yield "a subnormal", subnormal(array)
