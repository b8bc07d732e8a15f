"""Building a test's next cases ahead saves time, and changes nothing else."""

from functools import partial

import pytest
from oracles import space_of

from opcert.conformance.engine.scheduling.queue import CaseQueue
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.required import ordinary

SPACE = space_of("Exp", "float32")


def batches_of(recipes, ahead, build=partial(build, SPACE)):  # noqa: B008
    queue, batches = CaseQueue(SPACE, recipes), []
    while queue:
        batch = queue.take(build, admits=lambda case: True)
        if ahead:
            queue.build_ahead(build, batch)
        queue.put_back([])
        if len(batches) == 2:  # as after a crash
            queue.postpone_like(batch[-1].recipe)
        batches.append([(case.recipe, case.arrays[0].tobytes()) for case in batch])
    return batches


def test_the_batches_are_the_same_even_if_the_order_changes_after_cases_were_built():
    recipes = recipes_for(SPACE, Level.SMOKE)
    assert batches_of(recipes, ahead=True) == batches_of(recipes, ahead=False)


def test_a_case_that_was_built_ahead_is_not_built_again():
    recipes, built = [ordinary(SPACE, (3,), seed) for seed in range(5)], []
    batches_of(recipes, True, lambda recipe: built.append(recipe) or build(SPACE, recipe))
    assert built == recipes


def test_two_heavy_cases_are_never_held_at_once():
    queue = CaseQueue(SPACE, [ordinary(SPACE, (2049, 4096), seed) for seed in range(2)])
    running = queue.take(partial(build, SPACE), admits=lambda case: True)
    built = []
    queue.build_ahead(built.append, running)
    assert len(running) == 1 and not built


def test_an_error_in_building_ahead_is_raised_when_the_case_is_due():
    queue = CaseQueue(SPACE, [ordinary(SPACE, (3,), seed=0)])
    queue.build_ahead(lambda recipe: 1 / 0, running=[])
    with pytest.raises(ZeroDivisionError):
        queue.take(lambda recipe: 1 / 0, admits=lambda case: True)
