"""The valid cases of one entry: the operator's domain, narrowed by what the spec says."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from opcert.reference.definition import Operator
from opcert.reference.domain.forms import Attr, Form, Indices, Scalar
from opcert.reference.entries import completed, main_dtype, why_no_reference
from opcert.reference.evaluation import SignatureError
from opcert.reference.registry import declared_for, operators
from opcert.specs.dtypes import DTYPES, Array, DType, Shape
from opcert.specs.entry import AttrSpec, Entry
from opcert.specs.errors import InputError
from opcert.strategies.valid.choices import Choice, Chooser, RandInt, Source, replaying
from opcert.strategies.valid.constraints import REFUSED, Constraints, tensors_of
from opcert.strategies.valid.fitting import MOST_ELEMENTS, Fit, Fitter, Formed

__all__ = ["Formed", "Space", "tensors_of", "variants_of", "why_untestable"]

_NO_FORM = Form([])


def why_untestable(entry: Entry, operator: Operator | None = None) -> str | None:
    """Why no case of this entry can be made and judged, or None if they can.

    By default, the operator is the declared one that the entry names.
    """
    operator = operator or declared_for(entry)
    return why_no_reference(entry, operator) or Space(entry, operator=operator).why_no_case()


def variants_of(entry: Entry, operator: Operator | None) -> list[Entry]:
    """An entry once for each dtype to test. Indices and scales mean nothing in another dtype."""
    marked = {i for i, tensor in enumerate(entry.inputs) if tensor and tensor.by_width}
    if not operator or marked <= {operator.domain.subject}:
        return entry.variants()
    if operator.domain.subject not in marked:
        return entry.variants(marked)
    if why_untestable(entry, operator):
        return entry.variants()
    space = Space(entry, operator=operator)
    values = set(space.data + space.scalars) - set(space.indices)
    return entry.variants(marked - values)


class Space:
    def __init__(
        self, entry: Entry, degenerate: bool = True, operator: Operator | None = None
    ) -> None:
        """By default, the operator is the declared one that the entry names."""
        self.operator = operator or operators()[entry.op]
        self.entry = entry = completed(entry, self.operator)
        self._dtype = DTYPES[main_dtype(entry, self.operator)]
        #: For each attribute, the values that are always tested, the default first.
        self.options: dict[str, list[Any]] = {}
        #: The attributes that have one value only: the entry selects it, or lacks the attribute.
        self.fixed: dict[str, Any] = {}
        lengths: dict[str, int] = {}
        listed = {attr.name: attr for attr in entry.attrs}
        for name, attr in self.operator.domain.attrs.items():
            own = listed.get(name)
            self.options[name] = _options(attr, own, entry)
            if own and own.selects and isinstance(own.value, list):
                lengths[name] = len(own.value)
            elif own is None or own.selects:
                self.fixed[name] = self.options[name][0]
        self.defaults = {name: values[0] for name, values in self.options.items()}
        self._constraints = Constraints(self.operator, entry, self.defaults, self.fixed, lengths)
        self._witnesses: dict[int, list[Formed]] = {}
        self._fitted: dict[Shape, Shape] = {}
        self.degenerate = degenerate
        # A kernel that the spec lists for degenerate shapes alone must take them.
        if not degenerate and not next(self._survey(), None):
            self.degenerate = True

    @property
    def empty(self) -> bool:
        """Whether an axis of the main shape may have size 0."""
        return self.degenerate and self.operator.domain.shapes.empty

    @property
    def unvaried(self) -> tuple[str, ...]:
        """What a kernel could ignore unseen, such as an attribute that the entry does not list."""
        listed = {attr.name for attr in self.entry.attrs}
        unlisted = (name for name, attr in self.operator.domain.attrs.items() if attr.others)
        attrs = (f"{name}={self.defaults[name]!r}" for name in unlisted if name not in listed)
        return *attrs, *self.operator.domain.unvaried

    def sample_attrs(self, randint: RandInt) -> dict[str, Any]:
        def sample(name: str, attr: Attr) -> Any:
            options = self.options[name]
            if name in self.fixed or not attr.magnitudes or randint(0, 2) < 2:
                return options[randint(0, len(options) - 1)]
            low, high = map(math.log, attr.magnitudes)
            if not randint(0, 1):  # half of them of everyday size
                low, high = min(max(low, -3), high), max(min(high, 3), low)
            sign = -1 if attr.signed and randint(0, 1) else 1
            return _plain(sign * math.exp(low + (high - low) * randint(0, 4095) / 4095), 0.0)

        return {name: sample(name, attr) for name, attr in self.operator.domain.attrs.items()}

    def landmarks(self, attrs: Mapping[str, Any], dtype: DType) -> Array:
        marks = self.operator.hints.landmarks
        return np.asarray(marks(dtype, **attrs) if callable(marks) else marks, float).ravel()

    def why_no_case(self) -> str | None:
        witness = next(self._survey(), None)
        if witness is None:
            return self._why_no_witness()
        for i, (tensor, slot) in enumerate(
            zip(self.entry.inputs, witness.form.inputs, strict=True)
        ):
            if tensor and slot is not None and tensor.dynamic != isinstance(slot, list):
                given = "one tensor" if tensor.dynamic else "a list, so it must be dynamic"
                return f"the reference's input {i} is {given}"
        for name, value in self.fixed.items():
            attr = self.operator.domain.attrs[name]
            known = _options(attr, AttrSpec(name), self.entry)
            if isinstance(value, str) and attr.others and value not in known:
                return f"the reference does not know {name} = {value!r}"
        error = self._constraints.outputs(witness.form)
        if isinstance(error, SignatureError):
            return str(error)
        if isinstance(error, Exception) and None in self.entry.inputs:
            return f"the reference needs input {self.entry.inputs.index(None)}, which is left out"
        if isinstance(error, Exception) and any(attr.selects for attr in self.entry.attrs):
            return f"the reference refuses the entry's attributes: {error}"
        return None  # any other error is the declaration's own, and its test reports it

    def _why_no_witness(self) -> str:
        for tensor in self.entry.tensors:
            if math.prod(low for low, _ in tensor.sizes or ()) > MOST_ELEMENTS:
                return f"every case has more than {MOST_ELEMENTS:,} elements"
        return "no case in the operator's domain has the entry's shapes and attributes"

    @cached_property
    def ranks(self) -> Mapping[int, Formed]:
        """The ranks of main shape that have a valid case, each with a simple one."""
        return {len(witness.shape): witness for witness in self._survey()}

    @cached_property
    def data(self) -> list[int]:
        """The positions of the inputs that hold tensors of values."""
        return [i for i, slot in self._slots if tensors_of(slot) and not isinstance(slot, Scalar)]

    @cached_property
    def indices(self) -> list[int]:
        """Those among `data` whose values are positions along an axis."""
        return [i for i, slot in self._slots if isinstance(slot, Indices)]

    @cached_property
    def scalars(self) -> list[int]:
        return [i for i, slot in self._slots if isinstance(slot, Scalar)]

    @cached_property
    def _slots(self) -> list[tuple[int, Any]]:
        """Each input that a case can have. One that the simplest lacks may need another answer."""
        if not self.ranks:
            raise InputError(
                f"{self.entry.bin_filename}: {why_untestable(self.entry, self.operator)}"
            )
        simplest = self.ranks[max(self.ranks)]
        slots = list(simplest.form.inputs)
        for choice, answer in simplest.chosen if None in slots else ():
            for other in choice.neighbours(answer):
                source = replaying({**simplest.answers, choice.name: other})
                for i, slot in enumerate(self.unfitted(simplest.shape, source).form.inputs):
                    slots[i] = slot if slots[i] is None else slots[i]
        return [
            (i, slot) for i, slot in enumerate(slots) if self.entry.inputs[i] and slot is not None
        ]

    def fit(self, shape: Shape) -> Shape:
        """The nearest main shape that the entry admits. Surplus axes are folded into the first."""
        if not self._constraints.sized:
            return self.ranked(shape)
        if shape not in self._fitted:
            self._fitted[shape] = self.form(shape, Choice.simplest).shape
        return self._fitted[shape]

    def form(self, shape: Shape, source: Source) -> Formed:
        """A valid form, with this shape and these answers as far as the entry admits them.

        The source is asked each question once. The result's shape and answers give it again.
        """
        fit = self._try(self.ranked(shape), source)
        if fit.fits:
            return fit.formed
        rank = len(fit.formed.shape)
        if rank not in self._witnesses:
            self._witnesses[rank] = list(self._fitter.witnesses(self._starts(rank)))
        return self._fitter.nearest(fit.formed, self._witnesses[rank])

    def ranked(self, shape: Shape) -> Shape:
        """The nearest shape that the family takes, of a rank that has valid cases."""
        if len(shape) not in self.ranks:
            rank = min(self.ranks, key=lambda rank: abs(rank - len(shape)))
            surplus = len(shape) - rank
            if surplus > 0:
                shape = (math.prod(shape[: surplus + 1]), *shape[surplus + 1 :]) if rank else ()
            shape = (1,) * -surplus + shape
        return self.operator.domain.shapes.nearest(
            shape if self.empty else tuple(n or 1 for n in shape)
        )

    @property
    def _fitter(self) -> Fitter:
        return Fitter(self._try, least=0 if self.empty else 1)

    def unfitted(self, shape: Shape, source: Source) -> Formed:
        """What the family makes of a shape, whether or not the entry admits it."""
        return self._formed(shape, self._chooser(source))

    def _chooser(self, source: Source) -> Chooser:
        return Chooser(source, self.fixed, self.degenerate, self._dtype, self.entry)

    def _formed(self, shape: Shape, chooser: Chooser) -> Formed:
        try:
            form = self.operator.domain.shapes.form(shape, chooser)
        except (ArithmeticError, LookupError, TypeError, ValueError):
            if not chooser.doubtful:  # else it is an axis that this rank lacks, or the like
                raise
            form = _NO_FORM
        return Formed(shape, tuple(chooser.chosen), form)

    def _try(self, shape: Shape, source: Source) -> Fit:
        chooser = self._chooser(source)
        formed = self._formed(shape, chooser)
        if formed.form is _NO_FORM:
            return Fit(formed, REFUSED)
        return Fit(formed, self._constraints.misfit(formed.form, self.degenerate, chooser.doubtful))

    def _survey(self) -> Iterator[Formed]:
        """One valid form for each rank that has any."""
        low, high = self.operator.domain.shapes.ranks
        if self.operator.meaning.moves and not self.degenerate:
            low = max(low, 1)
        for rank in range(low, high + 1):
            if witness := next(self._fitter.witnesses(self._starts(rank)), None):
                yield witness

    def _starts(self, rank: int) -> list[Shape]:
        """Where searches begin. A fixed count or position may need an axis to be that long."""
        numbers = [abs(value) + 1 for value in self.fixed.values() if type(value) is int]
        longer = [
            tuple(size if axis == long else 2 for axis in range(rank))
            for size in numbers
            if 2 < size <= MOST_ELEMENTS >> rank
            for long in range(rank)
        ]
        return list(map(self.operator.domain.shapes.nearest, [(2,) * rank, *longer, (1,) * rank]))


def _options(attr: Attr, own: AttrSpec | None, entry: Entry) -> list[Any]:
    """The values of an attribute that are always tested, given what the entry says of it."""
    values = [value(entry) if callable(value) else value for value in (attr.default, *attr.others)]
    default = values[0]
    if own is None:
        values = [default]
    elif own.selects and isinstance(own.value, list):
        lists = [list(value) for value in values if isinstance(value, list | tuple)]
        values = [own.value, *(value for value in lists if len(value) == len(own.value))]
    elif own.selects:
        values = [own.value]
    elif attr.others and own.value is not None:
        values.insert(1, own.value)
    plain = [_plain(value, default) for value in values]
    return list({repr(value): value for value in plain}.values())


def _plain(value: Any, default: Any) -> Any:
    """An attribute's value as a kernel gets it: floats are float32."""
    if isinstance(default, float) and isinstance(value, int | float):
        return float(np.float32(value))
    return value
