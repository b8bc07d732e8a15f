"""Cases whose values lie near those of another case."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from opcert.reference.acceptance.profiles import Accuracy
from opcert.specs.dtypes import DTYPES, is_float, limits
from opcert.strategies.arrays.build import GeneratedCase, assemble
from opcert.strategies.arrays.values import nudged
from opcert.strategies.drawn import drawing
from opcert.strategies.shrinking.simpler import refitted
from opcert.strategies.valid.choices import Choice, RandInt
from opcert.strategies.valid.space import Space

#: For each input of values, how many ULP its values may move.
Reach = dict[int, int]

#: Each reach is 2 to this power times the one before.
_BITS_APART = 3
_ELEMENTS = 1 << 11


def reaches(space: Space) -> st.SearchStrategy[Reach]:
    """From one ULP to a factor of about two."""
    dtypes = {i: DTYPES[t.dtype] for i in space.data if (t := space.entry.inputs[i])}
    digits = {i: limits(t).digits if is_float(t) else 4 * t.itemsize for i, t in dtypes.items()}

    def reach(randint: RandInt) -> Reach:
        return {i: 1 << _BITS_APART * randint(0, n // _BITS_APART) for i, n in digits.items()}

    return drawing(reach)


def near(
    space: Space,
    accuracy: Accuracy,
    centre: GeneratedCase,
    host: GeneratedCase | None,
    reach: Reach,
    rng: np.random.Generator,
) -> GeneratedCase:
    """With the structure of `host`. If that is None, with a plain one."""
    if host:
        recipe, form = host.recipe, host.form
    else:
        formed = space.form((_ELEMENTS,), Choice.simplest)
        recipe, form = replace(centre.recipe, shape=formed.shape, chosen=formed.chosen), formed.form
    arrays = refitted(space.entry, form, centre.data)
    for (i, j), array in arrays.items():
        if i in reach:
            moves = np.asarray(rng.integers(-reach[i], reach[i], array.shape, endpoint=True))
            with np.errstate(all="ignore"):
                arrays[i, j] = nudged(array, moves)
    return assemble(
        space, replace(recipe, drawn=True, crossings=frozenset()), form, arrays, accuracy
    )
