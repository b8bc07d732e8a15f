"""The directed recipes of a level, without the cost of drawing the others."""

from dataclasses import replace
from unittest.mock import patch

from opcert.strategies import levels


def first_round(space, level, seed=0, **options):
    """Those of the level's first round of the crossings."""
    effort = replace(levels._EFFORTS[level], rounds=1)
    none_drawn = patch.object(levels, "draw_recipes", return_value=[])
    with patch.dict(levels._EFFORTS, {level: effort}), none_drawn:
        return levels.recipes_for(space, level, seed, **options)
