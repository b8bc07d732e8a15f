"""The factors of a form: one for each question that its family asks.

The first question about axes is the path: a permutation, a broadcast pattern, a set of reduced
axes. It decides how data moves, and so which part of a kernel runs.
"""

from functools import lru_cache
from itertools import permutations, product
from math import factorial, prod

from opcert.strategies.factors.covering import packed
from opcert.strategies.factors.rows import Factor, Row, any_of, at_strength, levels, often_first
from opcert.strategies.factors.sizes import RANK
from opcert.strategies.valid.choices import Answer, Choice, ChoiceKind, RandInt, Source
from opcert.strategies.valid.space import Space

FROM_END = Factor("axes counted from the end")

#: Paths are exhaustive on this many axes, if they are no more than three broadcast inputs have.
_EXHAUSTIVE_AXES, _MOST_PATHS = 4, 7**4
#: On more axes, they are if they are no more than the permutations of five.
_FEW_PATHS = 120
_MOVING = ChoiceKind.PER_AXIS, ChoiceKind.PERMUTATION
_ABOUT_AXES = ChoiceKind.AXIS, *_MOVING
_SIMPLEST: Answer = ()
_FAR = 1 << 62  # an answer is cut to its range

_notable = lru_cache(maxsize=1 << 10)(Choice.notable)


def answer(name: str) -> Factor:
    """A level is an answer. Where the answers depend on the sizes, it is the number of one."""
    return Factor("answer", name)


class Questions:
    """Those that a family asks at one rank."""

    def __init__(self, space: Space, rank: int) -> None:
        probes = (space.unfitted((n,) * rank, Choice.simplest) for n in (3, 37))
        short, asked = ([chosen.choice for chosen in probe.chosen] for probe in probes)
        about_axes = [choice for choice in asked if choice.kind in _ABOUT_AXES]
        path = next(iter(about_axes or asked), None)
        #: Whether the simplest path is one that moves nothing.
        self.can_idle = path is not None and path.kind in _MOVING
        #: The simplest comes first.
        self.paths: list[Row] = [{RANK: rank}]
        if path:
            answers = _paths(path) if path in short else range(len(_notable(path)))
            self.paths = [{RANK: rank, answer(path.name): one} for one in answers]
        #: The levels of each other question, and of those that are the same at every rank.
        self.others: list[list[Row]] = []
        self.unranked: list[list[Row]] = []
        for choice in (choice for choice in asked if choice is not path):
            count = max(len(_notable(one)) for one in (*short, choice) if one.name == choice.name)
            own = levels(answer(choice.name), range(count))
            self.others.append(own)
            if choice.kind not in _ABOUT_AXES:
                self.unranked.append(own)
        if any(choice.kind is ChoiceKind.AXIS for choice in asked):
            self.others.append(levels(FROM_END, [False, True]))
        self.simplest: Row = {answer(choice.name): _SIMPLEST for choice in asked}
        picks = [
            choice for choice in asked if choice.kind is ChoiceKind.PICK and choice is not path
        ]
        self.usual: Row = {answer(choice.name): 0 for choice in picks}
        self.simplest |= self.usual
        #: The amounts that depend on the sizes, such as a padding, all at one end of their ranges.
        amounts = [c for c in asked if c not in short and c is not path and c not in picks]
        ends = [1] + [-1] * any(low < 0 for choice in amounts for low, _ in choice.ranges)
        self.extremes: list[Row] = [
            {answer(c.name): (end * _FAR,) * len(c.ranges) for c in amounts}
            for end in (ends if amounts else ())
        ]


@lru_cache(maxsize=1 << 8)
def _paths(choice: Choice) -> list[Answer]:
    if choice.kind is ChoiceKind.AXIS:
        return [(axis,) for axis in range(choice.ranges[0][1] + 1)]
    if choice.kind is ChoiceKind.PERMUTATION and factorial(len(choice.ranges)) <= _FEW_PATHS:
        return list(permutations(choice.simplest()))
    options = [range(low, high + 1) for low, high in choice.ranges]
    if choice.kind is not ChoiceKind.PER_AXIS or max(map(len, options), default=0) > 16:
        return choice.notable()
    varied = sum(len(own) > 1 for own in options)
    if prod(map(len, options)) <= (_MOST_PATHS if varied <= _EXHAUSTIVE_AXES else _FEW_PATHS):
        return list(dict.fromkeys([choice.simplest(), *product(*options)]))
    axes = [Factor("axis", axis) for axis in range(len(options))]
    pairs = packed(at_strength(2, list(map(levels, axes, options))))
    answers = [choice.fit(tuple(row.get(axis, 0) for axis in axes)) for row in pairs]
    return list(dict.fromkeys([*choice.notable(), *answers]))


def source_of(row: Row, randint: RandInt, moves: bool = False) -> Source:
    """Left free, a path is often the simplest. But if data only `moves`, that would do nothing."""

    def source(choice: Choice) -> Answer:
        level = row.get(answer(choice.name))
        if isinstance(level, int):
            options = _notable(choice)
            return options[level % len(options)]
        if level is None and choice.kind is ChoiceKind.PICK:
            return (often_first(range(choice.ranges[0][1] + 1), randint),)
        if level is None and not moves and choice.kind is ChoiceKind.PER_AXIS and not randint(0, 2):
            return choice.simplest()
        if level is None:
            drawn = choice.sample(randint)
            idle = moves and choice.kind in _MOVING and drawn == choice.simplest()
            return any_of(_notable(choice)[1:] or [drawn], randint) if idle else drawn
        given = choice.fit(level)
        if choice.kind is ChoiceKind.AXIS and row.get(FROM_END, randint(0, 1)):
            return (given[0] + choice.ranges[0][0],)
        return given

    return source
