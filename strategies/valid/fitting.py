"""Searching for forms that meet an entry's constraints.

A shape family turns a main shape and answers into a form, and cannot be inverted. Yet the entry may
limit any tensor of the form, for example an output's last axis to at most 8. So this searches:

1. A first valid form, a *witness*, is found by *descent*: from a small shape, it takes whichever
change of one size or one answer brings the form nearest to fitting, until it fits.
2. Any other valid form is reached from a witness, by moving as far toward the wanted shape and
answers as stays valid.

A `Gap` is an axis of some tensor whose size is outside the range that the entry allows.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import ceil, floor, prod
from random import Random
from typing import NamedTuple

from opcert.reference.domain.forms import Form
from opcert.specs.dtypes import Shape
from opcert.strategies.valid.choices import (
    Answer,
    Answerer,
    Choice,
    ChoiceKind,
    Chosen,
    answers_by_name,
    replaying,
    sampling,
    with_item,
)
from opcert.strategies.valid.constraints import FITS, Gap, Misfit

#: An entry whose smallest case is larger than this is not tested.
MOST_ELEMENTS = 1 << 24
#: For each rank: how many descents start from random answers, and how many witnesses are kept.
_RANDOM_STARTS, _MOST_WITNESSES = 12, 4
#: The steps of a descent: enough to correct the size and the answer of each of eight axes, twice.
_MOST_STEPS = 32
#: A shape may always grow to this many elements, even if fewer were wanted.
_LEAST_BUDGET = 1 << 16

Answers = Mapping[str, Answer]


class Formed(NamedTuple):
    """A form, with the main shape and the answers from which its family made it."""

    shape: Shape
    chosen: tuple[Chosen, ...]
    form: Form

    @property
    def answers(self) -> dict[str, Answer]:
        return answers_by_name(self.chosen)


class Candidate(NamedTuple):
    """A form, and how far it is from meeting the entry."""

    formed: Formed
    misfit: Misfit

    @property
    def fits(self) -> bool:
        return self.misfit is FITS


class Fitter:
    """The search, for one entry."""

    def __init__(self, candidate: Callable[[Shape, Answerer], Candidate], least_size: int) -> None:
        """`candidate` makes a form and measures it. No axis gets shorter than `least_size`."""
        self._candidate = candidate
        self._least_size = least_size

    def witnesses(self, shapes: Sequence[Shape]) -> Iterator[Formed]:
        """Valid forms with different answers, the simplest first, from these starting shapes."""
        found: list[Answers] = []
        for start in self._starts(shapes):
            witness = self._descend(start)
            if witness and witness.answers not in found:
                found.append(witness.answers)
                yield witness
            if len(found) == _MOST_WITNESSES:
                return

    def _starts(self, shapes: Sequence[Shape]) -> Iterator[Candidate]:
        """Each shape with the simplest answers, and then the shapes in turn with random ones."""
        for shape in shapes:
            yield self._candidate(shape, Choice.simplest)
        for seed in range(len(shapes), len(shapes) + _RANDOM_STARTS):
            start = self._candidate(shapes[seed % len(shapes)], sampling(Random(seed).randint))
            if not start.formed.chosen:  # the family asks no questions
                return
            yield start

    def nearest(self, wanted: Formed, witnesses: Sequence[Formed]) -> Formed:
        """A valid form to take the place of `wanted`, which is not valid.

        It keeps the wanted answers if the form then still has over 50% of the wanted elements.
        Otherwise it tries to keep the wanted shape. Always keeping the shape would give an entry
        few different answers, and always keeping the answers would give it few large tensors.
        """
        shape, answers = wanted.shape, wanted.answers
        # First choice: the wanted answers, on a shape that is grown toward the wanted one.
        small = self._descend(self._replayed(witnesses[0].shape, answers), fixed_answers=answers)
        same_answers = self._grown(small, shape, answers) if small else None
        if same_answers and 2 * prod(same_answers.shape) > prod(shape):
            return same_answers

        # Second choice: the wanted shape, with a witness's answers. Which witness is tried first
        # depends on a checksum of what is wanted, so that all get used.
        first = (sum(shape) + sum(map(sum, answers.values()))) % len(witnesses)
        witnesses = [*witnesses[first:], *witnesses[:first]]
        for witness in witnesses:
            same_shape = self._replayed(shape, witness.answers)
            if same_shape.fits:
                return self._adopting(same_shape.formed, answers)

        # Neither can be kept, so take the largest valid shape that can be reached.
        grown = [self._grown(witness, shape, witness.answers) for witness in witnesses]
        largest = max(grown, key=lambda formed: prod(formed.shape))
        if same_answers and 2 * prod(same_answers.shape) > prod(largest.shape):
            return same_answers
        return self._adopting(largest, answers)

    def _replayed(self, shape: Shape, answers: Answers) -> Candidate:
        """The form for this shape and these answers, with its misfit."""
        return self._candidate(shape, replaying(answers))

    def _descend(self, current: Candidate, fixed_answers: Answers | None = None) -> Formed | None:
        """Takes the best single step until the form fits. Gives None if no step helps.

        With `fixed_answers`, only the sizes change.
        """
        for _ in range(_MOST_STEPS):
            if current.fits:
                return current.formed
            best = current
            for shape, answers in self._steps(current, fixed_answers):
                step = self._replayed(shape, answers)
                if step.misfit.distance < best.misfit.distance:
                    best = step
                if best.fits:
                    break
            if best is current:
                break
            current = best
        return None

    def _steps(
        self, current: Candidate, fixed_answers: Answers | None
    ) -> Iterator[tuple[Shape, Answers]]:
        """The steps that a descent can take: each change of one answer, and then of one size."""
        shape = current.formed.shape
        gaps = list(dict.fromkeys(current.misfit.gaps))
        answers = fixed_answers
        if answers is None:
            answers = current.formed.answers
            width_of_first_gap = [gap.nearest - gap.size for gap in gaps[:1]]
            for choice, answer in current.formed.chosen:
                for other in choice.neighbours(answer, width_of_first_gap):
                    yield shape, {**answers, choice.name: other}
        for gap in gaps[:2]:
            for axis in range(len(shape)):
                for resized in self._closing(gap, gap.nearest, shape, axis):
                    if prod(resized) <= MOST_ELEMENTS:
                        yield resized, answers

    def _closing(self, gap: Gap, target: int, shape: Shape, axis: int) -> Iterator[Shape]:
        """Shapes in which `axis` is resized so that the gap's size may become `target`.

        How the tensor's size follows from the main axis is unknown, so two guesses are made: the
        axis plus a constant, and the axis times a constant.
        """
        size = shape[axis]
        shifted = size + target - gap.size
        scaled = size * target / (gap.size or 1)
        for new in dict.fromkeys([shifted, floor(scaled), ceil(scaled)]):
            if new >= self._least_size and new != size:
                yield with_item(shape, axis, new)

    def _grown(self, formed: Formed, wanted: Shape, answers: Answers) -> Formed:
        """A valid form with each axis moved as near to its wanted size as the entry allows."""
        budget = max(2 * prod(wanted), 2 * prod(formed.shape), _LEAST_BUDGET)
        for axis in sorted(range(len(wanted)), key=lambda axis: -wanted[axis]):
            other_axes = prod(size or 1 for size in with_item(formed.shape, axis, 1))
            affordable = max(budget // other_axes, 1)
            shape = with_item(formed.shape, axis, min(wanted[axis], affordable))
            if shape != formed.shape:
                formed = self._valid_near(shape, axis, answers, 2 * budget) or formed
        return formed

    def _valid_near(
        self, shape: Shape, axis: int, answers: Answers, most_elements: int
    ) -> Formed | None:
        """The form of this shape if it is valid, or else one with `axis` resized, or else None."""
        candidate = self._replayed(shape, answers)
        if candidate.fits:
            return candidate.formed
        if not candidate.misfit.gaps:
            return None
        gap = candidate.misfit.gaps[0]
        for target in (gap.scattered, gap.nearest):
            for resized in self._closing(gap, target, shape, axis):
                if prod(resized) > most_elements:
                    continue
                candidate = self._replayed(resized, answers)
                if candidate.fits:
                    return candidate.formed
        return None

    def _adopting(self, formed: Formed, wanted: Answers) -> Formed:
        """The valid form `formed`, changed to each wanted answer with which it stays valid.

        If an answer has a number for each axis and does not fit whole, each number is tried alone.
        """

        def adopt(name: str, answer: Answer) -> bool:
            nonlocal formed
            candidate = self._replayed(formed.shape, {**formed.answers, name: answer})
            if candidate.fits:
                formed = candidate.formed
            return candidate.fits

        for choice, current in formed.chosen:
            answer = choice.fit(wanted.get(choice.name))
            if answer == current or adopt(choice.name, answer):
                continue
            if choice.kind is ChoiceKind.PER_AXIS:
                for axis, number in enumerate(answer):
                    changed = with_item(current, axis, number)
                    if changed != current and adopt(choice.name, changed):
                        current = changed
        return formed
