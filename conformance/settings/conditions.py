"""A waiver's `when` condition, which limits it to some cases."""

from enum import StrEnum
from math import prod
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from opcert.conformance.settings.values import Many, one_of
from opcert.specs.call import Case
from opcert.specs.documents import Table
from opcert.specs.dtypes import DTYPES, Array, DType, is_float, rounded, subnormal


class Match(Table):
    """Written as a value, a list of values, or a table of min, max and not."""

    among: Many[Any] = Field((), alias="in")
    other_than: Many[Any] = Field((), alias="not")
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _narrows(self) -> Self:
        if not (self.among or self.other_than or self.min is not None or self.max is not None):
            raise ValueError("give a value, a list of values, or some of min, max and not")
        return self

    def __call__(self, value: Any, dtype: DType = DTYPES["float32"]) -> bool:
        def typed(written: Any) -> Any:  # 0.1 in a file means the nearest value of the dtype
            both = isinstance(value, float) and isinstance(written, int | float)
            return float(rounded(np.array(float(written)), dtype)) if both else written

        if self.among and value not in map(typed, self.among):
            return False
        if value in map(typed, self.other_than):
            return False
        number = isinstance(value, int | float)
        return (self.min is None or (number and value >= typed(self.min))) and (
            self.max is None or (number and value <= typed(self.max))
        )

    def text(self, name: str) -> str:
        parts = [
            self.among and f"{name} = {' or '.join(map(repr, self.among))}",
            self.other_than and f"{name} is not {' or '.join(map(repr, self.other_than))}",
            self.min is not None and f"{name} >= {self.min:g}",
            self.max is not None and f"{name} <= {self.max:g}",
        ]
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
    #: Inputs of one element, by their names in the spec.
    inputs: dict[str, _Match] = Field(default_factory=dict)
    #: Some input holds one of these.
    contains: Many[Annotated[SpecialValue, one_of(SpecialValue)]] = ()

    @model_validator(mode="after")
    def _narrows(self) -> Self:
        if not self.text():
            raise ValueError("a condition must say something about the case")
        return self

    def holds(self, case: Case) -> bool:
        attrs = case.call.attrs
        results = max((prod(output.shape) for output in case.call.outputs), default=0)
        return (
            (self.rank is None or self.rank(case.rank))
            and (self.elements is None or self.elements(case.elements))
            and (self.output_elements is None or self.output_elements(results))
            and self.empty in (None, case.empty)
            and self.strided in (None, case.strided)
            and all(name in attrs and match(attrs[name]) for name, match in self.attrs.items())
            and all(_has_scalar(case, name, match) for name, match in self.inputs.items())
            and (not self.contains or any(self._special(array).any() for array in case.arrays))
        )

    def without_special_values(self, array: Array) -> Array:
        """The array with 1 in place of the values that `contains` names."""
        return np.where(self._special(array), np.ones_like(array), array)

    def _special(self, array: Array) -> Array:
        marks = [value.marks(array) for value in self.contains if is_float(array.dtype)]
        return np.asarray(np.logical_or.reduce(marks) if marks else False)

    def text(self) -> str:
        sizes = {name: getattr(self, name) for name in ("rank", "elements", "output_elements")}
        matches = [*sizes.items(), *self.attrs.items(), *self.inputs.items()]
        parts = [match.text(name) for name, match in matches if match]
        flags = {"empty": self.empty, "strided": self.strided}
        parts += [name if on else f"not {name}" for name, on in flags.items() if on is not None]
        if self.contains:
            parts.append(f"an input contains {' or '.join(self.contains)}")
        return " and ".join(parts)


def _has_scalar(case: Case, name: str, match: Match) -> bool:
    """Whether the input of this name has one element, which matches."""
    return any(
        spec and spec.name == name and x is not None and x.size == 1 and match(x.item(), x.dtype)
        for (_, spec, _), x in zip(case.slots, case.call.inputs, strict=True)
    )
