"""The factors of attributes and scalar inputs.

A kernel picks its fast paths by both alike, so both are called parameters here.
"""

from math import prod
from typing import Any

import numpy as np

from opcert.reference.domain.forms import Attr, Values
from opcert.strategies.factors.covering import packed
from opcert.strategies.factors.rows import Factor, Row, any_of, at_strength, cross, levels
from opcert.strategies.valid.choices import RandInt
from opcert.strategies.valid.space import Space

_HARD_SCALARS = [
    Values.MINUS_ONE, Values.WHOLE, Values.NAN, Values.INFINITY, Values.HUGE, Values.TINY,
    Values.SUBNORMAL,
]  # fmt: skip
#: An attribute's first few values after its default are the everyday ones.
_EVERYDAY = 3
#: Just under the usual tolerances of a float comparison, 1e-6 and 1e-4.
_NEAR = 2.0**-20, 2.0**-14
#: A level is the position of a value, or this, which stands for any everyday one but the default.
_CHANGED = "changed"


class Parameters:
    def __init__(self, space: Space) -> None:
        moves, chosen = space.operator.meaning.moves, space.ranks[max(space.ranks)].form.attrs
        #: For each parameter: the default, other everyday values, hard ones, and borderline ones.
        self._values: dict[Factor, list[Any]] = {}
        self._everyday: dict[Factor, int] = {}
        listed: list[list[Row]] = []
        #: One parameter at a time very near to 0 or 1, or at an end of its range.
        self.borderline: list[Row] = []

        def add(factor: Factor, values: list[Any], borderline: list[Any]) -> None:
            self._values[factor] = values + borderline
            self._everyday[factor] = min(len(values), _EVERYDAY + 1)
            listed.append(levels(factor, range(len(values))))
            self.borderline += levels(factor, range(len(values), len(self._values[factor])))

        for name, options in space.options.items():
            free = name not in space.fixed and name not in chosen
            near = _borderline(space.operator.domain.attrs[name]) if free else []
            add(Factor("attribute", name), options, near)
        for i in space.scalars:
            # The sign of a computed zero is free, but a moved one keeps it.
            one, zero = (
                (space.operator.hints.filler, [Values.MINUS_ZERO]) if moves else (Values.ONE, [])
            )
            # An ordinary bool would be a second zero, half of the time.
            is_bool = (tensor := space.entry.inputs[i]) and tensor.dtype == "bool" and not moves
            other = Values.ONE if is_bool else Values.ORDINARY
            values = [one, other, other, Values.ZERO, *_HARD_SCALARS, *zero]
            add(Factor("scalar", i), values, [Values.MINUS_ZERO, Values.NEAR_ONE])
        varied = [factor for factor, count in self._everyday.items() if count > 1]
        self.default: Row = dict.fromkeys(self._values, 0)
        #: All at their defaults, and all off them, so that whatever a path forgets shows.
        self.ends = [self.default, self.default | dict.fromkeys(varied, 1)][: 1 + bool(varied)]
        self.borderline = cross(self.default, self.borderline)
        #: The everyday levels of each parameter that has several.
        self.factors = [levels(factor, range(self._everyday[factor])) for factor in varied]
        zeros = {factor: [_EVERYDAY] * (factor.name == "scalar") for factor in varied}
        corners = [levels(factor, [0, _CHANGED, *zeros[factor]]) for factor in varied]
        #: Each parameter at and off its default, in combination.
        self.corners = self._combined(self.factors if len(varied) == 1 else corners, 16)
        #: One parameter at a time, at each of its other listed values.
        self.alone = cross(self.default, [level for own in listed for level in own[1:]])
        #: Every listed value, in combination.
        self.every = self._combined(listed, 160)

    def _combined(self, factors: list[list[Row]], most: int) -> list[Row]:
        """In every way if those are at most this many, and otherwise in every pair."""
        few = prod(map(len, factors)) <= most
        return cross(self.default, cross(*factors) if few else packed(at_strength(2, factors)))

    def scalar(self, position: int, classes: list[Values]) -> list[Row]:
        factor = Factor("scalar", position)
        return levels(factor, map(self._values[factor].index, classes))

    def any_row(self, randint: RandInt) -> Row:
        return {
            factor: randint(0, len(values) - 1)
            for factor, values in self._values.items()
            if randint(0, 1)
        }

    def values_of(self, row: Row, randint: RandInt) -> tuple[dict[str, Any], dict[int, Values]]:
        """The attributes by name, and the class of each scalar input by position."""
        attrs: dict[Any, Any] = {}
        scalars: dict[Any, Values] = {}
        for factor, values in self._values.items():
            level: Any = row.get(factor)
            count = self._everyday[factor]
            if level is None:
                level = _CHANGED if count > 1 and randint(0, 1) else 0
            if level == _CHANGED:
                zero_is_apart = factor.name == "scalar" and factor in row
                level = 1 if zero_is_apart else any_of(range(1, count), randint)
            (scalars if factor.name == "scalar" else attrs)[factor.of] = values[level]
        return attrs, scalars


def _borderline(attr: Attr) -> list[float]:
    if not attr.magnitudes:
        return []
    low, high = attr.magnitudes
    near = [centre + step for centre in (0, 1) for step in _NEAR]
    values = [*near, low, high, *([-low, -high] if attr.signed else [])]
    return [float(np.float32(value)) for value in values if low <= abs(value) <= high]
