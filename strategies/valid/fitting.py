"""Searching for forms that meet an entry's constraints.

A family is an opaque function from a main shape and answers to a form, and any tensor of it may be
constrained. So a first valid form, a witness, is found by descent from small shapes. Any other is
reached from a witness, by taking on as much of the wanted shape and answers as stays valid.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import ceil, floor, prod
from random import Random
from typing import NamedTuple

from opcert.reference.domain.forms import Form
from opcert.specs.dtypes import Shape
from opcert.strategies.valid.choices import (
    Answer,
    Choice,
    ChoiceKind,
    Chosen,
    Source,
    replaying,
    sampling,
)
from opcert.strategies.valid.constraints import FITS, Gap, Misfit

#: An entry whose smallest case is larger than this is not tested, as every case would be.
MOST_ELEMENTS = 1 << 24
_RESTARTS = 12  # random answers from which a descent starts, for each rank
_STEPS = 32  # enough to correct the size and the answer of each of eight axes, twice
_WITNESSES = 4
_ROOMY = 1 << 16  # free axes may fill this many elements, whatever the fixed axes take

Answers = Mapping[str, Answer]


class Formed(NamedTuple):
    shape: Shape
    chosen: tuple[Chosen, ...]
    form: Form

    @property
    def answers(self) -> dict[str, Answer]:
        return {chosen.choice.name: chosen.answer for chosen in self.chosen}


class Fit(NamedTuple):
    formed: Formed
    misfit: Misfit

    @property
    def fits(self) -> bool:
        return self.misfit is FITS


class Fitter:
    def __init__(self, fit: Callable[[Shape, Source], Fit], least: int) -> None:
        """`least` is the smallest size that an axis of the main shape may have."""
        self._try, self._least = fit, least

    def witnesses(self, starts: Sequence[Shape]) -> Iterator[Formed]:
        """Valid forms of one rank, with different answers. The first is the simplest."""
        found: list[Answers] = []
        for attempt in range(_RESTARTS + len(starts)):
            source = Choice.simplest if attempt < len(starts) else sampling(Random(attempt).randint)
            start = self._try(starts[attempt % len(starts)], source)
            if attempt >= len(starts) and not start.formed.chosen:
                return
            witness = self._descended(start, None)
            if witness and witness.answers not in found:
                found.append(witness.answers)
                yield witness
            if len(found) == _WITNESSES:
                return

    def nearest(self, wanted: Formed, witnesses: Sequence[Formed]) -> Formed:
        """A valid form in the place of one that is not.

        The answers are kept if that costs little of the size, and otherwise the shape is. Without
        the first an entry would see few forms, and without the second few large tensors.
        """
        shape, answers = wanted.shape, wanted.answers
        start = self._descended(self._tried(witnesses[0].shape, answers), answers)
        resized = start and self._grown(start, shape, answers)
        if resized and 2 * prod(resized.shape) > prod(shape):
            return resized
        turn = (sum(shape) + sum(map(sum, answers.values()))) % len(witnesses)
        witnesses = [*witnesses[turn:], *witnesses[:turn]]
        for witness in witnesses:
            if (fit := self._tried(shape, witness.answers)).fits:
                return self._adopting(fit.formed, answers)
        grown = [self._grown(witness, shape, witness.answers) for witness in witnesses]
        largest = max(grown, key=lambda formed: prod(formed.shape))
        if resized and 2 * prod(resized.shape) > prod(largest.shape):
            return resized
        return self._adopting(largest, answers)

    def _tried(self, shape: Shape, answers: Answers) -> Fit:
        return self._try(shape, replaying(answers))

    def _descended(self, fit: Fit, kept: Answers | None) -> Formed | None:
        """Take the best single step until the form fits. With `kept`, only sizes change."""
        for _ in range(_STEPS):
            if fit.fits:
                return fit.formed
            best = fit
            for shape, answers in self._steps(fit, kept):
                step = self._tried(shape, answers)
                if step.misfit.score < best.misfit.score:
                    best = step
                if best.fits:
                    break
            if best is fit:
                break
            fit = best
        return None

    def _steps(self, fit: Fit, kept: Answers | None) -> Iterator[tuple[Shape, Answers]]:
        """Other answers come first: they leave the main shape free."""
        shape, answers, gaps = (
            fit.formed.shape,
            fit.formed.answers,
            fit.misfit.gaps,
        )
        misses = [gap.nearest - gap.size for gap in gaps[:1]]
        for choice, answer in fit.formed.chosen if kept is None else ():
            for other in choice.neighbours(answer, misses):
                yield shape, {**answers, choice.name: other}
        for gap in list(dict.fromkeys(gaps))[:2]:
            for axis in range(len(shape)):
                for moved in self._moved(shape, axis, gap, gap.nearest):
                    if prod(moved) <= MOST_ELEMENTS:
                        yield moved, answers if kept is None else kept

    def _moved(self, shape: Shape, axis: int, gap: Gap, target: int) -> Iterator[Shape]:
        """Shapes that close a gap, if its size is this axis's plus or times a constant."""
        size = shape[axis]
        scaled = size * target / (gap.size or 1)
        for new in dict.fromkeys([size + target - gap.size, floor(scaled), ceil(scaled)]):
            if new >= self._least and new != size:
                yield _with(shape, axis, new)

    def _grown(self, formed: Formed, wanted: Shape, answers: Answers) -> Formed:
        """Move each axis of a valid form as near to its wanted size as the entry allows."""
        budget = max(2 * prod(wanted), 2 * prod(formed.shape), _ROOMY)
        for axis in sorted(range(len(wanted)), key=lambda axis: -wanted[axis]):
            others = prod(size or 1 for size in _with(formed.shape, axis, 1))
            shape = _with(formed.shape, axis, min(wanted[axis], budget // others or 1))
            if shape == formed.shape:
                continue
            fit = self._tried(shape, answers)
            if fit.fits:
                formed = fit.formed
                continue
            within = (
                self._tried(moved, answers)
                for gap in fit.misfit.gaps[:1]
                for target in (gap.spread, gap.nearest)
                for moved in self._moved(shape, axis, gap, target)
                if prod(moved) <= 2 * budget
            )
            formed = next((fit.formed for fit in within if fit.fits), formed)
        return formed

    def _adopting(self, formed: Formed, wanted: Answers) -> Formed:
        """Take on each wanted answer, or each part of one, that leaves the form valid."""

        def adopted(name: str, answer: Answer) -> bool:
            nonlocal formed
            fit = self._tried(formed.shape, {**formed.answers, name: answer})
            if fit.fits:
                formed = fit.formed
            return fit.fits

        for choice, own in formed.chosen:
            answer = choice.fit(wanted.get(choice.name))
            if (
                answer == own
                or adopted(choice.name, answer)
                or choice.kind is not ChoiceKind.PER_AXIS
            ):
                continue
            for axis, part in enumerate(answer):
                if part != own[axis] and adopted(choice.name, _with(own, axis, part)):
                    own = _with(own, axis, part)
        return formed


def _with(numbers: tuple[int, ...], position: int, number: int) -> tuple[int, ...]:
    return (*numbers[:position], number, *numbers[position + 1 :])
