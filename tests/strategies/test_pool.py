"""The pool of shapes that compiling backends ask for."""

from functools import cache
from math import prod

import numpy as np
import pytest
from inprocess import entry_for

from opcert.reference.domain.forms import Values
from opcert.strategies.arrays.build import build
from opcert.strategies.levels import recipes_for
from opcert.strategies.pool import pooled
from opcert.strategies.valid.space import Space


@cache
def planned(op):
    space = Space(entry_for(op, "float16"), True)
    return space, recipes_for(space, strided=True)


@pytest.mark.parametrize("size", [1, 2, 6, 32])
@pytest.mark.parametrize("op", ["Round", "Addr", "Transpose"])
def test_only_structures_change_and_few_are_compiled(op, size):
    space, recipes = planned(op)
    moved = pooled(space, recipes, size)
    assert len({recipe.structure for recipe in moved}) == size
    assert [(r.attrs, r.values, r.aim) for r in moved] == [
        (r.attrs, r.values, r.aim) for r in recipes
    ]
    settings = {repr(recipe.attrs) for recipe in moved}
    assert len({(r.structure, repr(r.attrs)) for r in moved}) <= 2 * (size + len(settings))


def test_a_small_pool_still_meets_every_16_bit_value_at_each_setting():
    space, recipes = planned("Round")
    every = [r for r in pooled(space, recipes, 2) if Values.EVERY in r.values and not r.drawn]
    assert {recipe.attrs["decimals"] for recipe in every} == set(range(-10, 11))
    for recipe in every:
        assert np.unique(build(space, recipe).arrays[0].view(np.uint16)).size == 1 << 16


@pytest.mark.parametrize("op", ["Round", "Addr", "Transpose"])
def test_six_shapes_include_a_large_one_an_empty_one_and_a_view(op):
    pool = pooled(*planned(op), 6)
    sizes = {prod(recipe.shape) for recipe in pool}
    assert min(sizes) == 0
    assert max(sizes) > 1 << 20
    assert any(prod(r.shape) > 1 and set(r.strides) != {"contiguous"} for r in pool)
