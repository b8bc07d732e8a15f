"""The crossing of any few factors, for the faults that no other crossing foresees."""

from itertools import chain

from opcert.strategies.crossings.crossing import ALIGNED, CHEAP, LIMIT, ODD, Crosser, Crossing
from opcert.strategies.factors.contents import FILLER, layout
from opcert.strategies.factors.rows import at_strength, cross, levels
from opcert.strategies.factors.sizes import MEDIUM, RANK, TINY, TOTAL
from opcert.strategies.recipe import Strides


def any_factors(crosser: Crosser, strength: int) -> Crossing:
    """Every combination of the everyday levels of any `strength` factors."""
    table = crosser.table
    options = [*table.parameters.everyday, *table.questions[table.nearest_rank(2)].not_about_axes]
    factors = [
        levels(RANK, table.nearest_ranks(1, 2, 3, 4, 5)),
        levels(TOTAL, [TINY, MEDIUM]),
        [ODD, ALIGNED],
        [table.holding(FILLER), *crosser.each_class, *crosser.each_aim],
        *options,
    ]
    if table.strided:
        factors += [levels(layout(i), Strides) for i in crosser.space.data]
    # The rank is 4 unless it is one of the factors: on fewer axes, some layouts are the same.
    background = table.holding(FILLER) | {RANK: table.nearest_rank(4)} | CHEAP
    rows = cross(background, at_strength(strength, factors))
    if strength == 1:
        return Crossing("each factor", rows, rows_at_smoke=len(rows))

    # A large tensor costs too much to meet every factor, so it meets only each option.
    past_limit = {TOTAL: LIMIT, RANK: table.nearest_rank(2)}
    rows += crosser.with_filler(past_limit, list(chain(*options)))
    return Crossing(f"any {strength} factors", rows)
