"""Attributes and scalar inputs: what a kernel picks a fast path by."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice, product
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


@dataclass(frozen=True)
class Mode:
    attrs: Mapping[str, Any]
    scalars: Mapping[int, Values] = field(default_factory=dict)


class Modes:
    def __init__(self, space: Space, random: Random) -> None:
        self.space, self.random = space, random
        self._varied = {name: rest for name, (_, *rest) in space.options.items() if rest}
        self.plain = Mode(space.defaults, dict.fromkeys(space.scalars, self._scalar(Values.ONE)))
        #: Everything off its default at once, so that whatever a path forgets shows.
        self.busy = Mode(
            {**space.defaults, **{name: rest[0] for name, rest in self._varied.items()}},
            dict.fromkeys(space.scalars, Values.ORDINARY),
        )
        #: Each attribute and scalar at and off its default, in every combination.
        self.corners = self._corners()
        self._off_default = cycle(self.corners[:0:-1] or self.corners)

    def next(self, count: int) -> list[Mode]:
        """The default mode, and the next few of the others."""
        return [self.plain, *islice(self._off_default, min(count, len(self.corners)) - 1)]

    def ends(self) -> list[Mode]:
        return [self.plain] if self.busy == self.plain else [self.plain, self.busy]

    def every(self) -> list[Mode]:
        """Every listed attribute value and special scalar, in combination."""
        names, scalars = list(self.space.options), self.space.scalars
        # The sign of a computed zero is free, but a moved one keeps it.
        special = [*_SCALARS, Values.MINUS_ZERO] if self.space.operator.moves else _SCALARS
        options = [*self.space.options.values(), *[special] * len(scalars)]
        return [
            Mode(
                dict(zip(names, row, strict=False)),
                dict(zip(scalars, row[len(names) :], strict=True)),
            )
            for row in combinations(options, _MOST_COMBINATIONS, self.random)
        ]

    def borderline(self) -> Iterator[Mode]:
        """One thing at a time: all but 0 or 1, or at an end of its range."""
        for name in self._varied:
            attr = self.space.operator.attrs[name]
            if not attr.magnitudes:
                continue
            low, high = attr.magnitudes
            near = [centre + step for centre in (0, 1) for step in _NEAR]
            for value in [*near, low, high, *([-low, -high] if attr.signed else [])]:
                if low <= abs(value) <= high:
                    attrs = {**self.plain.attrs, name: float(np.float32(value))}
                    yield replace(self.plain, attrs=attrs)
        for i, values in product(self.space.scalars, (Values.MINUS_ZERO, Values.NEAR_ONE)):
            yield replace(self.plain, scalars={**self.plain.scalars, i: values})

    def steps(self) -> Iterator[Mode]:
        """A walk on which one thing changes at a time: off its default, and back again."""
        for name, rest in self._varied.items():
            for value in rest[:2]:
                yield replace(self.plain, attrs={**self.plain.attrs, name: value})
            yield self.plain
        for i in self.space.scalars:
            for values in (Values.ORDINARY, Values.ORDINARY, Values.ZERO):
                yield replace(self.plain, scalars={**self.plain.scalars, i: values})
            yield self.plain

    def _scalar(self, values: Values) -> Values:
        operator = self.space.operator
        return operator.filler if operator.moves and values is Values.ONE else values

    def _corners(self) -> list[Mode]:
        count, scalars = len(self._varied), self.space.scalars
        levels: list[Sequence[Any]] = [(False, True)] * count
        levels += [(Values.ONE, Values.ZERO, Values.ORDINARY)] * len(scalars)
        # An attribute takes its first few values in turn, as they are the everyday ones.
        turns = {name: cycle(rest[: 4 if count == 1 else 3]) for name, rest in self._varied.items()}
        corners = []
        for row in combinations(levels, 32, self.random) * (4 if count == 1 else 1):
            off = {name: next(turns[name]) for name, on in zip(turns, row, strict=False) if on}
            chosen = dict(zip(scalars, map(self._scalar, row[count:]), strict=True))
            corners.append(Mode({**self.space.defaults, **off}, chosen))
        return list({repr(mode): mode for mode in corners}.values())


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
