"""The valid cases of one entry: the operator's domain, narrowed by what the spec says.

`Space.form` is the main method: it gives the valid form that is nearest to a wanted shape and
answers. A *witness* is a small valid form, from which fitting.py searches for others. An attribute
that *selects* has its value fixed by the entry.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from opcert.reference.definition import Operator
from opcert.reference.domain.forms import Attr, Form, Index, Indices, Scalar
from opcert.reference.entries import completed, main_dtype, why_no_reference
from opcert.reference.evaluation import SignatureError
from opcert.reference.registry import declared_for, operators
from opcert.specs.dtypes import DTYPES, Array, DType, Shape
from opcert.specs.entry import AttrSpec, Entry
from opcert.specs.errors import InputError
from opcert.strategies.valid.choices import (
    Answerer,
    Choice,
    Chooser,
    Chosen,
    answers_by_name,
    replaying,
    with_item,
)
from opcert.strategies.valid.constraints import REFUSED, Constraints, tensors_of
from opcert.strategies.valid.fitting import MOST_ELEMENTS, Candidate, Fitter, Formed

__all__ = ["Space", "tensors_of", "variants_of", "why_untestable"]

#: Stands in for the form when a family cannot make one with the entry's attributes.
_NO_FORM = Form([])


def why_untestable(entry: Entry, operator: Operator | None = None) -> str | None:
    """Why no case of this entry can be made and judged, or None if they can.

    By default, the operator is the declared one that the entry names.
    """
    operator = operator or declared_for(entry)
    return why_no_reference(entry, operator) or Space(entry, operator=operator).why_no_case()


def variants_of(entry: Entry, operator: Operator | None) -> list[Entry]:
    """A copy of the entry for each dtype to test, if it serves all dtypes of one width.

    Such an entry, as for a copy of 16-bit elements, has its inputs marked `by_width`. Only inputs
    of plain values change dtype, since indices and scales would mean nothing in another.
    """
    by_width = {i for i, tensor in enumerate(entry.inputs) if tensor and tensor.by_width}
    if not operator or by_width <= {operator.domain.subject}:
        return entry.variants()
    if operator.domain.subject not in by_width:
        return entry.variants(by_width)
    if why_untestable(entry, operator):
        return entry.variants()
    space = Space(entry, operator=operator)
    plain_values = set(space.data + space.scalars) - set(space.indices)
    return entry.variants(by_width - plain_values)


class Space:
    """The valid shapes, forms and attributes of one entry."""

    def __init__(
        self, entry: Entry, degenerate: bool = True, operator: Operator | None = None
    ) -> None:
        """`degenerate` is whether the backend takes degenerate shapes, such as empty tensors.

        By default, the operator is the declared one that the entry names.
        """
        self.operator = operator or operators()[entry.op]
        self.family = self.operator.domain.shapes
        self.entry = entry = completed(entry, self.operator)
        #: The dtype of the main input.
        self.dtype = DTYPES[main_dtype(entry, self.operator)]
        #: For each attribute, the values that are always tested, the default first.
        self.options: dict[str, list[Any]] = {}
        #: The attributes that have only one value, since the entry selects it or does not list it.
        self.fixed: dict[str, Any] = {}
        # If the entry selects a list, only the length of that list is fixed.
        lengths: dict[str, int] = {}
        specs = {spec.name: spec for spec in entry.attrs}
        for name, attr in self.operator.domain.attrs.items():
            spec = specs.get(name)
            self.options[name] = _options(attr, spec, entry)
            if spec and spec.selects and isinstance(spec.value, list):
                lengths[name] = len(spec.value)
            elif spec is None or spec.selects:
                self.fixed[name] = self.options[name][0]
        self.defaults = {name: values[0] for name, values in self.options.items()}
        self._constraints = Constraints(self.operator, entry, self.defaults, self.fixed, lengths)
        # Caches: the witnesses by rank, and the results of `nearest_shape` and `remember`.
        self._witnesses: dict[int, list[Formed]] = {}
        self._nearest_shapes: dict[Shape, Shape] = {}
        self._forms: dict[tuple[Shape, tuple[Chosen, ...]], Form] = {}
        self.degenerate = degenerate
        # If every valid shape of the entry is degenerate, its kernel must take such shapes.
        if not degenerate and not next(self._witness_of_each_rank(), None):
            self.degenerate = True

    @property
    def allows_empty(self) -> bool:
        """Whether an axis of the main shape may have size 0."""
        return self.degenerate and self.family.empty

    @property
    def limits_shapes(self) -> bool:
        """Whether the entry limits any rank or size."""
        return self._constraints.limits_shapes

    @property
    def unvaried(self) -> tuple[str, ...]:
        """What no case varies though a caller could, such as an attribute that the entry lacks."""
        listed = {attr.name for attr in self.entry.attrs}
        unlisted = [
            f"{name}={self.defaults[name]!r}"
            for name, attr in self.operator.domain.attrs.items()
            if attr.others and name not in listed
        ]
        return *unlisted, *self.operator.domain.unvaried

    def landmarks(self, attrs: Mapping[str, Any], dtype: DType) -> Array:
        """The input values at which the operator changes its behaviour, given these attributes."""
        marks = self.operator.hints.landmarks
        return np.asarray(marks(dtype, **attrs) if callable(marks) else marks, float).ravel()

    def why_no_case(self) -> str | None:
        """Why the entry has no case that the reference takes, or None if it has one."""
        witness = next(self._witness_of_each_rank(), None)
        if witness is None:
            return self._why_no_witness()
        inputs = zip(self.entry.inputs, witness.form.inputs, strict=True)
        for i, (tensor, slot) in enumerate(inputs):
            if tensor and slot is not None and tensor.dynamic != isinstance(slot, list):
                given = "one tensor" if tensor.dynamic else "a list, so it must be dynamic"
                return f"the reference's input {i} is {given}"
        for name, value in self.fixed.items():
            attr = self.operator.domain.attrs[name]
            known = _options(attr, AttrSpec(name), self.entry)
            if isinstance(value, str) and attr.others and value not in known:
                return f"the reference does not know {name} = {value!r}"
        error = self._constraints.output_shapes(witness.form)
        if isinstance(error, SignatureError):
            return str(error)
        if isinstance(error, Exception) and None in self.entry.inputs:
            return f"the reference needs input {self.entry.inputs.index(None)}, which is left out"
        if isinstance(error, Exception) and any(attr.selects for attr in self.entry.attrs):
            return f"the reference refuses the entry's attributes: {error}"
        return None  # any other error is a mistake in the declaration, which its test reports

    def _why_no_witness(self) -> str:
        for tensor in self.entry.tensors:
            if math.prod(low for low, _ in tensor.sizes or ()) > MOST_ELEMENTS:
                return f"every case has more than {MOST_ELEMENTS:,} elements"
        return "no case in the operator's domain has the entry's shapes and attributes"

    @cached_property
    def ranks(self) -> Mapping[int, Formed]:
        """A simple valid form for each rank of main shape that has one, in ascending order."""
        return {len(witness.shape): witness for witness in self._witness_of_each_rank()}

    @property
    def form_of_highest_rank(self) -> Formed:
        """A simple valid form, for finding out which inputs and attributes the family sets."""
        return self.ranks[max(self.ranks)]

    @cached_property
    def data(self) -> list[int]:
        """The positions of the inputs that hold tensors of values."""
        slots = self._slots.items()
        return [i for i, slot in slots if tensors_of(slot) and not isinstance(slot, Scalar)]

    @cached_property
    def data_dtypes(self) -> dict[int, DType]:
        """The dtype of each input among `data`."""
        inputs = enumerate(self.entry.inputs)
        return {i: DTYPES[tensor.dtype] for i, tensor in inputs if tensor and i in self.data}

    @cached_property
    def indices(self) -> list[int]:
        """The inputs among `data` whose values are positions along an axis."""
        return [i for i, slot in self._slots.items() if isinstance(slot, Indices)]

    @cached_property
    def scalars(self) -> list[int]:
        """The positions of the one-element inputs that act as parameters."""
        return [i for i, slot in self._slots.items() if isinstance(slot, Scalar)]

    @property
    def written_out(self) -> list[int]:
        """The positions of the inputs whose values the family gives, such as axes or sizes."""
        return [i for i, slot in self._slots.items() if isinstance(slot, Index)]

    @cached_property
    def _slots(self) -> dict[int, Any]:
        """By position, how a form describes each input that some case has, such as `Data`."""
        if not self.ranks:
            reason = why_untestable(self.entry, self.operator)
            raise InputError(f"{self.entry.bin_filename}: {reason}")
        simplest = self.form_of_highest_rank
        forms = [simplest.form]
        if None in simplest.form.inputs:  # another answer may bring that input in
            for choice, answer in simplest.chosen:
                for other in choice.neighbours(answer):
                    answerer = replaying({**simplest.answers, choice.name: other})
                    forms.append(self.unconstrained_form(simplest.shape, answerer).form)
        slots: dict[int, Any] = {}
        for form in forms:
            for i, slot in enumerate(form.inputs):
                if self.entry.inputs[i] and slot is not None:
                    slots.setdefault(i, slot)
        return dict(sorted(slots.items()))

    def form(self, shape: Shape, answerer: Answerer) -> Formed:
        """A valid form, with this shape and these answers as far as the entry admits them.

        The answerer is asked each question once. `form_of` rebuilds the form from the result.
        """
        candidate = self._candidate(self.with_valid_rank(shape), answerer)
        if candidate.fits:
            return candidate.formed
        rank = len(candidate.formed.shape)
        if rank not in self._witnesses:
            self._witnesses[rank] = list(self._fitter.witnesses(self._starting_shapes(rank)))
        return self._fitter.nearest(candidate.formed, self._witnesses[rank])

    def remember(self, formed: Formed) -> None:
        """Keeps the form of a recipe, so that building its case need not derive that again."""
        self._forms[formed.shape, formed.chosen] = formed.form

    def form_of(self, shape: Shape, chosen: tuple[Chosen, ...]) -> Form:
        """The form that a recipe's shape and answers stand for."""
        known = self._forms.get((shape, chosen))
        return known or self.form(shape, replaying(answers_by_name(chosen))).form

    def unconstrained_form(self, shape: Shape, answerer: Answerer) -> Formed:
        """What the family makes of a shape, whether or not the entry admits it."""
        return self._run_family(shape, self._chooser(answerer))

    def nearest_shape(self, shape: Shape) -> Shape:
        """The nearest main shape that the entry admits."""
        if not self.limits_shapes:
            return self.with_valid_rank(shape)
        if shape not in self._nearest_shapes:
            self._nearest_shapes[shape] = self.form(shape, Choice.simplest).shape
        return self._nearest_shapes[shape]

    def with_valid_rank(self, shape: Shape) -> Shape:
        """The nearest shape that the family takes, of a rank that has valid forms.

        Surplus axes are merged into the first, and missing ones are added in front with size 1.
        """
        if len(shape) not in self.ranks:
            rank = min(self.ranks, key=lambda rank: abs(rank - len(shape)))
            if rank == 0:
                shape = ()
            elif rank < len(shape):
                merged = len(shape) - rank + 1
                shape = (math.prod(shape[:merged]), *shape[merged:])
            else:
                shape = (1,) * (rank - len(shape)) + shape
        if 0 in shape and not self.allows_empty:
            shape = tuple(size or 1 for size in shape)
        return self.family.nearest(shape)

    @property
    def _fitter(self) -> Fitter:
        return Fitter(self._candidate, least_size=0 if self.allows_empty else 1)

    def _chooser(self, answerer: Answerer) -> Chooser:
        return Chooser(answerer, self.fixed, self.degenerate, self.dtype, self.entry)

    def _run_family(self, shape: Shape, chooser: Chooser) -> Formed:
        """Calls the shape family. The form is `_NO_FORM` if a fixed attribute makes it fail."""
        try:
            form = self.family.form(shape, chooser)
        except (ArithmeticError, LookupError, TypeError, ValueError):
            if not chooser.was_overruled:
                raise
            form = _NO_FORM  # the entry fixes an axis that this rank lacks, or the like
        return Formed(shape, tuple(chooser.chosen), form)

    def _candidate(self, shape: Shape, answerer: Answerer) -> Candidate:
        """The family's form for this shape, and how far it is from meeting the entry."""
        chooser = self._chooser(answerer)
        formed = self._run_family(shape, chooser)
        if formed.form is _NO_FORM:
            return Candidate(formed, REFUSED)
        misfit = self._constraints.misfit(formed.form, self.degenerate, chooser.was_overruled)
        return Candidate(formed, misfit)

    def _witness_of_each_rank(self) -> Iterator[Formed]:
        """One valid form for each rank that has any."""
        low, high = self.family.ranks
        if self.operator.meaning.moves and not self.degenerate:
            low = max(low, 1)  # for data movement, rank 0 counts as degenerate
        for rank in range(low, high + 1):
            if witness := next(self._fitter.witnesses(self._starting_shapes(rank)), None):
                yield witness

    def _starting_shapes(self, rank: int) -> list[Shape]:
        """The small shapes from which the search for a witness starts."""
        twos = (2,) * rank
        shapes = [twos]
        # An attribute that fixes a count or a position may need some axis to be that long.
        for value in self.fixed.values():
            if type(value) is int and 2 < abs(value) + 1 <= MOST_ELEMENTS >> rank:
                shapes += [with_item(twos, axis, abs(value) + 1) for axis in range(rank)]
        shapes.append((1,) * rank)
        return list(map(self.family.nearest, shapes))


def _options(attr: Attr, spec: AttrSpec | None, entry: Entry) -> list[Any]:
    """The values of an attribute that are always tested, given what the entry says of it."""
    values = [value(entry) if callable(value) else value for value in (attr.default, *attr.others)]
    default = values[0]
    if spec is None:
        values = [default]
    elif spec.selects and isinstance(spec.value, list):
        lists = [list(value) for value in values if isinstance(value, list | tuple)]
        values = [spec.value, *(value for value in lists if len(value) == len(spec.value))]
    elif spec.selects:
        values = [spec.value]
    elif attr.others and spec.value is not None:
        values.insert(1, spec.value)
    if isinstance(default, float):  # a kernel gets a float attribute as a float32
        values = [float(np.float32(v)) if isinstance(v, int | float) else v for v in values]
    # Remove duplicates by their text, which keeps 0.0 and -0.0 apart, and works for lists.
    return list({repr(value): value for value in values}.values())
