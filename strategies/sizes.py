"""The directed cases that are about size: long rows, threads, and indices that overflow."""

from collections.abc import Iterator, Sequence
from itertools import cycle, product

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import Shape
from opcert.strategies import shapes
from opcert.strategies.choices import Answer, Choice, ChoiceKind, Source
from opcert.strategies.drafts import Draft, Drafter
from opcert.strategies.parameters import ParameterSets
from opcert.strategies.recipe import Strides
from opcert.strategies.space import tensors_of

_SIMPLEST = Choice.simplest


class Sizes:
    def __init__(self, drafter: Drafter, sets: ParameterSets, strided: bool) -> None:
        self.drafter, self.sets, self.strided = drafter, sets, strided
        self.space, self.random = drafter.space, drafter.random
        self.moves, self.default = self.space.operator.moves, sets.default

    def rows(self) -> Iterator[Draft]:
        """Rows of several tiles in each form: moved, or taken together with each aim."""
        operator = self.space.operator
        if not (operator.filler_aim or self.moves):
            return
        shape = self.space.fit(shapes.TILED_ROWS if self.moves else shapes.TILED_ROW)
        sources = self.drafter.distinct(shape, self.drafter.forms(shape, 16 if self.moves else 32))
        sets = cycle(self.sets.ends() if self.moves else self.sets.corners)
        for aim, source in product(operator.aims if operator.filler_aim else [None], sources):
            yield Draft(shape, next(sets), source, aim=aim)

    def short_rows(self) -> Iterator[Draft]:
        """Very many short rows, which a kernel takes several to a transfer, on each path."""
        for shape in (shape for shape in shapes.MANY_ROWS if len(shape) in self.space.ranks):
            for source in self.drafter.paths(shape, 4)[1:]:
                yield Draft(self.space.fit(shape), self.default, source)

    def parallel(self) -> Iterator[Draft]:
        """Just past 2^16 elements, where threads begin: on each path, with and without defaults."""
        square = self.space.fit(shapes.PARALLEL[0])
        for params in self.sets.ends():
            yield Draft(square, params, self.drafter.whole)
        if self.strided:
            padded = dict.fromkeys(self.space.data, Strides.PADDED)
            yield Draft(square, self.sets.non_default, self.drafter.whole, strides=padded)
        for i in self.space.scalars:
            yield Draft(square, self.sets.non_default, _SIMPLEST, {i: Values.ZERO})
        for shape in shapes.PARALLEL:
            if len(shape) in self.space.ranks or shape is shapes.PARALLEL[0]:
                sources = self.drafter.paths(shape)[1:]
                sources = [self.drafter.unmergeable] if sources and len(shape) > 3 else sources
                yield from (Draft(self.space.fit(shape), self.sets.non_default, s) for s in sources)
        # A vector against a matrix is the commonest broadcast of all.
        lowered = {}
        for source in self.drafter.forms(square, 128) if len(self.space.data) == 2 else ():
            slots = self.space.form(square, source).form.inputs
            own = tuple(data.shape for i in self.space.data for data in tensors_of(slots[i]))
            if set(own) == {square, square[1:]}:
                lowered[own] = source
        yield from (Draft(square, self.default, source) for source in lowered.values())

    def long(self) -> Iterator[Draft]:
        """An axis past 2^16: first or last, and kept, broadcast or moved."""
        sets = cycle(self.sets.ends()[::-1])
        for shape in self.drafter.fitted(shapes.LONG):
            sources = self.drafter.paths(shape, 4 if self.moves else 2)
            for source in sources[1:] if self.moves and len(sources) > 1 else sources:
                yield Draft(shape, next(sets), source)
            kinds = {choice.kind for choice in self.drafter.choices(shape)}
            if self.moves and ChoiceKind.PER_AXIS in kinds:
                yield Draft(shape, self.default, _far(shape.index(max(shape))))
            if self.moves and ChoiceKind.AXIS in kinds and shape == shapes.LONG[1]:
                yield from (Draft(shape, self.default, _along(1, option)) for option in range(4))
            yield from self._long_rows(shape)
        if self.space.operator.filler_aim:  # a 16-bit count of like elements wraps to exactly 0
            for values in (Values.ZERO, Values.ONE):
                alike = dict.fromkeys(self.space.data, values)
                yield Draft(self.space.fit((1 << 16,)), self.default, _SIMPLEST, alike)

    def large(self, sized: Sequence[Shape]) -> Iterator[Draft]:
        """Sizes at which indices overflow and work is split between cores."""
        fitted, sets = self.drafter.fitted(sized), cycle(self.sets.next(len(sized))[::-1])
        for shape in fitted:
            if shape == fitted[0]:  # the squarest gets the fast paths, and the simplest form too
                yield Draft(shape, self.sets.non_default, self.drafter.unmergeable)
                if self.drafter.choices(shape) or self.sets.non_default != self.default:
                    yield Draft(shape, self.default, _SIMPLEST)
                yield from self._as_many_rows(shape)
            else:
                yield Draft(shape, next(sets))
            yield from self._long_rows(shape)

    def _as_many_rows(self, shape: Shape) -> Iterator[Draft]:
        """Along the last axis, with a row for each position. The simplest form takes the first."""
        has_axis = any(choice.kind is ChoiceKind.AXIS for choice in self.drafter.choices(shape))
        if self.space.operator.filler_aim and has_axis and len(shape) == 2:
            yield Draft(self.space.fit(shape[::-1]), self.default, _along(1))

    def _long_rows(self, shape: Shape) -> Iterator[Draft]:
        """Work along the long axis, on every seed. A single row gets each of the aims."""
        operator = self.space.operator
        if not operator.filler_aim or max(shape, default=0) <= 1 << 16:
            return

        along = _along(shape.index(max(shape)))
        others = [aim for aim in operator.aims if aim != operator.filler_aim]
        for aim in others if len(shape) == 1 else [operator.filler_aim]:
            yield Draft(shape, self.random.choice(self.sets.next(2)), along, aim=aim)


def _along(axis: int, option: int = 0) -> Source:
    """This axis, and this option of each list."""
    answers = {ChoiceKind.AXIS: (axis,), ChoiceKind.PICK: (option,)}
    return lambda choice: choice.fit(answers.get(choice.kind))


def _far(axis: int) -> Source:
    """The largest amounts on one axis, and none on the others."""

    def answer(choice: Choice) -> Answer:
        if choice.kind is not ChoiceKind.PER_AXIS:
            return choice.simplest()
        return choice.fit(tuple(high * (a == axis) for a, (_, high) in enumerate(choice.ranges)))

    return answer
