"""The main shapes that directed cases use, grouped by the fault that each group exposes."""

from math import isqrt
from random import Random

from opcert.reference.domain.forms import MAX_RANK
from opcert.specs.dtypes import Shape

#: Has room for every combination of three inputs' special values.
CROSSING = (256, 16)
#: Each has an input of 65,536 elements in some family.
EXHAUSTIVE = [(256, 256), (1 << 16, 2), (2, 1 << 16), (1 << 16,)]
#: A body of whole vectors and then a long tail, whatever the vector width up to 256.
WITH_TAIL = [(511,), (23, 63), (3, 5, 31)]
#: Small enough to try each of a form's choices on.
FOR_CHOICES = [(), (1,), (5,), (3, 5), (4, 4), (2, 3, 5), (3, 3, 3), (2, 3, 4, 5), (2, 2, 2, 2)]
#: The ranks that kernels have no special path for.
DEEP = [(2, 3, 2, 4, 3), (2, 3, 2, 2, 3, 2), (2, 2, 3, 2, 2, 3, 2), (2, 3, 2, 2, 3, 2, 2, 2)]
#: The same, with axes longer than a tile.
FOR_CHOICES_TILED = [(33, 67), (64, 64), (3, 33, 35)]
#: Unit axes between the others, which a kernel squeezes out first.
HOLLOW = [(2, 1, 3, 1, 2, 1, 3, 1)[:rank] for rank in range(3, MAX_RANK + 1)]
#: Tails and whole tiles for each way that data can move.
FOR_PATHS = [(37, 131), (32, 64), (3, 19, 37)]
#: Just past 2^16 elements, with odd totals.
PARALLEL = [(257, 259), (41, 43, 39), (15, 17, 13, 21), (9, 11, 7, 9, 11)]
#: Several tiles of any usual size, and a tail.
TILED_ROW, TILED_ROWS = (8195,), (11, 4099)
#: More rows than 12 bits count: rows that divide no tile, and rows of whole blocks.
MANY_ROWS = [(10925, 3), (4099, 32)]
#: One axis past 2^16.
LONG = [(65537,), (2, 65539), (65539, 2)]


def ranks(random: Random) -> list[Shape]:
    """Every rank: with sizes that differ, with equal sizes, and with unit axes."""
    shapes: list[Shape] = [()]
    for rank in range(1, MAX_RANK + 1):
        unequal = [*[2, 3, 4, 5, 7][: min(rank, 9 - rank)], *[2, 3] * rank][:rank]
        random.shuffle(unequal)
        units = [
            tuple(1 if axis in where else size for axis, size in enumerate(unequal))
            for where in ({0}, {rank - 1}, {random.randrange(rank), rank // 2})
        ]
        shapes += [tuple(unequal), (3 if rank < 6 else 2,) * rank, *units, (1,) * rank]
    return shapes


def empties() -> list[Shape]:
    """An empty axis in each position."""
    ranked = [
        tuple(0 if axis == empty else 2 + axis % 2 for axis in range(rank))
        for rank in (1, 2, 3, 4)
        for empty in range(rank)
    ]
    deep = [tuple(0 if axis == empty else 2 for axis in range(MAX_RANK)) for empty in range(4, 8)]
    return [*ranked, *deep, (0, 0), (0, 1), (1, 0)]


def tails(random: Random) -> list[Shape]:
    """2^k and its neighbours on one axis and on two at once, and primes."""
    shapes: list[Shape] = []
    for k in range(1, 16):
        sizes = [2**k - 1, 2**k, 2**k + 1]
        shapes += [(size,) for size in sizes]
        if 3 <= k <= 12:  # each of the three comes last once, and first once
            shapes += [(random.choice([2, 3, 5]), size) for size in sizes]
            shapes += [(size, random.choice([2, 3, 5])) for size in sizes]
        if 3 <= k <= 7:
            shapes += [(size, size) for size in sizes]
            shapes += [(sizes[0], sizes[2]), (sizes[2], sizes[1]), (sizes[1], 2 * sizes[2] - 1)]
    shapes += [(size,) for size in (6, 12, 13, 24, 48, 96, 100, 192, 251, 384, 1000, 1009, 3000)]
    shapes += [(37, 41), (131, 67), (257, 129), (512, 256), (96, 48), (1, 129), (129, 1)]
    shapes += [(2, 17, 33), (17, 2, 65), (65, 17, 3), (16, 16, 16), (2, 32, 64), (5, 1, 129)]
    return [*shapes, (2, 3, 17, 33), (2, 17, 3, 16), (2, 16, 9, 9), (3, 2, 9, 4, 17)]


def past(elements: int) -> list[Shape]:
    """Just more than this many elements, with odd totals: square, flat, long and thin, cubic."""
    side, edge = isqrt(elements) | 1, round(elements ** (1 / 3)) | 1
    third = elements // 3 + 2 | 1
    cube = (edge, edge + 2, elements // (edge * (edge + 2)) + 2 | 1)
    return [(side + 2, side + 6), (elements + 6 | 1,), (3, third), (third, 3), cube]
