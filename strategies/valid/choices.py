"""The decisions that turn a main shape into a form, kept as data so that they can be replayed.

A shape family asks questions of its argument `draw`, as in `draw.axis("dim", 3)`. Here:

- a `Choice` is such a question, with the ranges of its valid answers: ((-3, 2),);
- an `Answer` is a tuple with one integer from each range, such as (-1,);
- a `Chosen` is a question together with its answer, as a recipe stores it;
- an `Answerer` is a function that decides the answers, at random or from a record;
- a `Chooser` is the `draw` itself. It asks an answerer, and records each `Chosen`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import combinations, permutations, product
from math import prod
from typing import Any, NamedTuple, TypeVar

from opcert.specs.dtypes import DType
from opcert.specs.entry import Entry

T = TypeVar("T")

Answer = tuple[int, ...]
#: Gives an integer from a closed range, as `random.Random.randint` does.
RandInt = Callable[[int, int], int]
#: The number of steps on a logarithmic scale of random sizes. drawn.py makes random numbers from
#: digits in base 64, and this takes exactly two.
LOG_SCALE_STEPS = 64**2 - 1

#: Begins the name of the question of whether a case has an optional input.
_HAS_INPUT = "has input "
#: The answer to that question which omits the input: index 1 of the options [True, False].
LEFT_OUT: Answer = (1,)

#: If a question has no more answers than this, all of them are notable.
_FEW_ANSWERS = 32
#: In a range of more integers than this, uniform draws would seldom hit the values that matter.
_WIDE_RANGE = 16


def with_item(numbers: tuple[int, ...], position: int, number: int) -> tuple[int, ...]:
    """A shape or an answer, with one of its numbers replaced."""
    return (*numbers[:position], number, *numbers[position + 1 :])


class ChoiceKind(IntEnum):
    """Which method of `Draw` asked the question."""

    PICK = 1
    INTEGER = 2
    AXIS = 3
    PER_AXIS = 4
    PERMUTATION = 5


class Choice(NamedTuple):
    """A question of a shape family. Its answer has one integer from each closed range."""

    name: str
    kind: ChoiceKind
    ranges: tuple[tuple[int, int], ...]

    @property
    def is_about_optional_input(self) -> bool:
        return self.name.startswith(_HAS_INPUT)

    def simplest(self) -> Answer:
        """The identity permutation, or else the number nearest zero in each range."""
        if self.kind is ChoiceKind.PERMUTATION:
            return tuple(range(len(self.ranges)))
        return tuple([min(max(low, 0), high) for low, high in self.ranges])

    def sample(self, randint: RandInt) -> Answer:
        """A random answer."""
        if self.kind is ChoiceKind.PERMUTATION:
            unused = list(self.simplest())
            return tuple(unused.pop(randint(0, len(unused) - 1)) for _ in self.ranges)
        return tuple(_random_integer(low, high, randint) for low, high in self.ranges)

    def fit(self, answer: Answer | None) -> Answer:
        """The valid answer nearest to one that was given for another shape.

        Each number is clamped to its range. None, or an answer of the wrong length, gives the
        simplest.
        """
        if answer is None or len(answer) != len(self.ranges):
            return self.simplest()
        pairs = zip(answer, self.ranges, strict=True)
        return tuple([low if n < low else high if n > high else n for n, (low, high) in pairs])

    def notable(self) -> list[Answer]:
        """The answers that directed cases try, the simplest first."""
        if self.kind is ChoiceKind.PERMUTATION:
            answers = _notable_permutations(len(self.ranges))
        elif prod(high - low + 1 for low, high in self.ranges) <= _FEW_ANSWERS:
            answers = list(product(*(range(low, high + 1) for low, high in self.ranges)))
        elif len(self.ranges) == 1:
            answers = [self.fit((number,)) for number in _notable_integers(*self.ranges[0])]
        else:
            answers = self._notable_patterns()
        return list(dict.fromkeys([self.simplest(), *answers]))

    def neighbours(self, answer: Answer, steps: Sequence[int] = ()) -> Iterator[Answer]:
        """The answers that differ in one number, or by one swap of a permutation.

        In a wide range, a number moves only to zero, to an end, by 1, or by one of `steps`.
        """
        if self.kind is ChoiceKind.PERMUTATION:
            for i, j in combinations(range(len(answer)), 2):
                yield with_item(with_item(answer, i, answer[j]), j, answer[i])
            return
        for position, (old, (low, high)) in enumerate(zip(answer, self.ranges, strict=True)):
            near = [old + sign * step for step in (1, *steps) for sign in (1, -1)]
            numbers = range(low, high + 1) if high - low < _WIDE_RANGE else [0, low, high, *near]
            for new in dict.fromkeys(numbers):
                if new != old and low <= new <= high:
                    yield with_item(answer, position, new)

    def _notable_patterns(self) -> list[Answer]:
        """The notable answers to a question that has a number for each axis, such as a padding.

        Most have one amount on some axes and the simplest on the others, as in (2, 0, 2, 0). Those
        that alternate matter most, since a kernel cannot simplify them by merging axes.
        """
        rank = len(self.ranges)
        axes = range(rank)
        lows, highs = zip(*self.ranges, strict=True)
        ones = self.fit((1,) * rank)
        twos = self.fit((2,) * rank)
        simplest = self.simplest()

        def mixed(chosen_axes: range, on_those: Answer, on_others: Answer) -> Answer:
            return tuple(on_those[a] if a in chosen_axes else on_others[a] for a in axes)

        sets_of_axes = [axes, axes[::2], axes[1::2], axes[1:], axes[:-1]]
        sets_of_axes += [axes[axis : axis + 1] for axis in axes]
        patterns = []
        for amounts in (highs, ones, twos, lows):
            patterns += [mixed(some, amounts, simplest) for some in sets_of_axes]
        for on_even, on_odd in ((highs, ones), (ones, twos), (twos, ones)):
            patterns.append(mixed(axes[::2], on_even, on_odd))
        return patterns


def _random_integer(low: int, high: int, randint: RandInt) -> int:
    """A random integer from a closed range.

    In a wide range, 50% of the draws are uniform, and the rest are near zero or near an end.
    """
    if high - low < _WIDE_RANGE:
        return randint(low, high)
    match randint(0, 5):
        case 0 | 1:
            zero = min(max(low, 0), high)
            return randint(max(low, zero - 3), min(high, zero + 3))
        case 2:
            ends = [high, high - 1, low, low + 1]
            return ends[randint(0, len(ends) - 1)]
    return randint(low, high)


def _notable_integers(low: int, high: int) -> list[int]:
    """The integers to try from a wide range. `fit` clamps those that lie outside it."""
    near_zero = [1, -1, 2]
    at_the_ends = [low, high, low + 1, high - 1]
    halfway = [(low + high) // 2, high // 2, low // 2]
    a_vector_and_a_tail_from_the_ends = [high - 9, low + 9]
    return near_zero + at_the_ends + halfway + a_vector_and_a_tail_from_the_ends


def _notable_permutations(rank: int) -> list[Answer]:
    """Every permutation up to rank 4. Above it, those in models or with no axes to merge."""
    if rank <= 4:
        return list(permutations(range(rank)))
    axes = tuple(range(rank))
    unmergeable = [axes[::-1], axes[1::2] + axes[::2], axes[::2] + axes[1::2]]
    all_but_last_reversed = (*reversed(axes[:-1]), rank - 1)
    rotations = [axes[k:] + axes[:k] for k in (1, -1, rank // 2)]
    channels_last_and_first = [(0, *axes[2:], 1), (0, rank - 1, *axes[1:-1])]
    swaps = [(*axes[:i], i + 1, i, *axes[i + 2 :]) for i in range(rank - 1)]
    return [*unmergeable, all_but_last_reversed, *rotations, *channels_last_and_first, *swaps]


class Chosen(NamedTuple):
    """A question with the answer that it was given."""

    choice: Choice
    answer: Answer

    def without_axis(self, axis: int) -> Answer:
        """The same answer for a main shape that has lost this axis."""
        match self.choice.kind:
            case ChoiceKind.PER_AXIS:
                return self.answer[:axis] + self.answer[axis + 1 :]
            case ChoiceKind.PERMUTATION:
                return tuple(a - 1 if a > axis else a for a in self.answer if a != axis)
            case ChoiceKind.AXIS:
                (old,) = self.answer
                # `places` is the number of valid non-negative answers. It is the rank, or one more
                # if the question is where to insert an axis.
                ((_, last_place),) = self.choice.ranges
                places = max(last_place + 1, 1)
                new = old % places  # counted from the front
                if new > axis:
                    new -= 1
                new = max(min(new, places - 2), 0)
                return (new if old >= 0 else new - (places - 1),)  # negative if it was before
        return self.answer


def answers_by_name(chosen: Iterable[Chosen]) -> dict[str, Answer]:
    return {choice.name: answer for choice, answer in chosen}


Answerer = Callable[[Choice], Answer]


def replaying(answers: Mapping[str, Answer]) -> Answerer:
    """An answerer that repeats these answers, made valid. Other questions get the simplest."""
    return lambda choice: choice.fit(answers.get(choice.name))


def sampling(randint: RandInt) -> Answerer:
    """Answers at random."""
    return lambda choice: choice.sample(randint)


class Chooser:
    """The `Draw` that a shape family is given. It asks an answerer, and records the answers.

    `Draw`, in reference/domain/forms.py, describes the public methods.
    """

    def __init__(
        self,
        answerer: Answerer,
        fixed: Mapping[str, Any],
        degenerate: bool,
        dtype: DType,
        entry: Entry,
    ) -> None:
        """`fixed` has the attributes that the entry fixes. They answer questions of their names."""
        self._answerer = answerer
        self._fixed = fixed
        self.degenerate = degenerate
        self.dtype = dtype
        self.entry = entry
        #: The positions of the inputs that the family can do without.
        self.optional: set[int] = set()
        self.chosen: list[Chosen] = []
        #: Whether the entry fixed an answer that was not on offer, so that the form may be invalid.
        self.was_overruled = False

    def _ask(self, name: str, kind: ChoiceKind, ranges: Sequence[tuple[int, int]]) -> Answer:
        """The answer to one question. It is recorded, unless the entry has fixed it."""
        if name in self._fixed and kind in (ChoiceKind.INTEGER, ChoiceKind.AXIS):
            ((low, high),) = ranges
            return (self._fixed_answer(name, range(low, high + 1)),)
        choice = Choice(name, kind, tuple(ranges))
        answer = self._answerer(choice)
        self.chosen.append(Chosen(choice, answer))
        return answer

    def _fixed_answer(self, name: str, options: Sequence[T]) -> T:
        value: T = self._fixed[name]
        if value not in options:
            self.was_overruled = True
        return value

    def given(self, position: int) -> bool:
        self.optional.add(position)
        tensor = self.entry.inputs[position]
        if not tensor or not tensor.optional:
            return bool(tensor)
        return self.pick(_HAS_INPUT + (tensor.name or str(position)), [True, False])

    def pick(self, name: str, options: Sequence[T]) -> T:
        if name in self._fixed:
            return self._fixed_answer(name, options)
        position = self._ask(name, ChoiceKind.PICK, [(0, len(options) - 1)])[0]
        return options[position]

    def integer(self, name: str, low: int, high: int) -> int:
        return self._ask(name, ChoiceKind.INTEGER, [(low, high)])[0]

    def axis(self, name: str, rank: int) -> int:
        return self._ask(name, ChoiceKind.AXIS, [(-rank, rank - 1)])[0]

    def per_axis(self, name: str, ranges: Sequence[tuple[int, int]]) -> Answer:
        return self._ask(name, ChoiceKind.PER_AXIS, ranges)

    def permutation(self, name: str, rank: int) -> Answer:
        return self._ask(name, ChoiceKind.PERMUTATION, [(0, rank - 1)] * rank)
