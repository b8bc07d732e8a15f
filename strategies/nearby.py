"""Cases whose values lie near those of another case."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from opcert.reference.acceptance.profiles import Accuracy
from opcert.specs.dtypes import DTYPES, is_float, limits
from opcert.strategies.build import GeneratedCase, assemble
from opcert.strategies.choices import Choice, RandInt
from opcert.strategies.drawn import drawing
from opcert.strategies.simpler import conformed
from opcert.strategies.space import Space, tensors_of
from opcert.strategies.values import nudged

_SEEDS = 1 << 12


class Step(NamedTuple):
    #: For each input of values, the binary logarithm of how many ULP its values may move.
    spreads: dict[int, int]
    seed: int


def steps(space: Space) -> st.SearchStrategy[Step]:
    dtypes = {i: DTYPES[t.dtype] for i in space.data if (t := space.entry.inputs[i])}
    most = {i: limits(t).digits if is_float(t) else 4 * t.itemsize for i, t in dtypes.items()}

    def step(randint: RandInt) -> Step:
        return Step({i: randint(0, digits) for i, digits in most.items()}, randint(0, _SEEDS - 1))

    return drawing(step)


def near(
    space: Space,
    accuracy: Accuracy,
    centre: GeneratedCase,
    host: GeneratedCase | None,
    step: Step,
    elements: int,
) -> GeneratedCase:
    """With the structure of `host`. If that is None, with a plain one of so many elements."""
    if host:
        recipe, form = host.recipe, host.form
    else:
        formed = space.form((elements,), Choice.simplest)
        recipe, form = replace(centre.recipe, shape=formed.shape, chosen=formed.chosen), formed.form
    rng, arrays = np.random.default_rng([step.seed, *step.spreads.values()]), {}
    for i in space.data + space.scalars:
        for j, data in enumerate(tensors_of(form.inputs[i])):
            arrays[i, j] = conformed(centre.data.get((i, j), centre.data[i, 0]), data.shape)
            if i in step.spreads:
                reach = 1 << step.spreads[i]
                moves = np.asarray(rng.integers(-reach, reach, data.shape, endpoint=True))
                with np.errstate(all="ignore"):
                    arrays[i, j] = nudged(arrays[i, j], moves)
    return assemble(
        space, replace(recipe, drawn=True, crossings=frozenset()), form, arrays, accuracy
    )
