"""Shrinking a failing case: its shape, its form, its attributes, and the values it holds.

Shrinking works on concrete arrays, and cuts them along the axes of the main shape. So it keeps the
exact values that fail, which shrinking a recipe would not, and it serves directed cases too.
"""

from contextlib import suppress

from opcert.reference.acceptance.profiles import Accuracy
from opcert.specs.dtypes import Shape
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.shrinking.attributes import search_for_simpler_attrs
from opcert.strategies.shrinking.cutter import Cutter, Fails, PastDeadline
from opcert.strategies.shrinking.structure import shrink_structure, simplify_attrs
from opcert.strategies.shrinking.values import simplify_values
from opcert.strategies.valid.space import Space


def shrink(
    space: Space, accuracy: Accuracy, case: GeneratedCase, at: Shape, fails: Fails, deadline: float
) -> GeneratedCase:
    """The smallest failing case found by `deadline`, which is on the `time.monotonic` clock.

    `at` is the index of a wrong element of `case`. `fails` runs a case, and gives such an index, or
    None if the case does not fail. The result is the last case that failed, or else `case`.
    """
    cutter = Cutter(space, accuracy, case, at, fails, deadline)
    with suppress(PastDeadline):
        shrink_structure(cutter)
        search_for_simpler_attrs(cutter)
        simplify_values(cutter)
        simplify_attrs(cutter)  # again, since simpler values may allow simpler attributes
    return cutter.best
