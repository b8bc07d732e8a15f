"""Random recipes. Hypothesis draws a level of each factor, and NumPy later fills the arrays.

Hypothesis prefers low numbers, and shrinks toward them, so a low draw stands for a simple case.
"""

import hashlib
import math
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st

from opcert.reference.definition import Operator
from opcert.reference.domain.forms import Values
from opcert.strategies.factors import sizes
from opcert.strategies.factors.contents import AIM, SPECIAL_INDEX, SPOT, layout, values
from opcert.strategies.factors.rows import Row, any_of, often_first
from opcert.strategies.factors.sizes import GROWING, LIMIT, RANK, TOTAL, degenerate, only
from opcert.strategies.factors.table import FactorTable
from opcert.strategies.hypothesis_internals import outside_any_test, without_local_constants
from opcert.strategies.recipe import Recipe, Spot, Strides
from opcert.strategies.valid.choices import LOG_SCALE_STEPS, RandInt
from opcert.strategies.valid.space import Space

T = TypeVar("T")

# Hypothesis mixes integers from the source of imported modules into its draws, so that one seed
# could give different cases in different folders. It ignores those below 100, so larger numbers are
# put together from digits in this base.
_BASE = 64
#: The strategy at position k draws from 0 to k.
_DIGITS = [st.integers(0, highest) for highest in range(_BASE)]

#: The size limit for the random cases of a test. Larger cases are left to the directed ones.
_LARGEST_IN_SUITE = 1 << 13

# A random number from 0 to 63 decides what is special about a shape, so the length of each range is
# its chance in 64. Any number outside these ranges leaves the shape plain.
_ONE_AXIS_IN_A_CLASS = range(16, 40)
_UNIT_AXES = range(40, 56)
_EMPTY_AXIS = range(56, 60)
_LARGE = range(61, 62)

#: The sizes for one axis. Each range of sizes is twice as likely as each exact size.
_SPANS = [*sizes.SIZE_CLASSES, *sizes.SIZE_CLASSES, *map(only, sizes.EXACT_SIZES)]
#: Classes of values that come half as often as the others.
_RARER_CLASSES = [Values.CROSSED, Values.EACH, Values.EVERY, Values.ONE]
#: No input has more special values and landmarks than this. An index past the last wraps around.
_SPECIAL_INDICES = range(34)
#: A float attribute has an everyday magnitude if its natural logarithm is within this of 0.
_EVERYDAY_LOG = 3

#: The results of `draw_recipes`.
_CACHE = WeakKeyDictionary[Operator, dict[str, list[Recipe]]]()


def drawing(make: Callable[[RandInt], T]) -> st.SearchStrategy[T]:
    """The strategy of `make(randint)`, in which Hypothesis draws each random integer."""

    @st.composite
    def made(draw: st.DrawFn) -> T:
        def below(count: int) -> int:
            """A drawn integer in `range(count)`, made of digits in base `_BASE`."""
            if count <= 1:
                return 0
            if count <= _BASE:
                return draw(_DIGITS[count - 1])
            higher_digits = below((count - 1) // _BASE + 1)
            return (higher_digits * _BASE + below(_BASE)) % count

        def randint(low: int, high: int) -> int:
            count = high - low + 1
            number = below(count)
            if low < 0 <= high:  # the draw 0 gives 0, and the highest draws give the negatives
                number = (number - low) % count
            return low + number

        return make(randint)

    return made()


def explore(
    strategy: st.SearchStrategy[T], visit: Callable[[T], None], salt: int, count: int
) -> None:
    """Have Hypothesis draw `count` values and visit each, whatever the user's settings say.

    `salt` is the seed. If `visit` calls `hypothesis.target`, later draws try to raise that score.
    """
    fixed = settings(
        max_examples=count,
        phases=[Phase.generate, Phase.target],
        database=None,
        deadline=None,
        derandomize=False,
        backend="hypothesis",
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    with without_local_constants(), outside_any_test():

        @seed(salt)
        @fixed
        @given(strategy)
        def test(value: T) -> None:
            visit(value)

        test()


def draw_recipes(space: Space, strided: bool, number: int, count: int) -> list[Recipe]:
    """`count` distinct recipes for the seed `number`. They depend on the arguments alone.

    A recipe holds no dtype, and a draw costs more than a small case does. So entries that differ
    only in name and dtypes share one draw, and the caller gives each its own values.
    """
    cache = _CACHE.setdefault(space.operator, {})
    key = repr((_what_draws_depend_on(space), strided, number, count))
    if key not in cache:
        cache[key] = _draw_distinct(space, strided, number, count)
    return cache[key]


def _what_draws_depend_on(space: Space) -> tuple[object, ...]:
    """The parts of an entry that affect its random recipes, as a key for the cache."""
    entry = space.entry
    tensors = [
        (tensor.sizes, tensor.dynamic, tensor.format) if tensor else None
        for tensor in (*entry.inputs, *entry.outputs)
    ]
    # A family may ask other questions of another dtype.
    questions = [[chosen.choice for chosen in formed.chosen] for formed in space.ranks.values()]
    # Where the entry limits shapes, which forms are valid may depend on the dtype too.
    dtypes = entry.dtypes if space.limits_shapes else None
    return tensors, entry.attrs, space.options, space.degenerate, questions, dtypes


def _draw_distinct(space: Space, strided: bool, number: int, count: int) -> list[Recipe]:
    table = FactorTable(space, strided)
    found: dict[str, Recipe] = {}

    def keep(recipe: Recipe) -> None:
        found[recipe.identity] = recipe

    # Different draws can make the same recipe. So draw a few spare ones, and again if need be.
    spare = count // 8 + 1
    for attempt in range(count):
        salt = zlib.crc32(f"{space.entry.op} {number} {attempt}".encode())
        recipes = drawing(partial(any_recipe, table, _LARGEST_IN_SUITE, salt))
        explore(recipes, keep, salt, count - len(found) + spare)
        if len(found) >= count:
            break
    return list(found.values())[:count]


def any_recipe(table: FactorTable, largest: int, salt: int, randint: RandInt) -> Recipe:
    """A random recipe of up to about `largest` elements. `salt` goes into its values' seed."""
    space = table.space
    row = _any_shape(table, largest, randint) | _any_contents(table, randint)
    if randint(0, 7) == 0:  # one case in 8 has the simplest answer to every question
        row |= table.questions(row[RANK]).simplest
    row |= table.parameters.random_row(randint)
    recipe = table.recipe(row, randint, seed=0, crossings=frozenset())
    if randint(0, 1):
        # 50% of the cases get new attributes, which may include floats that are not listed.
        attrs = {name: _any_attribute(space, name, randint) for name in space.options}
        recipe = replace(recipe, attrs=attrs)
    # Hypothesis repeats the numbers that it draws, so the shape goes into the seed too.
    text = repr((salt, recipe.shape, randint(0, _BASE**2 - 1)))
    digest = hashlib.blake2b(text.encode(), digest_size=8).digest()
    return replace(recipe, seed=int.from_bytes(digest), drawn=True, may_repeat=False)


def _any_shape(table: FactorTable, largest: int, randint: RandInt) -> Row:
    """Random levels for the factors of the main shape. Ranks 1 to 4 come twice as often."""
    rank = any_of([*table.space.ranks, *table.nearest_ranks(1, 2, 3, 4)], randint)
    totals = [total for total in sizes.CHEAP_TOTALS if total <= largest]
    row: Row = {RANK: rank, TOTAL: any_of(totals, randint)}
    if rank == 0:
        return row
    kind = randint(0, _BASE - 1)
    axis = randint(0, rank - 1)
    if kind in _ONE_AXIS_IN_A_CLASS:
        other_axes = 2 ** (rank - 1)
        spans = [span for span in _SPANS if span.high * other_axes <= largest]
        row[sizes.size(axis)] = any_of(spans or [only(1)], randint)
    elif kind in _UNIT_AXES:  # this axis, and a third of the others
        row |= degenerate([a for a in range(rank) if a == axis or randint(0, 2) == 2], length=1)
    elif kind in _EMPTY_AXIS and table.space.allows_empty:
        row |= degenerate([axis], length=0)
    elif kind in _LARGE and largest >= LIMIT:
        row[TOTAL] = any_of([LIMIT, largest], randint)
        if rank <= 3 and row[TOTAL] == LIMIT and randint(0, 1):
            row[GROWING] = (axis,)
    return row


def _any_contents(table: FactorTable, randint: RandInt) -> Row:
    """Random levels for the values and the layout of each input, and for the aim."""
    classes = [*table.value_classes, *table.value_classes, *_RARER_CLASSES]
    layouts = list(Strides) if table.strided else [Strides.CONTIGUOUS]
    row: Row = {}
    for i in table.space.data:
        row[values(i)] = any_of(classes, randint)
        row[layout(i)] = often_first(layouts, randint)
        if row[values(i)] is Values.EACH:
            row[SPECIAL_INDEX] = any_of(_SPECIAL_INDICES, randint)
            row[SPOT] = often_first([None, *Spot], randint)
    row[AIM] = often_first([None, *table.space.operator.hints.aims], randint)
    return row


def _any_attribute(space: Space, name: str, randint: RandInt) -> Any:
    """A listed value. Or, a third of the time, any float32 in the attribute's range."""
    attr = space.operator.domain.attrs[name]
    if name in space.fixed or not attr.magnitudes or randint(0, 2) < 2:
        return any_of(space.options[name], randint)
    low, high = map(math.log, attr.magnitudes)
    if randint(0, 1) == 0:  # narrow the range to everyday magnitudes, or to its nearest end
        low, high = min(max(low, -_EVERYDAY_LOG), high), max(min(high, _EVERYDAY_LOG), low)
    sign = -1 if attr.signed and randint(0, 1) else 1
    magnitude = math.exp(low + (high - low) * randint(0, LOG_SCALE_STEPS) / LOG_SCALE_STEPS)
    return float(np.float32(sign * magnitude))
