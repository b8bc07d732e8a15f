"""The factors of a form: one for each question that the operator's shape family asks.

The first question about axes is the *path*: a permutation, a broadcast pattern, a set of reduced
axes. It decides how data moves, and so which part of a kernel runs. If no question is about axes,
the first question of any kind is the path.

A question is a `Choice`, and its `Answer` is a tuple of integers (valid/choices.py). The *notable*
answers are the few that directed cases try, the simplest first. A question for a number on each
axis is either a *pattern*, with few options for each axis, or an *amount*, such as a padding.
"""

from functools import cache, lru_cache
from itertools import permutations, product
from math import factorial, prod

from opcert.strategies.factors.covering import packed
from opcert.strategies.factors.rows import Factor, Row, any_of, at_strength, levels, often_first
from opcert.strategies.factors.sizes import RANK
from opcert.strategies.valid.choices import LEFT_OUT, Answer, Answerer, Choice, ChoiceKind, RandInt
from opcert.strategies.valid.space import Space

#: Whether an axis is written as a negative number.
FROM_END = Factor("axes counted from the end")

#: On up to 4 axes, every path is listed if there are at most 7^4. That is how many broadcast
#: patterns three inputs have: on each axis, any of the 7 non-empty subsets has the full size.
_FEW_AXES, _MOST_PATHS_ON_FEW_AXES = 4, 7**4
#: On more axes, every path is listed if there are at most as many as the permutations of 5.
_MOST_PATHS = factorial(5)
#: An axis with more options than this has an amount, such as a padding, and not a pattern.
_MOST_OPTIONS_OF_A_PATTERN = 16
#: A question depends on the sizes if it differs between shapes whose axes have these two sizes.
_SHORT_AXIS, _LONG_AXIS = 3, 37

#: For these kinds of question, the simplest answer leaves the data where it is.
_REARRANGING = ChoiceKind.PER_AXIS, ChoiceKind.PERMUTATION
_ABOUT_AXES = ChoiceKind.AXIS, *_REARRANGING
#: `Choice.fit` turns an empty answer into the simplest, and `_HUGE` into the end of a range.
_SIMPLEST: Answer = ()
_HUGE = 1 << 62
#: How far along its range a middling amount is. At a half, a signed amount would be 0.
_MIDDLING = 0.6

_notable = lru_cache(maxsize=1 << 10)(Choice.notable)


def answer_to(choice: Choice) -> Factor:
    """The factor of a question.

    A level is an answer (a tuple), an index into the notable answers (an int), or how far along
    each range the answer lies (a float). The last two still have a meaning where the valid answers
    depend on sizes that are not chosen yet.
    """
    return answer_named(choice.name)


@cache
def answer_named(question: str) -> Factor:
    """As `answer_to`, by the name of the question."""
    return Factor("answer", question)


class Questions:
    """The questions that a shape family asks at one rank, as rows of answers.

    The crossings build their rows from these attributes.
    """

    def __init__(self, space: Space, rank: int) -> None:
        # A question that is not in both lists has valid answers that depend on the sizes.
        asked = _asked(space, rank, _LONG_AXIS)
        asked_of_short = _asked(space, rank, _SHORT_AXIS)
        about_axes = [choice for choice in asked if choice.kind in _ABOUT_AXES]
        path = next(iter(about_axes or asked), None)
        others = [choice for choice in asked if choice is not path]

        #: Whether the simplest path is an identity, such as the permutation (0, 1, 2).
        self.has_identity_path = path is not None and path.kind in _REARRANGING
        #: A row for each path, which also fixes the rank. The simplest comes first.
        self.paths: list[Row] = [{RANK: rank}]
        if path:
            depends_on_sizes = path not in asked_of_short
            answers = range(len(_notable(path))) if depends_on_sizes else _path_answers(path)
            self.paths = [{RANK: rank, answer_to(path): answer} for answer in answers]

        #: For each question except the path, one row for each of its notable answers.
        self.others: list[list[Row]] = []
        #: As `others`, but only the questions that are not about axes, and so suit any rank.
        self.not_about_axes: list[list[Row]] = []
        for choice in others:
            versions = [short for short in asked_of_short if short.name == choice.name]
            count = max(len(_notable(version)) for version in [choice, *versions])
            rows = levels(answer_to(choice), range(count))
            self.others.append(rows)
            if choice.kind not in _ABOUT_AXES:
                self.not_about_axes.append(rows)
        if any(choice.kind is ChoiceKind.AXIS for choice in asked):
            self.others.append(levels(FROM_END, [False, True]))

        picks = [choice for choice in others if choice.kind is ChoiceKind.PICK]
        #: The first option of each list, which is the usual one. The path stays free.
        self.usual_options: Row = {answer_to(choice): 0 for choice in picks}
        #: The simplest answer to every question.
        self.simplest: Row = {answer_to(choice): _SIMPLEST for choice in asked} | self.usual_options

        optional = [choice for choice in asked if choice.is_about_optional_input]
        #: Every optional input is left out.
        self.without_optional_inputs: Row = {answer_to(choice): LEFT_OUT for choice in optional}

        amounts = [c for c in others if c not in asked_of_short and c not in picks]
        #: Every amount that depends on the sizes, such as a padding, at one end of its range.
        self.extreme_amounts = _at_extremes(amounts)
        #: Every such amount far from both ends of its range, and from 0. Empty if there is none.
        self.middling_amounts: Row = {answer_to(choice): _MIDDLING for choice in amounts}


def _asked(space: Space, rank: int, length: int) -> list[Choice]:
    """The questions that the family asks of a shape whose axes all have this length."""
    formed = space.unconstrained_form((length,) * rank, Choice.simplest)
    return [chosen.choice for chosen in formed.chosen]


def _at_extremes(amounts: list[Choice]) -> list[Row]:
    """A row with every amount at its highest, and one with each at its lowest if any is signed."""
    if not amounts:
        return []
    is_signed = any(low < 0 for choice in amounts for low, _ in choice.ranges)
    ends = [_HUGE, -_HUGE] if is_signed else [_HUGE]
    return [{answer_to(choice): (end,) * len(choice.ranges) for choice in amounts} for end in ends]


@lru_cache(maxsize=1 << 8)
def _path_answers(choice: Choice) -> list[Answer]:
    """Every answer to the question of the path, or a sample if they are too many."""
    options = [range(low, high + 1) for low, high in choice.ranges]
    if choice.kind is ChoiceKind.AXIS:
        return [(axis,) for axis in options[0] if axis >= 0]  # FROM_END gives the negative ones
    if choice.kind is ChoiceKind.PERMUTATION and factorial(len(options)) <= _MOST_PATHS:
        return list(dict.fromkeys([*choice.notable(), *permutations(choice.simplest())]))
    # Only a pattern is listed in full. Any other question has just its notable answers.
    counts = list(map(len, options))
    if (
        choice.kind is not ChoiceKind.PER_AXIS
        or max(counts, default=0) > _MOST_OPTIONS_OF_A_PATTERN
    ):
        return choice.notable()

    varied_axes = sum(count > 1 for count in counts)
    most_paths = _MOST_PATHS_ON_FEW_AXES if varied_axes <= _FEW_AXES else _MOST_PATHS
    if prod(counts) <= most_paths:
        return list(dict.fromkeys([choice.simplest(), *product(*options)]))
    # Too many patterns: take the notable ones, and every pair of options on every pair of axes.
    axes = [Factor("axis", axis) for axis in range(len(options))]
    pairs = packed(at_strength(2, list(map(levels, axes, options))))
    answers = [choice.fit(tuple(row.get(axis, 0) for axis in axes)) for row in pairs]
    return list(dict.fromkeys([*choice.notable(), *answers]))


def answerer_for(row: Row, randint: RandInt, moves_data: bool = False) -> Answerer:
    """A function that answers each question as the row says, or else at random."""

    def answer(choice: Choice) -> Answer:
        level = row.get(answer_to(choice))
        if level is None:
            return _random_answer(choice, randint, moves_data)
        if isinstance(level, int):  # an index into the notable answers
            notable = _notable(choice)
            return notable[level % len(notable)]
        if isinstance(level, float):
            return tuple(low + int(level * (high - low)) for low, high in choice.ranges)
        given = choice.fit(level)
        if choice.kind is ChoiceKind.AXIS and row.get(FROM_END, randint(0, 1)):
            minus_rank = choice.ranges[0][0]  # an axis ranges from -rank to rank - 1
            return (given[0] + minus_rank,)
        return given

    return answer


def _random_answer(choice: Choice, randint: RandInt, moves_data: bool) -> Answer:
    """A random answer, which is often the simplest, since that takes a kernel's fast path.

    For data movement the simplest rearrangement is a plain copy, so it is avoided instead.
    """
    if choice.kind is ChoiceKind.PICK:
        ((_, last_option),) = choice.ranges
        return (often_first(range(last_option + 1), randint),)
    if not moves_data and choice.kind is ChoiceKind.PER_AXIS and randint(0, 2) == 0:
        return choice.simplest()
    drawn = choice.sample(randint)
    if moves_data and choice.kind in _REARRANGING and drawn == choice.simplest():
        return any_of(_notable(choice)[1:] or [drawn], randint)
    return drawn
