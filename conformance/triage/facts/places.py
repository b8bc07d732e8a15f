"""Where in their outputs the wrong elements lie."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from opcert.conformance.judging.finding import Finding
from opcert.conformance.triage.facts.cases import UNLIKELY

#: Wrong elements come in runs, so only this many of one case count as separate evidence.
_INDEPENDENT = 4


class Extent(NamedTuple):
    """Along one direction of an output: its length, and the first place that is wrong."""

    length: int
    first: int
    #: How many places are wrong.
    wrong: int


class Spread(NamedTuple):
    flat: Extent
    columns: Extent
    rows: Extent

    @classmethod
    def of(cls, finding: Finding) -> "Spread":
        assert finding.wrong is not None
        got, wrong = finding.got, finding.wrong
        width = got.shape[-1] if got.ndim else 1
        row, column = np.divmod(wrong, width)
        columns = int(np.count_nonzero(np.diff(np.sort(column)))) + 1
        return cls(
            Extent(got.size, int(wrong[0]), finding.count),
            Extent(width, int(column.min()), columns),
            Extent(got.size // width, int(row[0]), int(np.count_nonzero(np.diff(row))) + 1),
        )


def place_facts(spreads: Sequence[Spread], example: Spread, cases: int) -> list[str]:
    units = "elements of the output", "elements of a row", "rows of the output"
    facts = [
        _tail([spread[k] for spread in spreads], example[k], unit, cases)
        for k, unit in enumerate(units)
    ]
    # The tail of the whole is also in the last rows, and the reverse may hold too.
    return [fact for fact in (facts[:1] if facts[0] else facts[1:]) if fact]


def _tail(extents: Sequence[Extent], example: Extent, unit: str, count: int) -> str | None:
    if len({extent.length for extent in extents}) < 2:
        return None
    every, cases = [*extents, example], f"in all {count:,} failing cases"
    last = max(extent.length - extent.first for extent in every)
    # The least power of two that has no multiple after the first wrong place.
    tile = max(1 << (extent.first ^ extent.length).bit_length() for extent in every)
    if tile <= 2 * last + 2 and _is_unlikely(extents, [e.length % tile for e in extents]):
        return (
            f"{cases}, only the last {unit} are wrong: "
            f"those after the last whole block of {tile:,} (at most {last:,})"
        )
    if _is_unlikely(extents, [min(last, extent.length) for extent in extents]):
        which = f"{last:,} {unit}" if last > 1 else unit.replace("elements", "element")
        return f"{cases}, only the last {which} can be wrong"
    return None


def _is_unlikely(extents: Sequence[Extent], tails: Sequence[int]) -> bool:
    """Whether the tails are short, and hold more of the wrong places than chance would give."""
    shares = {e.length: (tail / e.length, e.wrong) for e, tail in zip(extents, tails, strict=True)}
    chance = sum(min(wrong, _INDEPENDENT) * log(share) for share, wrong in shares.values())
    return chance < UNLIKELY and sum(share <= 0.5 for share, _ in shares.values()) >= 2
