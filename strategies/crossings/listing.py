"""Every crossing, in the order in which they are packed into cases."""

from opcert.strategies.crossings import mixtures, models, shapes, sizes, values, views

#: Those that fix most of a case come first, so that later ones can be packed into their cases.
CROSSINGS = [
    *models.CROSSINGS,
    *sizes.LARGE_TENSORS,
    *sizes.PAST_THE_LIMIT,
    *views.LARGE_VIEWS,
    *sizes.EACH_AXIS,
    *shapes.CROSSINGS,
    *values.CROSSINGS,
    *views.SMALL_VIEWS,
    *mixtures.CROSSINGS,
    *mixtures.EACH_RANK_AND_SIZE,
    mixtures.EACH_FACTOR,
]
