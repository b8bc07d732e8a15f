"""Finding which sizes a reference takes, by trying them beside sizes that it is known to take."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import combinations
from math import isqrt

from opcert.conformance.pairs.inputs.signature import Size, Sizes

Takes = Callable[[Sizes], bool]

_MOST_TIED = 3


def free_groups(stated: Sizes, takes: Takes) -> list[Sequence[str]]:
    """The dimensions that can change, alone or together with others of their size."""
    groups: list[Sequence[str]] = []
    for count in range(1, _MOST_TIED + 1):
        for group in combinations([name for name in stated if not _among(name, groups)], count):
            is_open = len({stated[name] for name in group}) == 1
            is_open &= not any(_among(name, groups) for name in group)
            if is_open and takes({**stated, **{name: 2 * stated[name] for name in group}}):
                groups.append(group)
    return groups


def _among(name: str, groups: Sequence[Sequence[str]]) -> bool:
    return any(name in group for group in groups)


def size_of(group: Sequence[str], stated: Sizes, takes: Takes) -> Size:
    """The step between the sizes of a free group, and the least of them."""
    size = stated[group[0]]

    def works(other: int) -> bool:
        return takes({**stated, **dict.fromkeys(group, other)})

    small = [k for k in range(1, isqrt(size) + 1) if size % k == 0]
    step = next(k for k in [*small, *(size // k for k in reversed(small))] if works(size + k))
    multiples = range(step, size + 1, step)
    # The least is nearly always among the first few, which a plain bisection would reach last.
    end = next(1 << k for k in range(64) if 1 << k >= len(multiples) or works(step << k))
    first = bisect_left(multiples, True, end // 2, min(end, len(multiples)) - 1, key=works)
    return Size(low=multiples[first], multiple=step)
