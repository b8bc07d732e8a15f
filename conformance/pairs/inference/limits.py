"""Finding which sizes a reference accepts, by changing sizes that it is known to accept."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import combinations
from math import isqrt

from opcert.conformance.pairs.inputs.allowed import AllowedSizes
from opcert.reference.domain.axes import NamedSizes

#: Says whether the reference takes these sizes.
Takes = Callable[[NamedSizes], bool]

#: The most dimensions that are tried together, in case they must stay equal.
_LARGEST_GROUP = 3


def free_groups(stated: NamedSizes, takes: Takes) -> list[Sequence[str]]:
    """The dimensions whose size can change, in groups that must change together.

    A group is free if the reference still takes the `stated` sizes with the group's doubled.
    """
    groups: list[Sequence[str]] = []
    grouped: set[str] = set()
    for count in range(1, _LARGEST_GROUP + 1):
        for group in combinations([name for name in stated if name not in grouped], count):
            have_one_size = len({stated[name] for name in group}) == 1
            if have_one_size and grouped.isdisjoint(group) and takes(doubled(stated, group)):
                groups.append(group)
                grouped.update(group)
    return groups


def doubled(sizes: NamedSizes, names: Sequence[str]) -> NamedSizes:
    """The sizes, with those of the dimensions in `names` doubled."""
    return {name: 2 * size if name in names else size for name, size in sizes.items()}


def allowed_sizes(group: Sequence[str], stated: NamedSizes, takes: Takes) -> AllowedSizes:
    """The sizes that a free group may have: the multiples of a step, from some least size up.

    If the stated size is 64, and 65 and 66 fail but 68 works, the step is 4.
    """
    size = stated[group[0]]

    def works(other: int) -> bool:
        return takes({**stated, **dict.fromkeys(group, other)})

    small_divisors = [k for k in range(1, isqrt(size) + 1) if size % k == 0]
    divisors = small_divisors + [size // k for k in reversed(small_divisors)]
    # The sizes must be multiples of the least divisor that can be added to the stated size.
    step = next(k for k in divisors if works(size + k))
    multiples = range(step, size + 1, step)
    # Find the least multiple that works. It is nearly always among the first few, so try 1, 2, 4...
    # steps until one works, and bisect only the last gap.
    end = 1
    while end < len(multiples) and not works(step * end):
        end *= 2
    first = bisect_left(multiples, True, lo=end // 2, hi=min(end, len(multiples)) - 1, key=works)
    return AllowedSizes(low=multiples[first], multiple=step)
