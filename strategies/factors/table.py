"""All the factors of one entry, and the recipe that a row of their levels stands for.

A row gives levels to only some factors. `FactorTable.recipe` chooses the rest at random, and then
makes the shape, the answers, the attributes, the classes of values and the layouts. FILLER is the
class of values for a case that tests a shape, which contents.py chooses for each operator.
"""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cache, cached_property, partial
from math import prod

import numpy as np

from opcert.reference.domain.forms import Form, Values
from opcert.strategies.arrays.periods import cost_of_bounds
from opcert.strategies.arrays.values import notable_values
from opcert.strategies.factors import contents, sizes
from opcert.strategies.factors.answers import Questions, answerer_for
from opcert.strategies.factors.contents import (
    AIM,
    FILLER,
    MAY_REPEAT,
    SPECIAL_INDEX,
    SPOT,
    layout,
    values,
)
from opcert.strategies.factors.parameters import Parameters
from opcert.strategies.factors.rows import Row, any_of, often_first
from opcert.strategies.factors.shapes import affordable, halved, shape_of
from opcert.strategies.factors.sizes import (
    DEGENERATE,
    MOST_BOUNDED,
    RANK,
    ROUNDING,
    TOTAL,
    Rounding,
)
from opcert.strategies.recipe import Recipe, Strides
from opcert.strategies.valid.choices import RandInt, replaying
from opcert.strategies.valid.constraints import tensors_of
from opcert.strategies.valid.fitting import Formed
from opcert.strategies.valid.space import Space

#: What a row gets if it leaves the factor free. A level that is listed twice comes twice as often.
_EVERYDAY_RANKS = [1, 2, 2, 3, 3, 4]
_EVERYDAY_ROUNDINGS = [Rounding.VARIED, Rounding.VARIED, Rounding.VARIED, *Rounding]
#: An input with fewer elements than this gets the filler for small inputs.
_SMALL_INPUT = 32
#: The most that a case may cost if it merges two rows that each fix the size of an axis.
_MOST_COST_WHEN_SHARED = 1 << 15


class FactorTable:
    """The factors of one entry. With `strided`, the layouts of its inputs are among them."""

    def __init__(self, space: Space, strided: bool) -> None:
        self.space = space
        self.strided = strided
        self.moves_data = space.operator.meaning.moves
        self.cost = space.family.cost
        self.parameters = Parameters(space)
        #: Gives the questions that the shape family asks at a rank.
        self.questions = cache(partial(Questions, space))
        self.value_classes = (
            contents.MOVED_CLASSES if self.moves_data else contents.COMPUTED_CLASSES
        )
        #: The row that makes every input in `space.data` contiguous.
        self.contiguous: Row = dict.fromkeys(map(layout, space.data), Strides.CONTIGUOUS)
        self._everyday_ranks = list(map(self.nearest_rank, _EVERYDAY_RANKS))

    def nearest_rank(self, wanted: int) -> int:
        """The entry's rank that is nearest to the wanted one, or the higher of two as near."""
        return min(self.space.ranks, key=lambda rank: (abs(rank - wanted), -rank))

    def nearest_ranks(self, *wanted: int) -> list[int]:
        """The nearest rank to each wanted one, without repeats."""
        return sorted(set(map(self.nearest_rank, wanted)))

    def holding(self, level: Hashable, aim: str | None = None) -> Row:
        """The row that gives every input this class of values, and no axis the size 0 or 1."""
        return {**dict.fromkeys(map(values, self.space.data), level), AIM: aim, DEGENERATE: ()}

    def viewed_as(self, kind: Strides, inputs: Iterable[int] | None = None) -> Row:
        """The row that gives these inputs, by default all, this layout. The rest are contiguous."""
        return self.contiguous | dict.fromkeys(map(layout, inputs or self.space.data), kind)

    def special_count(self, position: int) -> int:
        """How many levels SPECIAL_INDEX has for an input: its special values and landmarks."""
        space = self.space
        dtype = space.data_dtypes[position]
        attrs = {**space.defaults, **space.form_of_highest_rank.form.attrs}
        with np.errstate(all="ignore"):
            return notable_values(dtype, space.landmarks(attrs, dtype)).size

    def can_share(self, row: Row, wanted: Row) -> bool:
        """Whether `wanted` can be merged into `row` without making the case too large."""
        fixes_a_new_size = any(sizes.is_size(factor) and factor not in row for factor in wanted)
        if not fixes_a_new_size:  # so the case cannot grow
            return True
        both = row | wanted
        if (both.get(TOTAL) or 0) > _MOST_COST_WHEN_SHARED:
            return False
        return sizes.highest_cost(both, self.cost) <= _MOST_COST_WHEN_SHARED

    def recipe(self, row: Row, randint: RandInt, seed: int, crossings: frozenset[str]) -> Recipe:
        """The recipe for a row. Factors that the row leaves free get common levels at random.

        `seed` is for the values, and `crossings` names the crossings that asked for this row.
        """
        space = self.space
        row = self._with_shape_factors(row, randint)
        shape = space.with_valid_rank(shape_of(row, self.cost, randint))
        shape = affordable(shape, self.cost, row[TOTAL], space.family.cut_to)
        formed = space.form(shape, answerer_for(row, randint, self.moves_data))
        recipe = self._recipe_of(formed, row, randint, seed, crossings)
        # If the row limits the cost of computing bounds, halve the shape until it is within that.
        most_bounded = row.get(MOST_BOUNDED)
        while most_bounded and cost_of_bounds(space, recipe, formed.form) > most_bounded:
            formed = space.form(halved(recipe.shape), replaying(recipe.answers))
            if formed.shape == recipe.shape:  # the entry admits no smaller one
                break
            recipe = replace(recipe, shape=formed.shape, chosen=formed.chosen)
        space.remember(formed)
        return recipe

    def _recipe_of(
        self, formed: Formed, row: Row, randint: RandInt, seed: int, crossings: frozenset[str]
    ) -> Recipe:
        """The recipe that has this shape and form, with the row's values and attributes."""
        space = self.space
        attrs, classes = self.parameters.values_of(row, randint)
        aim = row.get(AIM)
        for i in space.data:
            level = row.get(values(i), FILLER)
            if level == FILLER:
                level = self._filler(formed.form, i)
                aim = aim or space.operator.hints.filler_aim
            classes[i] = level
        return Recipe(
            formed.shape,
            formed.chosen,
            attrs,
            # ZERO only fills a gap, for an input that is omitted or whose values the form gives.
            tuple(classes.get(i, Values.ZERO) for i in range(len(space.entry.inputs))),
            self._strides(row, randint),
            aim,
            seed,
            special_index=row.get(SPECIAL_INDEX, 0),
            spot=row.get(SPOT),
            may_repeat=row.get(MAY_REPEAT, True),
            crossings=crossings,
        )

    def _with_shape_factors(self, row: Row, randint: RandInt) -> Row:
        """A copy of the row, with a level for every factor that `shape_of` needs."""
        row = {DEGENERATE: ()} | row
        if row.get(RANK) is None:
            row[RANK] = any_of(self._everyday_ranks, randint)
        if row.get(TOTAL) is None:
            row[TOTAL] = any_of(sizes.CHEAP_TOTALS, randint)
        if row.get(ROUNDING) is None:
            row[ROUNDING] = any_of(_EVERYDAY_ROUNDINGS, randint)
        return row

    def _strides(self, row: Row, randint: RandInt) -> tuple[Strides, ...]:
        """The layout of each input.

        With probability 1/4, the inputs whose layout the row does not set get a random one. Those
        that the operator declares `dense` are always contiguous.
        """
        space = self.space
        if self.strided and randint(0, 3) == 3:
            free = [layout(i) for i in space.data if layout(i) not in row]
            row = row | {factor: often_first(list(Strides), randint) for factor in free}
        strides = [Strides.CONTIGUOUS] * len(space.entry.inputs)
        for i in space.data + space.scalars:
            if i not in space.operator.domain.dense:
                strides[i] = row.get(layout(i), Strides.CONTIGUOUS)
        return tuple(strides)

    def _filler(self, form: Form, position: int) -> Values:
        """The class of values that FILLER stands for, in one input of a form."""
        if position in self.space.indices:
            # Random bits, wrapped into range, give every index about equally often.
            return Values.BITS
        fewest = min((prod(data.shape) for data in tensors_of(form.inputs[position])), default=0)
        if fewest < _SMALL_INPUT:
            return self._filler_classes.for_small_inputs
        return self._filler_classes.for_large_inputs

    @cached_property
    def _filler_classes(self) -> contents.FillerClasses:
        return contents.filler_classes(self.space)
