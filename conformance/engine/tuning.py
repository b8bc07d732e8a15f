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
    done: Iterable[tuple[Recipe, Outcome]], build: Callable[[Recipe], GeneratedCase]
) -> Iterator[GeneratedCase]:
    """Cases like the required ones in `done`, which have the turns that those lack.

    For each autotuned kernel they copy the second case that launched it, which has tails, or else
    the only one.
    """
    launched_by: dict[str, list[tuple[Recipe, int]]] = {}
    for recipe, outcome in done:
        for tuning in outcome.launches.tunings if outcome.launches else ():
            launched_by.setdefault(tuning.kernel, []).append((recipe, tuning.choices))
    models = (launches[:2][-1] for launches in launched_by.values())
    for recipe, choices in {(id(recipe), n): (recipe, n) for recipe, n in models}.values():
        missing = set(range(choices)) - {turn_of(build(recipe).call) % choices}
        for seed in range(_SEEDS_FOR_EACH * choices):
            if not missing:
                break
            case = build(replace(recipe, seed=seed))
            if (position := turn_of(case.call) % choices) in missing:
                missing.remove(position)
                yield case
