"""A waiver's `when` condition, which limits it to some cases, or to some of their elements."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from math import prod
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from opcert.conformance.settings.values import Many, one_of
from opcert.specs.call import Case
from opcert.specs.documents import Table
from opcert.specs.dtypes import Array, is_float, rounded, subnormal


class Match(Table):
    """Written as a value, a list of values, or a table of min, max, not and magnitude."""

    among: Many[Any] = Field((), alias="in")
    other_than: Many[Any] = Field((), alias="not")
    min: float | None = None
    max: float | None = None
    magnitude: "_Match | None" = None

    @model_validator(mode="after")
    def _narrows(self) -> Self:
        if not self.text(""):
            raise ValueError(
                "give a value, a list of values, or some of min, max, not and magnitude"
            )
        return self

    def __call__(self, value: Any) -> bool:
        """Whether an attribute or a size matches."""
        if isinstance(value, int | float):
            return bool(self.marks(np.array(value, np.float32 if type(value) is float else None)))
        ranged = self.min is not None or self.max is not None or self.magnitude
        return not ranged and value in (self.among or [value]) and value not in self.other_than

    def marks(self, array: Array) -> Array:
        """Which elements match. 0.1 in a file means the nearest value of the array's dtype."""
        floats = is_float(array.dtype)

        def typed(written: float) -> Any:
            return rounded(np.array(float(written)), array.dtype) if floats else written

        def among(listed: tuple[Any, ...]) -> Array:
            found = np.zeros(array.shape, bool)
            for value in (typed(one) for one in listed if isinstance(one, int | float)):
                found |= (array == value) | ((array != array) & (value != value))
            return found

        with np.errstate(all="ignore"):
            holds = ~among(self.other_than) & (not self.among or among(self.among))
            holds &= self.min is None or array >= typed(self.min)
            holds &= self.max is None or array <= typed(self.max)
            if self.magnitude:  # the least integer of a dtype has no magnitude in that dtype
                holds &= self.magnitude.marks(np.abs(array if floats else array.astype(float)))
        return np.asarray(holds)

    def text(self, name: str) -> str:
        parts = [
            self.among and f"{name} = {' or '.join(map(repr, self.among))}",
            self.other_than and f"{name} is not {' or '.join(map(repr, self.other_than))}",
            self.min is not None and f"{name} >= {self.min:g}",
            self.max is not None and f"{name} <= {self.max:g}",
        ]
        parts.append(self.magnitude.text(f"|{name}|") if self.magnitude else "")
        return " and ".join(str(part) for part in parts if part)


_Match = Annotated[Match, BeforeValidator(lambda v: v if isinstance(v, dict) else {"in": v})]


class SpecialValue(StrEnum):
    NAN = "nan"
    INF = "inf"
    SUBNORMAL = "subnormal"
    NEGATIVE_ZERO = "-0"

    def marks(self, array: Array) -> Array:
        with np.errstate(all="ignore"):
            match self:
                case SpecialValue.NAN:
                    return np.asarray(np.isnan(array))
                case SpecialValue.INF:
                    return np.asarray(np.isinf(array))
                case SpecialValue.SUBNORMAL:
                    return subnormal(array)
            return np.asarray((array == 0) & np.signbit(array))


class Condition(Table):
    """Every part that is given must hold."""

    rank: _Match | None = None
    elements: _Match | None = None
    output_elements: _Match | None = None
    empty: bool | None = None
    strided: bool | None = None
    attrs: dict[str, _Match] = Field(default_factory=dict)
    #: By an input's name, or by a quotient such as "x1 / x2": the value that an element comes from.
    inputs: dict[str, _Match] = Field(default_factory=dict)
    #: The right value of an element.
    result: _Match | None = None
    #: Some input holds one of these.
    contains: Many[Annotated[SpecialValue, one_of(SpecialValue)]] = ()

    @model_validator(mode="after")
    def _narrows(self) -> Self:
        if not self.text():
            raise ValueError("a condition must say something about the case")
        return self

    @property
    def input_names(self) -> Iterator[str]:
        return (name for key in self.inputs for name in _operands(key))

    def holds(self, case: Case) -> bool:
        """Whether the parts about the whole case hold."""
        attrs = case.call.attrs
        results = max((prod(output.shape) for output in case.call.outputs), default=0)
        return (
            (self.rank is None or self.rank(case.rank))
            and (self.elements is None or self.elements(case.elements))
            and (self.output_elements is None or self.output_elements(results))
            and self.empty in (None, case.empty)
            and self.strided in (None, case.strided)
            and all(name in attrs and match(attrs[name]) for name, match in self.attrs.items())
            and (not self.contains or any(self._special(array).any() for array in case.arrays))
        )

    def marks(self, inputs: Mapping[str, Array], right: Array | None) -> Array:
        """Where the parts about elements hold, given those elements' inputs and right values."""
        holds = np.ones(1, bool)
        for key, match in self.inputs.items():
            names = _operands(key)
            if not inputs.keys() >= set(names):
                return ~holds
            x = inputs[names[0]]
            with np.errstate(all="ignore"):
                x = x.astype(float) / inputs[names[1]].astype(float) if names[1:] else x
            holds = holds & match.marks(x)
        if self.result:
            return holds & (right is not None and self.result.marks(right))
        return holds

    def without_special_values(self, array: Array) -> Array:
        """The array with 1 in place of the values that `contains` names."""
        return np.where(self._special(array), np.ones_like(array), array)

    def _special(self, array: Array) -> Array:
        marks = [value.marks(array) for value in self.contains if is_float(array.dtype)]
        return np.asarray(np.logical_or.reduce(marks) if marks else False)

    def text(self) -> str:
        sizes = {name: getattr(self, name) for name in ("rank", "elements", "output_elements")}
        matches = [*sizes.items(), *self.attrs.items(), *self.inputs.items()]
        matches.append(("the right result", self.result))
        parts = [match.text(name) for name, match in matches if match]
        flags = {"empty": self.empty, "strided": self.strided}
        parts += [name if on else f"not {name}" for name, on in flags.items() if on is not None]
        if self.contains:
            parts.append(f"an input contains {' or '.join(self.contains)}")
        return " and ".join(parts)


def _operands(key: str) -> list[str]:
    return [name.strip() for name in key.split("/", 1)]
