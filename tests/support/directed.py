"""Recipes and cases that are not drawn at random."""

from dataclasses import replace
from unittest.mock import patch

from oracles import space_of

from opcert.strategies import levels
from opcert.strategies.arrays.build import build
from opcert.strategies.required import ordinary
from opcert.strategies.valid.choices import replaying


def first_round(space, level, seed=0, **options):
    """The directed recipes of the level's first round of the crossings."""
    effort = replace(levels.EFFORTS[level], rounds=1)
    none_drawn = patch.object(levels, "draw_recipes", return_value=[])
    with patch.dict(levels.EFFORTS, {level: effort}), none_drawn:
        return levels.recipes_for(space, level, seed, **options)


def plain_case(op, shape, dtype="float32", answers=None, values=None, **attrs):
    """A case of contiguous inputs. They hold ordinary values, unless a class of them is given."""
    space = space_of(op, dtype)
    formed = space.form(shape, replaying(answers or {}))
    recipe = replace(ordinary(space, shape, seed=0), chosen=formed.chosen)
    if values:
        recipe = replace(recipe, values=(values,) * len(recipe.values), aim=None)
    return build(space, replace(recipe, attrs=recipe.attrs | attrs))
