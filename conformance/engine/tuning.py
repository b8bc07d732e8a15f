"""Further cases for an autotuned Triton kernel, so that each of its configurations has one.

A case's *turn* picks the configuration (backends/triton/autotuning.py). The turn is a hash of the
inputs, so one recipe reaches every configuration, with different seeds.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from opcert.backends.outcome import Outcome, turn_of
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.recipe import Recipe

#: After this many seeds for each configuration, one is left out by a chance of e^-20.
_SEEDS_FOR_EACH = 20


def cases_for_other_configurations(
    done: Iterable[tuple[Recipe, Outcome]],
    build: Callable[[Recipe], GeneratedCase],
    most_work: float,
) -> Iterator[GeneratedCase]:
    """Cases like the required ones in `done`, which have the turns that those lack.

    For each autotuned kernel they copy the second case that launched it, which has tails. They copy
    the first, which is tiny, if Triton's interpreter would otherwise do more than `most_work`.
    """
    launched_by: dict[str, list[tuple[Recipe, int]]] = {}
    for recipe, outcome in done:
        for tuning in outcome.launches.tunings if outcome.launches else ():
            earlier = launched_by.setdefault(tuning.kernel, [])
            if not earlier or (len(earlier) == 1 and outcome.work * tuning.choices <= most_work):
                earlier.append((recipe, tuning.choices))
    models = [launches[-1] for launches in launched_by.values()]
    for recipe in {id(recipe): recipe for recipe, _ in models}.values():
        counts = {choices for model, choices in models if model is recipe}
        yield from _with_every_turn(recipe, counts, build)


def _with_every_turn(
    recipe: Recipe, counts: set[int], build: Callable[[Recipe], GeneratedCase]
) -> Iterator[GeneratedCase]:
    """Cases that, with the recipe's own, have each position among each count of configurations."""

    def positions(case: GeneratedCase) -> set[tuple[int, int]]:
        return {(count, turn_of(case.call) % count) for count in counts}

    missing = {(count, k) for count in counts for k in range(count)} - positions(build(recipe))
    for seed in range(_SEEDS_FOR_EACH * sum(counts)):
        if not missing:
            return
        case = build(replace(recipe, seed=seed))
        # The longest list goes first, since its cases fill most of the others too.
        if any(count == max(missing)[0] for count, _ in missing & positions(case)):
            missing -= positions(case)
            yield case
