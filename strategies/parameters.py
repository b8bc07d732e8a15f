"""The sets of attribute values and scalar inputs that directed cases use.

A kernel picks its fast paths by both alike, so both are called parameters here.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice, product, repeat
from math import prod
from random import Random
from typing import Any

import numpy as np

from opcert.reference.domain.forms import Values
from opcert.strategies.space import Space

_SCALARS = [
    Values.ONE, Values.ZERO, Values.ORDINARY, Values.MINUS_ONE, Values.WHOLE, Values.NAN,
    Values.INFINITY, Values.HUGE, Values.TINY, Values.SUBNORMAL,
]  # fmt: skip
_MOST_COMBINATIONS = 160
#: Just under the usual tolerances of a float comparison, 1e-6 and 1e-4.
_NEAR = 2.0**-20, 2.0**-14


#: An attribute's name, or the position of a scalar input.
Key = str | int


class Parameters(dict[Key, Any]):
    """A value for each attribute, and a class of values for each scalar input."""

    @property
    def attrs(self) -> dict[str, Any]:
        return {key: value for key, value in self.items() if isinstance(key, str)}

    @property
    def scalars(self) -> dict[int, Values]:
        return {key: value for key, value in self.items() if isinstance(key, int)}


class ParameterSets:
    def __init__(self, space: Space, random: Random) -> None:
        self.space, self.random = space, random
        one = space.operator.filler if space.operator.moves else Values.ONE
        self.default = Parameters([*space.defaults.items(), *zip(space.scalars, repeat(one))])
        self._varied = {name: rest for name, (_, *rest) in space.options.items() if rest}
        #: For each parameter, a few everyday values other than its default.
        self._others: dict[Key, list[Any]] = {k: rest[:2] for k, rest in self._varied.items()}
        self._others |= {i: [Values.ORDINARY, Values.ORDINARY, Values.ZERO] for i in space.scalars}
        #: Everything off its default at once, so that whatever a path forgets shows.
        self.non_default = self._with({key: others[0] for key, others in self._others.items()})
        #: Each parameter at and off its default, in every combination.
        self.corners = self._corners()
        self._off_default = cycle(self.corners[:0:-1] or self.corners)

    def next(self, count: int) -> list[Parameters]:
        """The default set, and the next few of the others."""
        return [self.default, *islice(self._off_default, min(count, len(self.corners)) - 1)]

    def ends(self) -> list[Parameters]:
        """All parameters at their defaults, and all off them if that is different."""
        return [self.default] + [self.non_default] * (self.non_default != self.default)

    def every(self) -> list[Parameters]:
        """Every listed attribute value and special scalar, in combination."""
        # The sign of a computed zero is free, but a moved one keeps it.
        special = [*_SCALARS, Values.MINUS_ZERO] if self.space.operator.moves else _SCALARS
        options = [*self.space.options.values(), *[special] * len(self.space.scalars)]
        rows = combinations(options, _MOST_COMBINATIONS, self.random)
        return [Parameters(zip(self.default, row, strict=True)) for row in rows]

    def borderline(self) -> Iterator[Parameters]:
        """One parameter at a time: very near to 0 or 1, or at an end of its range."""
        for key in self._others:
            yield from (self._with({key: value}) for value in self._borderline_values(key))

    def steps(self) -> Iterator[Parameters]:
        """A walk on which one parameter changes at a time: off its default, and back again."""
        for key, others in self._others.items():
            yield from (self._with({key: value}) for value in others)
            yield self.default

    def _with(self, changes: dict[Key, Any]) -> Parameters:
        return Parameters(self.default | changes)

    def _borderline_values(self, key: Key) -> list[Any]:
        if isinstance(key, int):
            return [Values.MINUS_ZERO, Values.NEAR_ONE]
        attr = self.space.operator.attrs[key]
        if not attr.magnitudes:
            return []
        low, high = attr.magnitudes
        near = [centre + step for centre in (0, 1) for step in _NEAR]
        values = [*near, low, high, *([-low, -high] if attr.signed else [])]
        return [float(np.float32(value)) for value in values if low <= abs(value) <= high]

    def _corners(self) -> list[Parameters]:
        # Off its default, an attribute takes its first few values in turn: the everyday ones.
        few, rounds = (4, 4) if len(self._varied) == 1 else (3, 1)
        off: list[list[Iterator[Any]]] = [[cycle(rest[:few])] for rest in self._varied.values()]
        off += [[repeat(Values.ZERO), repeat(Values.ORDINARY)]] * len(self.space.scalars)
        levels = [[repeat(self.default[k]), *o] for k, o in zip(self._others, off, strict=True)]
        corners = [
            self._with(dict(zip(self._others, map(next, row), strict=True)))
            for row in combinations(levels, 32, self.random) * rounds
        ]
        return list({repr(corner): corner for corner in corners}.values())


def combinations(
    options: Sequence[Sequence[Any]], most: int, random: Random
) -> list[tuple[Any, ...]]:
    """All combinations, or if those are too many, each option in turn."""
    if prod(map(len, options)) <= most:
        return list(product(*options))

    def column(values: Sequence[Any]) -> Iterator[Any]:
        yield from values if len(values) <= most else values[: most // 2]
        while True:
            yield from random.sample(list(values), len(values))

    return list(islice(zip(*map(column, options), strict=True), most))
