"""The factors of attributes and scalar inputs.

A kernel chooses its fast paths by both, as in `if alpha == 1`, so both are called *parameters*
here. Each parameter has a list of values, in this order:

- *everyday* values: the default, and up to three more;
- the other *listed* values, which are harder, such as NaN for a scalar;
- *borderline* values, such as 1 + 2^-20, which a careless comparison takes for 1.

The *corners* of a parameter are its default, a changed value, and for a scalar, zero.
"""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from opcert.reference.domain.forms import Attr, Values
from opcert.strategies.factors.covering import packed
from opcert.strategies.factors.rows import Factor, Row, any_of, at_strength, cross, levels
from opcert.strategies.valid.choices import RandInt
from opcert.strategies.valid.space import Space

# A parameter's level is an index into its values, or _CHANGED. `_scalar` puts zero at index 3.
_DEFAULT, _FIRST_OTHER = 0, 1
_SCALAR_ZERO = 3
#: Stands for any everyday value but the default.
_CHANGED = "changed"

#: A parameter's default and its next three values are its everyday ones.
_MOST_EVERYDAY = 4
_HARD_SCALARS = [
    Values.MINUS_ONE,
    Values.WHOLE,
    Values.NAN,
    Values.INFINITY,
    Values.HUGE,
    Values.TINY,
    Values.SUBNORMAL,
]
#: Just under the usual tolerances of a float comparison, 1e-6 and 1e-4.
_UNDER_TOLERANCES = 2.0**-20, 2.0**-14
#: The most rows for every combination of corners, and of listed values. If there would be more,
#: only every pair is covered.
_MOST_CORNERS, _MOST_LISTED_COMBINATIONS = 16, 128


@dataclass(frozen=True)
class _Parameter:
    """One attribute or scalar input, with the values to test."""

    factor: Factor
    #: The default, then the other everyday values, then hard ones. A scalar has classes of values.
    listed: list[Any]
    #: Values that a careless comparison takes for 0 or 1, and the ends of the range.
    borderline: list[Any]
    is_scalar: bool

    @property
    def values(self) -> list[Any]:
        return self.listed + self.borderline

    @property
    def everyday_count(self) -> int:
        return min(len(self.listed), _MOST_EVERYDAY)

    def levels_of(self, start: int, stop: int) -> list[Row]:
        """One row for each of its values with an index in `range(start, stop)`."""
        return levels(self.factor, range(start, stop))


class Parameters:
    """Rows that set an entry's parameters. The crossings build their rows from these."""

    def __init__(self, space: Space) -> None:
        self._attributes = {name: _attribute(space, name) for name in space.options}
        self._scalars = {position: _scalar(space, position) for position in space.scalars}
        self._all = [*self._attributes.values(), *self._scalars.values()]
        varied = [parameter for parameter in self._all if parameter.everyday_count > 1]

        #: Every parameter at its default.
        self.default: Row = {parameter.factor: _DEFAULT for parameter in self._all}
        #: Every parameter off its default, so that a path that forgets any of them is wrong.
        self.all_changed = self.default | {parameter.factor: _FIRST_OTHER for parameter in varied}
        #: `default` and `all_changed`, or only one if they are the same.
        self.default_and_changed = [self.default, self.all_changed] if varied else [self.default]

        #: For each parameter that has several everyday values, one row for each of them.
        self.everyday = [p.levels_of(_DEFAULT, p.everyday_count) for p in varied]
        #: The corners of all parameters in combination. A lone parameter gets its everyday values.
        self.corners = self._combined(
            self.everyday if len(varied) == 1 else list(map(_corners, varied)), _MOST_CORNERS
        )
        #: Every listed value of every parameter, in combination.
        self.listed_together = self._combined(
            [p.levels_of(_DEFAULT, len(p.listed)) for p in self._all], _MOST_LISTED_COMBINATIONS
        )
        #: Those rows in which at most one scalar input is off its corners.
        self.one_hard = [row for row in self.listed_together if self._off_corners(row) <= 1]
        #: One parameter at a time, at each listed value but its default.
        self.listed_alone: list[Row] = []
        #: One parameter at a time, at each of its borderline values.
        self.borderline: list[Row] = []
        for p in self._all:
            self.listed_alone += cross(self.default, p.levels_of(_FIRST_OTHER, len(p.listed)))
            self.borderline += cross(self.default, p.levels_of(len(p.listed), len(p.values)))

    def _combined(self, factors: list[list[Row]], most_rows: int) -> list[Row]:
        """The levels in every combination if those are few enough, and otherwise in every pair."""
        if prod(map(len, factors)) <= most_rows:
            return cross(self.default, *factors)
        return cross(self.default, packed(at_strength(2, factors)))

    def _off_corners(self, row: Row) -> int:
        corners = _DEFAULT, _FIRST_OTHER, _SCALAR_ZERO
        return sum(row[scalar.factor] not in corners for scalar in self._scalars.values())

    def scalar_holding(self, position: int, classes: list[Values]) -> list[Row]:
        """Rows in which one scalar input has a value of each of these classes."""
        scalar = self._scalars[position]
        return levels(scalar.factor, map(scalar.values.index, classes))

    def random_row(self, randint: RandInt) -> Row:
        """Gives about half of the parameters any of their values, and leaves the others free."""
        row: Row = {}
        for parameter in self._all:
            if randint(0, 1):
                row[parameter.factor] = randint(0, len(parameter.values) - 1)
        return row

    def values_of(self, row: Row, randint: RandInt) -> tuple[dict[str, Any], dict[int, Values]]:
        """The row's attributes by name, and the class of each scalar input by position."""
        attrs = {name: _value(p, row, randint) for name, p in self._attributes.items()}
        scalars = {position: _value(p, row, randint) for position, p in self._scalars.items()}
        return attrs, scalars


def _value(parameter: _Parameter, row: Row, randint: RandInt) -> Any:
    """The value that a row gives a parameter. One left free has its default half of the time."""
    level: Any = row.get(parameter.factor)
    if level is None:
        is_changed = parameter.everyday_count > 1 and randint(0, 1)
        level = _CHANGED if is_changed else _DEFAULT
    elif level == _CHANGED and parameter.is_scalar:
        level = _FIRST_OTHER  # and never zero, which has a corner of its own
    if level == _CHANGED:
        level = any_of(range(_FIRST_OTHER, parameter.everyday_count), randint)
    return parameter.values[level]


def _corners(parameter: _Parameter) -> list[Row]:
    """One row for each corner of a parameter."""
    if parameter.is_scalar:  # kernels skip a term whose factor is zero
        return levels(parameter.factor, [_DEFAULT, _CHANGED, _SCALAR_ZERO])
    return levels(parameter.factor, [_DEFAULT, _CHANGED])


def _attribute(space: Space, name: str) -> _Parameter:
    # An attribute is not free if the entry fixes it, or if the shape family chooses it.
    is_free = name not in space.fixed and name not in space.form_of_highest_rank.form.attrs
    borderline = _borderline(space.operator.domain.attrs[name]) if is_free else []
    return _Parameter(Factor("attribute", name), space.options[name], borderline, is_scalar=False)


def _borderline(attr: Attr) -> list[float]:
    """Values very near to 0 and 1, and at the ends of the range, for a float attribute."""
    if not attr.magnitudes:
        return []
    low, high = attr.magnitudes
    values = [centre + step for centre in (0, 1) for step in _UNDER_TOLERANCES]
    values += [low, high, -low, -high] if attr.signed else [low, high]
    return [float(np.float32(value)) for value in values if low <= abs(value) <= high]


def _scalar(space: Space, position: int) -> _Parameter:
    """The parameter for the scalar input at this position. Its values are classes of values."""
    moves_data = space.operator.meaning.moves
    tensor = space.entry.inputs[position]
    default = space.operator.hints.filler if moves_data else Values.ONE
    other = Values.ORDINARY
    if tensor and tensor.dtype == "bool" and not moves_data:
        other = Values.ONE  # an ordinary bool would be a second zero, half of the time
    # The first four are the everyday values, and each `other` stands for a random one.
    listed = [default, other, other, Values.ZERO, *_HARD_SCALARS]
    if moves_data:  # the sign of a computed zero is free, but a moved zero keeps its sign
        listed.append(Values.MINUS_ZERO)
    borderline = [Values.MINUS_ZERO, Values.NEAR_ONE]
    return _Parameter(Factor("scalar", position), listed, borderline, is_scalar=True)
