"""Drafts of recipes. Finishing one is slow, so a level picks among the drafts first."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from math import prod
from random import Random
from typing import NamedTuple

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import Shape
from opcert.strategies.choices import Answer, Choice, ChoiceKind, Source, replaying
from opcert.strategies.parameters import Parameters, combinations
from opcert.strategies.recipe import Recipe, Strides
from opcert.strategies.space import Space, tensors_of

_notable = cache(Choice.notable)


class Draft(NamedTuple):
    shape: Shape
    params: Parameters
    #: Answers the form's questions. By default, at random.
    source: Source | None = None
    #: By input. The rest hold the operator's filler, and are contiguous.
    values: Mapping[int, Values] | None = None
    aim: str | None = None
    strides: Mapping[int, Strides] | None = None
    turn: int = 0


class Drafter:
    def __init__(self, space: Space, random: Random) -> None:
        self.space, self.random = space, random

    def recipe(self, draft: Draft) -> Recipe:
        formed = self.space.form(draft.shape, draft.source or self.random_answer)
        chosen, strides = {**draft.params.scalars, **(draft.values or {})}, draft.strides or {}
        positions, operator = range(len(self.space.entry.inputs)), self.space.operator
        return Recipe(
            formed.shape,
            formed.chosen,
            draft.params.attrs,
            tuple(chosen.get(i, operator.filler) for i in positions),
            tuple(strides.get(i, Strides.CONTIGUOUS) for i in positions),
            draft.aim or (None if draft.values else operator.filler_aim),
            self.random.getrandbits(63),
            turn=draft.turn,
        )

    def fitted(self, wanted: Sequence[Shape]) -> list[Shape]:
        return list(dict.fromkeys(map(self.space.fit, wanted)))

    def size(self, shape: Shape, position: int, source: Source | None = None) -> int:
        slot = self.space.form(shape, source or self.whole).form.inputs[position]
        return max((prod(data.shape) for data in tensors_of(slot)), default=0)

    def random_answer(self, choice: Choice) -> Answer:
        """A random answer. Where the simplest would move nothing, another is preferred."""
        answer = choice.sample(self.random.randint)
        moves = choice.kind in (ChoiceKind.PERMUTATION, ChoiceKind.PER_AXIS)
        if moves and answer == choice.simplest():
            return self.random.choice(_notable(choice)[1:] or [answer])
        return answer

    def whole(self, choice: Choice) -> Answer:
        """Answers that leave every input its full size, but still permute."""
        permutes = choice.kind is ChoiceKind.PERMUTATION
        return self.random_answer(choice) if permutes else choice.simplest()

    def unmergeable(self, choice: Choice) -> Answer:
        """Answers that no merging of axes simplifies: reversed, or every other axis."""
        if choice.kind is ChoiceKind.PERMUTATION:
            return choice.simplest()[::-1]
        if choice.kind is ChoiceKind.PER_AXIS:
            return choice.fit(tuple(axis % 2 for axis in range(len(choice.ranges))))
        return self.random_answer(choice)

    def innermost(self, choice: Choice) -> Answer:
        """Work on the last two axes alone, so that a kernel takes the others as one batch."""
        plain = choice.simplest()
        if choice.kind is ChoiceKind.PERMUTATION:
            return (*plain[:-2], *plain[:-3:-1])
        return choice.fit((*plain[:-2], 1, 1)) if choice.kind is ChoiceKind.PER_AXIS else plain

    def choices(self, shape: Shape) -> list[Choice]:
        return [chosen.choice for chosen in self.space.form(shape, Choice.simplest).chosen]

    def forms(self, shape: Shape, most: int) -> list[Source]:
        """All combinations of notable answers, or if those are too many, each answer in turn."""
        choices = self.choices(shape)
        names = [choice.name for choice in choices]
        options = list(map(_notable, choices))
        # A sample is smaller than a whole product may be. 24 are the permutations of four axes.
        most = most if prod(map(len, options)) <= most else min(most, 24)
        rows = combinations(options, most, self.random) if choices else []
        return [replaying(dict(zip(names, row, strict=True))) for row in rows]

    def distinct(self, shape: Shape, sources: Iterable[Source]) -> list[Source]:
        """One of the sources for each different form that they give."""
        formed = [self.space.form(shape, source) for source in sources]
        answers = {repr(one.form): {c.choice.name: c.answer for c in one.chosen} for one in formed}
        return list(map(replaying, answers.values()))

    def paths(self, shape: Shape, most: int = 8) -> list[Source]:
        """The answers to a form's first question, the simplest first; the rest are at random.

        That question decides how data moves, and so which of its paths a kernel takes.
        """
        choices = self.choices(shape)
        if not choices:
            return [Choice.simplest]
        first = choices[0]

        def source(answer: Answer) -> Source:
            return lambda c: c.fit(answer) if c.name == first.name else self.random_answer(c)

        simplest, *others = _notable(first)
        others = others if len(others) < most else self.random.sample(others, most - 1)
        return list(map(source, [simplest, *others]))

    def variants(self, shape: Shape) -> list[Source]:
        """Each path with each of the first few options of the questions that list options."""
        choices = self.choices(shape)
        first, rest = next(iter(choices), None), choices[1:]
        count = max((c.ranges[0][1] + 1 for c in rest if c.kind is ChoiceKind.PICK), default=1)

        def source(path: Source, option: int) -> Source:
            def answer(choice: Choice) -> Answer:
                if first and choice.name == first.name:
                    return path(choice)
                return choice.fit((option,) if choice.kind is ChoiceKind.PICK else None)

            return answer

        options = range(min(count, 3))
        return [source(path, k) for path in self.paths(shape) for k in options] if first else []
