"""Where in their outputs the wrong elements lie: whether only a tail is wrong.

An output is looked at in three *directions*: flattened, along its last axis (columns), and along
all its other axes together (rows). A *place* is an index in one direction.
"""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from opcert.conformance.judging.finding import Finding
from opcert.conformance.triage.facts.cases import UNLIKELY
from opcert.specs.dtypes import Array

#: Wrong elements come in runs, so only this many of one case count as separate evidence.
INDEPENDENT = 4


class Extent(NamedTuple):
    """Along one direction of an output: its length, and the first place that is wrong."""

    length: int
    first: int
    #: How many places are wrong.
    wrong: int


class Spread(NamedTuple):
    """Where one case is wrong, in its flattened output and in that output seen as a matrix."""

    flat: Extent
    columns: Extent
    rows: Extent

    @classmethod
    def of(cls, finding: Finding) -> "Spread":
        assert finding.wrong is not None
        got, wrong = finding.got, finding.wrong
        width = got.shape[-1] if got.ndim else 1
        row, column = np.divmod(wrong, width)
        return cls(
            Extent(got.size, int(wrong[0]), finding.count),
            Extent(width, int(column.min()), _distinct(np.sort(column))),
            Extent(got.size // width, int(row[0]), _distinct(row)),
        )


def _distinct(ascending: Array) -> int:
    """The number of distinct values in a sorted array."""
    return int(np.count_nonzero(np.diff(ascending))) + 1


def place_facts(spreads: Sequence[Spread], example: Spread, cases: int) -> list[str]:
    """Sentences which say that only the last elements, columns or rows are ever wrong.

    `spreads` are those of the failing cases, whose number is `cases`. The shrunk `example` must
    agree with them.
    """
    flat = _tail([spread.flat for spread in spreads], example.flat, "elements of the output", cases)
    if flat:  # the tail of the whole is also in the last rows, so that would say nothing more
        return [flat]
    facts = [
        _tail([spread.columns for spread in spreads], example.columns, "elements of a row", cases),
        _tail([spread.rows for spread in spreads], example.rows, "rows of the output", cases),
    ]
    return [fact for fact in facts if fact]


def _tail(extents: Sequence[Extent], example: Extent, unit: str, cases: int) -> str | None:
    """The sentence that all wrong places lie at the end of one direction, or None if they do not.

    `unit` is the name of the places in that sentence, such as "rows of the output".
    """
    if len({extent.length for extent in extents}) < 2:  # one length cannot show a pattern
        return None
    every = [*extents, example]
    in_all = f"in all {cases:,} failing cases"
    longest_tail = max(extent.length - extent.first for extent in every)
    # Guess the kernel's tile: the least power of two whose last whole block ends at or before the
    # first wrong place. With a length of 37 and the first wrong place at 32, it is 8.
    tile = max(1 << (extent.first ^ extent.length).bit_length() for extent in every)
    # Name the tile only if some wrong tail fills about half of it or more.
    fills_half_a_tile = tile <= 2 * (longest_tail + 1)
    if fills_half_a_tile and _is_unlikely(extents, [extent.length % tile for extent in extents]):
        return (
            f"{in_all}, only the last {unit} are wrong: "
            f"those after the last whole block of {tile:,} (at most {longest_tail:,})"
        )
    if _is_unlikely(extents, [min(longest_tail, extent.length) for extent in extents]):
        one_unit = unit.replace("elements", "element")
        which = f"{longest_tail:,} {unit}" if longest_tail > 1 else one_unit
        return f"{in_all}, only the last {which} can be wrong"
    return None


def _is_unlikely(extents: Sequence[Extent], tails: Sequence[int]) -> bool:
    """Whether it is unlikely to be chance that all wrong places lie in tails of these lengths.

    At least two of the tails must also be short: at most 50% of their direction's length.
    """
    # Cases of one length count once.
    by_length = {extent.length: (extent, tail) for extent, tail in zip(extents, tails, strict=True)}
    log_chance = 0.0
    short_tails = 0
    for extent, tail in by_length.values():
        share = tail / extent.length
        # A random place lies in the tail with the probability `share`.
        log_chance += min(extent.wrong, INDEPENDENT) * log(share)
        if share <= 0.5:
            short_tails += 1
    return log_chance < UNLIKELY and short_tails >= 2
