"""The Hypothesis strategy that users import for their own tests."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from opcert.reference.evaluation import STANDARD
from opcert.specs.call import Call, Layout
from opcert.specs.dtypes import Array
from opcert.specs.entry import Entry
from opcert.specs.errors import InputError
from opcert.strategies.arrays.build import build
from opcert.strategies.drawn import any_recipe, drawing
from opcert.strategies.factors.rows import any_of
from opcert.strategies.factors.table import FactorTable
from opcert.strategies.recipe import Reversal
from opcert.strategies.shrinking.cuts import cut_to_positions
from opcert.strategies.valid.choices import RandInt
from opcert.strategies.valid.space import Space, why_untestable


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
    space = Space(entry, degenerate_shapes)
    table = FactorTable(space, strided or negative_strides)
    reversals = [None, *Reversal] if negative_strides else [None]

    def call(randint: RandInt) -> Call:
        recipe = any_recipe(table, max_elements, salt=0, randint=randint)
        recipe = replace(recipe, reversal=any_of(reversals, randint))
        # These two draws seldom change a new case. They let Hypothesis shrink a failing one, by
        # cutting its axes and by dropping the axes of a single element.
        kept = [_kept_positions(size, randint) for size in recipe.shape]
        flatten = randint(0, 7) == 0
        case = cut_to_positions(space, STANDARD, build(space, recipe), kept, flatten)
        return replace(case.call, inputs=tuple(map(_laid_out, case.call.inputs, case.layouts)))

    return drawing(call)


def _kept_positions(size: int, randint: RandInt) -> Array:
    """The positions to keep along an axis, which are nearly always all of them.

    There is one draw for each bit of a position. A draw of 0 or 1 keeps the half of the positions
    in which the bit has that value, and any higher draw keeps them all. So as Hypothesis lowers its
    draws, it cuts a case down by halves to a wrong element, without changing any value.
    """
    kept = np.arange(size)
    for bit in range(max(size - 1, 0).bit_length()):
        half = kept[((kept >> bit) & 1) == randint(0, 63)]
        if half.size:
            kept = half
    return kept


def _laid_out(array: Array | None, layout: Layout | None) -> Array | None:
    """A writable copy of an input, which has the strides of its layout."""
    if array is None:
        return None
    if layout is None:
        return array.copy()
    return layout.view(layout.buffer(array, gap=0), array)
