"""Hypothesis strategies. Hypothesis draws a level of each factor, and NumPy fills the arrays."""

import hashlib
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st

from opcert.reference.definition import Operator
from opcert.reference.domain.forms import Values
from opcert.reference.evaluation import STANDARD
from opcert.specs.call import Call, Layout
from opcert.specs.dtypes import Array
from opcert.specs.entry import Entry
from opcert.specs.errors import InputError
from opcert.strategies.arrays.build import build
from opcert.strategies.factors import sizes
from opcert.strategies.factors.contents import AIM, SPOT, TURN, layout, values
from opcert.strategies.factors.rows import Row, any_of, often_first
from opcert.strategies.factors.sizes import DEGENERATE, GROWING, RANK, TOTAL, Span
from opcert.strategies.factors.table import Table
from opcert.strategies.hypothesis_internals import outside_any_test, without_local_constants
from opcert.strategies.recipe import Recipe, Reversal, Spot, Strides
from opcert.strategies.shrinking.cuts import cut_to_positions
from opcert.strategies.valid.choices import RandInt
from opcert.strategies.valid.space import Space, why_untestable

T = TypeVar("T")

# Hypothesis mixes integers from the source of imported modules into its draws, so that one seed
# could give different cases in different folders. It passes over those below 100, so larger
# numbers are put together from digits below that.
_BASE = 64
_DIGITS = [st.integers(0, top) for top in range(_BASE)]

#: The suite leaves large cases to its directed ones.
_LARGEST_IN_SUITE = 1 << 13
_SPANS = [*sizes.SPANS, *sizes.SPANS, *(Span(size, size) for size in sizes.EXACT_SIZES)]
_ENUMERATED = [Values.CROSSED, Values.EACH, Values.EVERY, Values.ONE]

_DRAWN = WeakKeyDictionary[Operator, dict[str, list[Recipe]]]()


def calls(
    entry: Entry,
    *,
    strided: bool = False,
    negative_strides: bool = False,
    degenerate_shapes: bool = True,
    max_elements: int = 1 << 20,
) -> st.SearchStrategy[Call]:
    """Valid calls to an entry's kernel, for a Hypothesis test of your own.

    The largest tensors, which are rare, go just past `max_elements`. The other options mean what
    they do on a backend. Raises InputError if opcert cannot test the entry.
    """
    if reason := why_untestable(entry):
        raise InputError(f"{entry.bin_filename}: {reason}")
    table = Table(Space(entry, degenerate_shapes), strided or negative_strides)

    def call(randint: RandInt) -> Call:
        recipe = any_recipe(table, max_elements, 0, randint)
        reversal = any_of([None, *Reversal] if negative_strides else [None], randint)
        kept, flatten = [_kept(size, randint) for size in recipe.shape], not randint(0, 7)
        case = build(table.space, replace(recipe, reversal=reversal))
        case = cut_to_positions(table.space, STANDARD, case, kept, flatten)
        return replace(case.call, inputs=tuple(map(_laid_out, case.call.inputs, case.layouts)))

    return drawing(call)


def _kept(size: int, randint: RandInt) -> Array:
    """Nearly always every position of an axis. But each draw can shrink to fix one bit of them.

    So Hypothesis can cut a case down to a wrong element, by halves, without changing any value.
    """
    kept = np.arange(size)
    for bit in range(max(size - 1, 0).bit_length()):
        half = kept[kept >> bit & 1 == randint(0, _BASE - 1)]
        kept = half if half.size else kept
    return kept


def _laid_out(array: Array | None, layout: Layout | None) -> Array | None:
    if array is None or layout is None:
        return None if array is None else array.copy()
    return layout.view(layout.buffer(array, gap=0), array)


def drawing(make: Callable[[RandInt], T]) -> st.SearchStrategy[T]:
    """What a function makes of integers that Hypothesis draws."""

    @st.composite
    def made(draw: st.DrawFn) -> T:
        def randint(low: int, high: int) -> int:
            count = high - low + 1
            if count <= _BASE:
                number = draw(_DIGITS[count - 1]) if count > 1 else 0
            else:
                number = (randint(0, (count - 1) // _BASE) * _BASE + randint(0, _BASE - 1)) % count
            return low + (number - min(low, 0)) % count if high >= 0 else low + number

        return make(randint)

    return made()


def explore(
    strategy: st.SearchStrategy[T], visit: Callable[[T], None], salt: int, count: int
) -> None:
    """Have Hypothesis draw this many values, whatever the user's settings. It follows `target`."""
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


def any_recipe(table: Table, largest: int, salt: int, randint: RandInt) -> Recipe:
    space, row = table.space, _sizes(table, largest, randint)
    for i in space.data:
        row[values(i)] = any_of([*table.classes * 2, *_ENUMERATED], randint)
        row[layout(i)] = often_first(
            list(Strides) if table.strided else [Strides.CONTIGUOUS], randint
        )
        if row[values(i)] is Values.EACH:
            row |= {TURN: any_of(range(32), randint), SPOT: often_first([None, *Spot], randint)}
    row[AIM] = often_first([None, *space.operator.hints.aims], randint)
    if not randint(0, 7):
        row |= table.questions[row[RANK]].simplest
    recipe = table.recipe(row | table.parameters.any_row(randint), randint, 0, frozenset())
    if randint(0, 1):
        recipe = replace(recipe, attrs=space.sample_attrs(randint))
    # Hypothesis repeats the numbers that it draws, so the shape goes into the seed too.
    text = repr((salt, recipe.shape, randint(0, _BASE**2 - 1)))
    digest = hashlib.blake2b(text.encode(), digest_size=8).digest()
    return replace(recipe, seed=int.from_bytes(digest), drawn=True)


def _sizes(table: Table, largest: int, randint: RandInt) -> Row:
    # The everyday ranks come twice as often.
    rank = any_of([*table.space.ranks, *table.ranks(1, 2, 3, 4)], randint)
    cheap = [total for total in sizes.CHEAP_TOTALS if total <= largest]
    row: Row = {RANK: rank, TOTAL: any_of(cheap, randint)}
    kind = randint(0, _BASE - 1) if rank else 0
    axis = randint(0, rank - 1) if rank else 0
    if 16 <= kind < 40:
        spans = [span for span in _SPANS if span.high << rank - 1 <= largest]
        row[sizes.size(axis)] = any_of(spans or [Span(1, 1)], randint)
    elif 40 <= kind < 56:
        row[DEGENERATE] = tuple((a, 1) for a in range(rank) if a == axis or randint(0, 2) == 2)
    elif 56 <= kind < 60 and table.space.empty:
        row[DEGENERATE] = ((axis, 0),)
    elif kind == 61 and largest >= 1 << 16:
        row[TOTAL] = any_of([1 << 16, largest], randint)
        if rank <= 3 and row[TOTAL] == 1 << 16 and randint(0, 1):
            row[GROWING] = (axis,)
    return row


def draw_recipes(space: Space, strided: bool, number: int, count: int) -> list[Recipe]:
    """`count` distinct recipes from Hypothesis. They depend on the arguments alone.

    A recipe holds no dtype, and a draw costs more than a small case does. So entries that differ
    only in name and dtypes share one draw, and the caller gives each its own values.
    """
    tensors = [
        t and (t.sizes, t.dynamic, t.format) for t in (*space.entry.inputs, *space.entry.outputs)
    ]
    domain = tensors, space.entry.attrs, space.options, space.degenerate
    # A form may ask other questions of another dtype.
    questions = [[chosen.choice for chosen in formed.chosen] for formed in space.ranks.values()]
    # Under shape constraints, which forms are valid may depend on the dtype too.
    constrained = any(tensor.sizes is not None for tensor in space.entry.tensors)
    key = repr((domain, constrained and space.entry.dtypes, questions, strided, number, count))
    if key not in (drawn := _DRAWN.setdefault(space.operator, {})):
        drawn[key] = _draw(space, strided, number, count)
    return drawn[key]


def _draw(space: Space, strided: bool, number: int, count: int) -> list[Recipe]:
    table, found = Table(space, strided), dict[str, Recipe]()

    def keep(recipe: Recipe) -> None:
        found[recipe.identity] = recipe

    # Different draws can make the same recipe, so a further round makes up the number.
    for turn in range(count):
        salt = zlib.crc32(f"{space.entry.op} {number} {turn}".encode())
        recipes = drawing(partial(any_recipe, table, _LARGEST_IN_SUITE, salt))
        explore(recipes, keep, salt, count - len(found) + count // 8 + 1)
        if len(found) >= count:
            break
    return list(found.values())[:count]
