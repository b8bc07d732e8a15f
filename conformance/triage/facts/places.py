"""Where in their outputs the wrong elements lie."""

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
    return int(np.count_nonzero(np.diff(ascending))) + 1


def place_facts(spreads: Sequence[Spread], example: Spread, cases: int) -> list[str]:
    """Whether only the end of each output, of each row, or of the rows, is wrong."""
    flat = _tail([spread.flat for spread in spreads], example.flat, "elements of the output", cases)
    if flat:  # the tail of the whole is also in the last rows, so that would say nothing more
        return [flat]
    facts = [
        _tail([spread.columns for spread in spreads], example.columns, "elements of a row", cases),
        _tail([spread.rows for spread in spreads], example.rows, "rows of the output", cases),
    ]
    return [fact for fact in facts if fact]


def _tail(extents: Sequence[Extent], example: Extent, unit: str, cases: int) -> str | None:
    """The fact that the wrong places all lie at the end of one direction, if they do."""
    if len({extent.length for extent in extents}) < 2:
        return None
    every = [*extents, example]
    in_all = f"in all {cases:,} failing cases"
    longest_tail = max(extent.length - extent.first for extent in every)
    # The least power of two that has no multiple after the first wrong place.
    tile = max(1 << (extent.first ^ extent.length).bit_length() for extent in every)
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
    """Whether the tails are short, and hold more of the wrong places than chance would give."""
    # Cases of one length count once.
    by_length = {extent.length: (extent, tail) for extent, tail in zip(extents, tails, strict=True)}
    log_chance = 0.0
    short_tails = 0
    for extent, tail in by_length.values():
        share = tail / extent.length
        log_chance += min(extent.wrong, INDEPENDENT) * log(share)
        if share <= 0.5:
            short_tails += 1
    return log_chance < UNLIKELY and short_tails >= 2
