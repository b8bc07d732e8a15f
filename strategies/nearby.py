"""Cases whose values lie near those of another case, for the search for the worst error.

That search takes a case with a large error as its *centre*, and tries random values around it. The
*reach* is how far, in ULP, those values may be from the centre's.
"""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from opcert.reference.acceptance.profiles import Accuracy
from opcert.specs.dtypes import DType, is_float, limits
from opcert.strategies.arrays.build import GeneratedCase, assemble
from opcert.strategies.arrays.refitting import refitted
from opcert.strategies.arrays.values import nudged
from opcert.strategies.drawn import drawing
from opcert.strategies.valid.choices import Choice, RandInt
from opcert.strategies.valid.space import Space

#: For each input of values, by position, how many ULP its values may move.
Reach = dict[int, int]

#: The reaches that can be drawn are 1, 8, 64 and so on: each is 2^3 times the one before.
_BITS_APART = 3
#: The number of elements in a case of `near` that has no `host`.
_ELEMENTS = 1 << 11


def reaches(space: Space) -> st.SearchStrategy[Reach]:
    """A strategy of reaches, from one ULP up to about a factor of two in the value."""
    most_steps = {i: _low_bits(dtype) // _BITS_APART for i, dtype in space.data_dtypes.items()}

    def reach(randint: RandInt) -> Reach:
        return {i: 2 ** (_BITS_APART * randint(0, most)) for i, most in most_steps.items()}

    return drawing(reach)


def _low_bits(dtype: DType) -> int:
    """How many bits of a value may change: a float's significand, or half of an integer."""
    return limits(dtype).digits if is_float(dtype) else 4 * dtype.itemsize


def near(
    space: Space,
    accuracy: Accuracy,
    centre: GeneratedCase,
    host: GeneratedCase | None,
    reach: Reach,
    rng: np.random.Generator,
) -> GeneratedCase:
    """A case that repeats the values of `centre`, each moved at random within its reach.

    It has the shapes and layouts of the case `host`. If that is None, it is a vector.
    """
    if host:
        recipe, form = host.recipe, host.form
    else:
        formed = space.form((_ELEMENTS,), Choice.simplest)
        recipe = replace(centre.recipe, shape=formed.shape, chosen=formed.chosen)
        form = formed.form
    arrays = refitted(space.entry, form, centre.data)
    for (position, item), array in arrays.items():
        if position in reach:
            most = reach[position]
            steps = np.asarray(rng.integers(-most, most, array.shape, endpoint=True))
            with np.errstate(all="ignore"):
                arrays[position, item] = nudged(array, steps)
    recipe = replace(recipe, drawn=True, crossings=frozenset())
    return assemble(space, recipe, form, arrays, accuracy)
