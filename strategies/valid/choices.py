"""The decisions that turn a main shape into a form, kept as data so that they can be replayed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from itertools import combinations, permutations, product
from math import prod
from typing import Any, NamedTuple, TypeVar

from opcert.specs.dtypes import DType
from opcert.specs.entry import Entry

T = TypeVar("T")

Answer = tuple[int, ...]
#: Gives an integer from a closed range, as `random.Random.randint` does.
RandInt = Callable[[int, int], int]

#: Begins the question of whether a case has an optional input. The answers are yes and no.
GIVEN = "has input "

_FEW = 32  # a choice with no more answers than this has all of them tried
_WIDE = 16  # from a range of more integers than this, even draws would seldom hit what matters


class ChoiceKind(Enum):
    PICK = 1
    INTEGER = 2
    AXIS = 3
    PER_AXIS = 4
    PERMUTATION = 5


class Choice(NamedTuple):
    """A question. Its answer is one integer from each range."""

    name: str
    kind: ChoiceKind
    ranges: tuple[tuple[int, int], ...]

    def simplest(self) -> Answer:
        if self.kind is ChoiceKind.PERMUTATION:
            return tuple(range(len(self.ranges)))
        return tuple(min(max(low, 0), high) for low, high in self.ranges)

    def sample(self, randint: RandInt) -> Answer:
        if self.kind is ChoiceKind.PERMUTATION:
            left = list(self.simplest())
            return tuple(left.pop(randint(0, len(left) - 1)) for _ in self.ranges)
        return tuple(_sampled(low, high, randint) for low, high in self.ranges)

    def fit(self, answer: Answer | None) -> Answer:
        """The valid answer nearest to one that was given for another shape."""
        if answer is None or len(answer) != len(self.ranges):
            return self.simplest()
        return tuple(min(max(a, lo), hi) for a, (lo, hi) in zip(answer, self.ranges, strict=True))

    def notable(self) -> list[Answer]:
        """The answers that directed cases try, the simplest first."""
        if self.kind is ChoiceKind.PERMUTATION:
            answers = _notable_permutations(len(self.ranges))
        elif prod(high - low + 1 for low, high in self.ranges) <= _FEW:
            answers = list(product(*(range(low, high + 1) for low, high in self.ranges)))
        elif len(self.ranges) == 1:
            ((low, high),) = self.ranges
            marks = 1, -1, 2, low, high, low + 1, high - 1, (low + high) // 2, high // 2, low // 2
            answers = [self.fit((mark,)) for mark in (*marks, high - 9, low + 9)]
        else:
            answers = self._patterns()
        return list(dict.fromkeys([self.simplest(), *answers]))

    def neighbours(self, answer: Answer, strides: Sequence[int] = ()) -> Iterator[Answer]:
        """The answers that differ in one place, or by one swap. `strides` are steps to try too."""
        if self.kind is ChoiceKind.PERMUTATION:
            for i, j in combinations(range(len(answer)), 2):
                yield tuple(answer[{i: j, j: i}.get(k, k)] for k in range(len(answer)))
            return
        for k, (own, (low, high)) in enumerate(zip(answer, self.ranges, strict=True)):
            near = [own + sign * stride for stride in (1, *strides) for sign in (1, -1)]
            values = range(low, high + 1) if high - low < _WIDE else [0, low, high, *near]
            for value in dict.fromkeys(values):
                if value != own and low <= value <= high:
                    yield (*answer[:k], value, *answer[k + 1 :])

    def _patterns(self) -> list[Answer]:
        """All axes, one axis, all but one, and every other axis, which no merging simplifies."""
        rank, plain = len(self.ranges), self.simplest()
        masks = [range(rank), range(0, rank, 2), range(1, rank, 2), range(1, rank), range(rank - 1)]
        masks += [range(axis, axis + 1) for axis in range(rank)]
        lows, highs = zip(*self.ranges, strict=True)
        levels = [highs, self.fit((1,) * rank), self.fit((2,) * rank), lows]
        crossed = [(highs, levels[1]), (levels[1], levels[2]), (levels[2], levels[1])]
        return [
            tuple(on[axis] if axis in mask else off[axis] for axis in range(rank))
            for on, off, tried in [(level, plain, masks) for level in levels]
            + [(a, b, masks[1:2]) for a, b in crossed]
            for mask in tried
        ]


def _sampled(low: int, high: int, randint: RandInt) -> int:
    """Half of the draws from a wide range are even. The rest lie next to zero or to an end."""
    if high - low < _WIDE or (kind := randint(0, 5)) > 2:
        return randint(low, high)
    if kind == 2:
        return (high, high - 1, low, low + 1)[randint(0, 3)]
    zero = min(max(low, 0), high)
    return randint(max(low, zero - 3), min(high, zero + 3))


def _notable_permutations(rank: int) -> list[Answer]:
    if rank <= 4:
        return list(permutations(range(rank)))
    axes = tuple(range(rank))
    swaps = [(*axes[:i], i + 1, i, *axes[i + 2 :]) for i in range(rank - 1)]
    rotations = [axes[k:] + axes[:k] for k in (1, -1, rank // 2)]
    channels = [(0, *axes[2:], 1), (0, rank - 1, *axes[1:-1])]
    unmergeable = [axes[::-1], axes[1::2] + axes[::2], axes[::2] + axes[1::2]]
    return [*unmergeable, (*axes[-2::-1], rank - 1), *rotations, *channels, *swaps]


class Chosen(NamedTuple):
    choice: Choice
    answer: Answer

    def without_axis(self, axis: int, rank: int) -> Answer:
        """The same answer for a main shape that has lost one of its `rank` axes."""
        match self.choice.kind:
            case ChoiceKind.PER_AXIS:
                return self.answer[:axis] + self.answer[axis + 1 :]
            case ChoiceKind.PERMUTATION:
                return tuple(a - (a > axis) for a in self.answer if a != axis)
            case ChoiceKind.AXIS:
                (old,) = self.answer
                rank = max(self.choice.ranges[0][1] + 1, 1)  # one more, for an axis to be inserted
                new = max(min(old % rank - (old % rank > axis), rank - 2), 0)
                return (new if old >= 0 else new - (rank - 1),)
        return self.answer


#: Answers questions.
Source = Callable[[Choice], Answer]


def replaying(answers: Mapping[str, Answer]) -> Source:
    return lambda choice: choice.fit(answers.get(choice.name))


def sampling(randint: RandInt) -> Source:
    return lambda choice: choice.sample(randint)


class Chooser:
    """The `Draw` that forms are given: it takes answers from a source, and records them."""

    def __init__(
        self, source: Source, fixed: Mapping[str, Any], degenerate: bool, dtype: DType, entry: Entry
    ) -> None:
        self._source, self._fixed, self.degenerate, self.dtype = source, fixed, degenerate, dtype
        self.entry = entry
        #: The inputs that the family is ready to do without.
        self.optional: set[int] = set()
        self.chosen: list[Chosen] = []
        #: The entry fixed an answer that was not on offer, so the form may not be valid.
        self.doubtful = False

    def _ask(self, name: str, kind: ChoiceKind, ranges: Sequence[tuple[int, int]]) -> Answer:
        if name in self._fixed and kind in (ChoiceKind.INTEGER, ChoiceKind.AXIS):
            ((low, high),) = ranges
            self.doubtful |= self._fixed[name] not in range(low, high + 1)
            return (self._fixed[name],)
        choice = Choice(name, kind, tuple(ranges))
        self.chosen.append(Chosen(choice, self._source(choice)))
        return self.chosen[-1].answer

    def given(self, position: int) -> bool:
        self.optional.add(position)
        tensor = self.entry.inputs[position]
        if not tensor or not tensor.optional:
            return bool(tensor)
        return self.pick(GIVEN + (tensor.name or str(position)), [True, False])

    def pick(self, name: str, options: Sequence[T]) -> T:
        if name in self._fixed:
            fixed: T = self._fixed[name]
            self.doubtful |= fixed not in options
            return fixed
        return options[self._ask(name, ChoiceKind.PICK, [(0, len(options) - 1)])[0]]

    def integer(self, name: str, low: int, high: int) -> int:
        return self._ask(name, ChoiceKind.INTEGER, [(low, high)])[0]

    def axis(self, name: str, rank: int) -> int:
        return self._ask(name, ChoiceKind.AXIS, [(-rank, rank - 1)])[0]

    def per_axis(self, name: str, ranges: Sequence[tuple[int, int]]) -> Answer:
        return self._ask(name, ChoiceKind.PER_AXIS, ranges)

    def permutation(self, name: str, rank: int) -> Answer:
        return self._ask(name, ChoiceKind.PERMUTATION, [(0, rank - 1)] * rank)
