"""All the factors of one entry, and the recipe that a row of their levels stands for."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from math import prod

import numpy as np

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import DTYPES, DType
from opcert.strategies.arrays.values import notable
from opcert.strategies.factors import contents, sizes
from opcert.strategies.factors.answers import Questions, source_of
from opcert.strategies.factors.contents import AIM, SHOWING, SPOT, TURN, layout, values
from opcert.strategies.factors.parameters import Parameters
from opcert.strategies.factors.rows import Row, any_of, often_first
from opcert.strategies.factors.sizes import DEGENERATE, RANK, ROUNDING, TOTAL, Rounding
from opcert.strategies.recipe import Recipe, Strides
from opcert.strategies.valid.choices import RandInt
from opcert.strategies.valid.space import Space, tensors_of

#: An input with fewer elements than this gets no special values in a case that tests a shape.
_FEW = 32


class Table:
    def __init__(self, space: Space, strided: bool) -> None:
        self.space, self.strided, self.moves = space, strided, space.operator.meaning.moves
        self.cost = space.operator.domain.shapes.cost
        self.parameters = Parameters(space)
        self.questions = {rank: Questions(space, rank) for rank in space.ranks}
        self.classes = contents.MOVED_CLASSES if self.moves else contents.COMPUTED_CLASSES
        self.dtypes: dict[int, DType] = {
            i: DTYPES[tensor.dtype] for i in space.data if (tensor := space.entry.inputs[i])
        }
        self.dense = self.viewed(Strides.CONTIGUOUS)
        self._everyday_ranks = [self.nearest_rank(rank) for rank in (1, 2, 2, 3, 3, 4)]

    def nearest_rank(self, rank: int) -> int:
        return min(self.space.ranks, key=lambda own: (abs(own - rank), -own))

    def ranks(self, *wanted: int) -> list[int]:
        return sorted(set(map(self.nearest_rank, wanted)))

    def holding(self, level: Hashable, aim: str | None = None) -> Row:
        """Every input holds values of this class, and no axis hides them."""
        return {**dict.fromkeys(map(values, self.space.data), level), AIM: aim, DEGENERATE: ()}

    def viewed(self, kind: Strides, inputs: Iterable[int] | None = None) -> Row:
        """These inputs, by default all, are views of this kind. The others are contiguous."""
        dense = dict.fromkeys(map(layout, self.space.data), Strides.CONTIGUOUS)
        return dense | dict.fromkeys(map(layout, inputs or self.space.data), kind)

    def turns(self, position: int) -> range:
        """One for each special value and landmark of an input."""
        space, dtype = self.space, self.dtypes[position]
        attrs = {**space.defaults, **space.ranks[max(space.ranks)].form.attrs}
        with np.errstate(all="ignore"):
            return range(notable(dtype, space.landmarks(attrs, dtype)).size)

    def fits(self, row: Row, wanted: Row) -> bool:
        """Whether the classes of size of both rows make a case that is not too large."""
        if not any(factor.name == "size" and factor not in row for factor in wanted):
            return True
        both = row | wanted
        large = (both.get(TOTAL) or 0) > sizes.MOST_SHARED
        return not large and sizes.most_cost(both, self.cost) <= sizes.MOST_SHARED

    @cached_property
    def _showing(self) -> tuple[Values, Values]:
        return contents.showing_values(self.space)

    def recipe(self, row: Row, randint: RandInt, seed: int, crossings: frozenset[str]) -> Recipe:
        """Factors that the row leaves free get everyday levels at random."""
        space = self.space
        row = {DEGENERATE: ()} | row
        for factor, options in (
            (RANK, self._everyday_ranks),
            (TOTAL, sizes.CHEAP_TOTALS),
            (ROUNDING, [Rounding.VARIED] * 3 + list(Rounding)),
        ):
            if row.get(factor) is None:
                row[factor] = any_of(options, randint)
        shape = space.ranked(sizes.shape_of(row, self.cost, randint))
        shape = sizes.affordable(shape, self.cost, row[TOTAL], space.operator.domain.shapes.cut_to)
        formed = space.form(shape, source_of(row, randint, self.moves))
        attrs, classes = self.parameters.values_of(row, randint)
        strides = [Strides.CONTIGUOUS] * len(space.entry.inputs)
        aim, viewed = row.get(AIM), self.strided and randint(0, 3) == 3
        for i in space.data:
            classes[i] = row.get(values(i), SHOWING)
            if classes[i] == SHOWING:
                least = min((prod(x.shape) for x in tensors_of(formed.form.inputs[i])), default=0)
                classes[i], aim = (
                    self._showing[least < _FEW],
                    aim or space.operator.hints.filler_aim,
                )
                if i in space.indices:
                    classes[i] = Values.BITS  # which wrap to any position alike
            if viewed and layout(i) not in row:
                row[layout(i)] = often_first(list(Strides), randint)
        for i in space.data + space.scalars:
            if i not in space.operator.domain.dense:
                strides[i] = row.get(layout(i), Strides.CONTIGUOUS)
        held = tuple(classes.get(i, Values.ZERO) for i in range(len(strides)))
        recipe = formed.shape, formed.chosen, attrs, held, tuple(strides), aim, seed
        return Recipe(*recipe, turn=row.get(TURN, 0), spot=row.get(SPOT), crossings=crossings)
