"""A waiver's `when` condition, which limits it to some cases, or to some of their elements.

For example:

    when = { rank = [3, 4], inputs = { x = { magnitude = { min = 1e4 } } } }

This is a `Condition`, and each innermost value is a `Match`. It selects the cases of rank 3 or 4,
and in them the output elements that come from an x with |x| >= 10,000. `Condition.holds` tests the
parts about a whole case. Each `marks` gives an array of booleans, with one for each element.
"""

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
    """A set of values. A user writes a value, a list, or a table of min, max, not and magnitude."""

    among: Many[Any] = Field((), alias="in")
    other_than: Many[Any] = Field((), alias="not")
    min: float | None = None
    max: float | None = None
    #: A match for the absolute value.
    magnitude: "_Match | None" = None

    @model_validator(mode="after")
    def _narrows(self) -> Self:
        """Refuses an empty match, which would match everything. Only that has no text."""
        if not self.text(""):
            raise ValueError(
                "give a value, a list of values, or some of min, max, not and magnitude"
            )
        return self

    def __call__(self, value: Any) -> bool:
        """Whether an attribute or a size matches."""
        if isinstance(value, int | float):
            dtype = np.float32 if type(value) is float else None  # that of a float attribute
            return bool(self.marks(np.array(value, dtype)))
        if self.min is not None or self.max is not None or self.magnitude:
            return False  # only a number can lie in a range
        return (not self.among or value in self.among) and value not in self.other_than

    def marks(self, array: Array) -> Array:
        """Which elements match. 0.1 in a file means the nearest value of the array's dtype."""
        floats = is_float(array.dtype)

        def typed(written: float) -> Any:
            return rounded(np.array(float(written)), array.dtype) if floats else written

        def among(listed: tuple[Any, ...]) -> Array:
            found = np.zeros(array.shape, bool)
            for value in (typed(item) for item in listed if isinstance(item, int | float)):
                both_are_nan = (array != array) & (value != value)
                found |= (array == value) | both_are_nan
            return found

        with np.errstate(all="ignore"):
            holds = ~among(self.other_than)
            if self.among:
                holds &= among(self.among)
            if self.min is not None:
                holds &= array >= typed(self.min)
            if self.max is not None:
                holds &= array <= typed(self.max)
            # Integers become floats first, since abs(-128) overflows in int8.
            if self.magnitude:
                holds &= self.magnitude.marks(np.abs(array if floats else array.astype(float)))
        return np.asarray(holds)

    def text(self, name: str) -> str:
        """The match in words, about the thing called `name`: "rank = 3 or 4"."""
        parts = []
        if self.among:
            parts.append(f"{name} = {' or '.join(map(repr, self.among))}")
        if self.other_than:
            parts.append(f"{name} is not {' or '.join(map(repr, self.other_than))}")
        if self.min is not None:
            parts.append(f"{name} >= {self.min:g}")
        if self.max is not None:
            parts.append(f"{name} <= {self.max:g}")
        if self.magnitude:
            parts.append(self.magnitude.text(f"|{name}|"))
        return " and ".join(parts)


#: A `Match` as a user may write it: a bare value or list stands for { in = ... }.
_Match = Annotated[Match, BeforeValidator(lambda v: v if isinstance(v, dict) else {"in": v})]


class ContainedValue(StrEnum):
    """The special values that `contains` can name."""

    NAN = "nan"
    INF = "inf"
    SUBNORMAL = "subnormal"
    NEGATIVE_ZERO = "-0"

    def marks(self, array: Array) -> Array:
        with np.errstate(all="ignore"):
            match self:
                case ContainedValue.NAN:
                    return np.asarray(np.isnan(array))
                case ContainedValue.INF:
                    return np.asarray(np.isinf(array))
                case ContainedValue.SUBNORMAL:
                    return subnormal(array)
            return np.asarray((array == 0) & np.signbit(array))


class Condition(Table):
    """The whole of a `when`. Every part that is given must be true, and None means not given."""

    rank: _Match | None = None
    elements: _Match | None = None
    output_elements: _Match | None = None
    empty: bool | None = None
    strided: bool | None = None
    attrs: dict[str, _Match] = Field(default_factory=dict)
    #: Matches for the input values that an output element comes from. Each key is an input's name,
    #: or a quotient such as "x1 / x2".
    inputs: dict[str, _Match] = Field(default_factory=dict)
    #: A match for the expected value of an output element.
    result: _Match | None = None
    #: Some input contains one of these special values.
    contains: Many[Annotated[ContainedValue, one_of(ContainedValue)]] = ()

    @model_validator(mode="after")
    def _narrows(self) -> Self:
        """Refuses an empty condition, which would excuse everything. Only that has no text."""
        if not self.text():
            raise ValueError("a condition must say something about the case")
        return self

    @property
    def input_names(self) -> Iterator[str]:
        return (name for key in self.inputs for name in _operands(key))

    def holds(self, case: Case) -> bool:
        """Whether the case meets every part but `inputs` and `result`, which `marks` tests."""
        attrs = case.call.attrs
        largest_output = max((prod(output.shape) for output in case.call.outputs), default=0)
        return (
            (self.rank is None or self.rank(case.rank))
            and (self.elements is None or self.elements(case.elements))
            and (self.output_elements is None or self.output_elements(largest_output))
            and self.empty in (None, case.empty)
            and self.strided in (None, case.strided)
            and all(name in attrs and match(attrs[name]) for name, match in self.attrs.items())
            and (not self.contains or any(self._special(array).any() for array in case.arrays))
        )

    def marks(self, inputs: Mapping[str, Array], right: Array | None) -> Array:
        """Which output elements meet the `inputs` and `result` parts.

        `inputs` has, by name, the input value behind each element, and `right` each expected value.
        If a value that the condition needs is not given, no element matches. The result may have
        length 1, and then broadcasts.
        """
        holds = np.ones(1, bool)
        for key, match in self.inputs.items():
            names = _operands(key)
            if not inputs.keys() >= set(names):
                return np.zeros(1, bool)
            values = inputs[names[0]]
            if len(names) == 2:
                with np.errstate(all="ignore"):
                    values = values.astype(float) / inputs[names[1]].astype(float)
            holds = holds & match.marks(values)
        if self.result is None:
            return holds
        if right is None:
            return np.zeros_like(holds)
        return np.asarray(holds & self.result.marks(right))

    def without_special_values(self, array: Array) -> Array:
        """The array with 1 in place of the values that `contains` names."""
        return np.where(self._special(array), np.ones_like(array), array)

    def _special(self, array: Array) -> Array:
        """Which elements are a value that `contains` names. A scalar False if none can be."""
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
    """The name of an input, or the two names of a quotient."""
    return [name.strip() for name in key.split("/", 1)]
