"""Every crossing, in the order in which they are packed into cases."""

from collections.abc import Iterator

from opcert.strategies.crossings import axes, large, limits, parameters, paths, values, views
from opcert.strategies.crossings.any_factors import any_factors
from opcert.strategies.crossings.crossing import Crosser, Crossing


def all_crossings(crosser: Crosser, strength: int) -> Iterator[Crossing]:
    """The crossings of one round. The last has all combinations of any `strength` factors.

    Those that fix most of a case come first, so that later ones can be packed into their cases.
    A strength of 1 is for `smoke`, which has no large tensors.
    """
    table = crosser.table
    if strength > 1:
        yield large.paths(crosser)
        yield large.oblong_shapes(crosser)
        if crosser.is_contraction:
            yield large.hard_values_in_full_tiles(crosser)
            yield large.long_axes_in_full_tiles(crosser)
        if table.strided:
            yield large.views(crosser)

    yield limits.paths(crosser)
    yield limits.runs_of_axes(crosser)
    yield limits.largest_amounts(crosser)
    yield limits.unit_axes(crosser)
    if table.strided:
        yield limits.views(crosser)

    yield axes.choices_on_long_axes(crosser)
    if table.strided:
        yield axes.views_with_long_axes(crosser)
    yield axes.pairs_of_axes(crosser)
    yield axes.classes_of_size(crosser)
    yield axes.tails_and_whole_tiles(crosser)
    yield axes.exact_sizes(crosser)

    yield paths.every_path(crosser)
    yield paths.unit_axes(crosser)
    if table.space.allows_empty:
        yield paths.empty_axes(crosser)
    yield paths.other_choices(crosser)
    yield paths.one_element(crosser)

    yield parameters.on_each_class_of_values(crosser)
    yield parameters.on_special_values(crosser)
    yield parameters.borderline(crosser)

    yield values.on_paths(crosser)
    yield values.every_16_bit_value(crosser)
    if not table.moves_data:
        yield values.of_two_inputs(crosser)
        yield values.each_special_value(crosser)
        yield values.many_hard_values(crosser)

    if table.strided:
        yield views.on_paths(crosser)
        yield views.of_each_input(crosser)
        yield views.with_unit_axes(crosser)

    yield any_factors(crosser, strength)
