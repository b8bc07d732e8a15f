"""A case in a few numbers, from which NumPy fills the arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import Shape
from opcert.strategies.valid.choices import Answer, Chosen


class Strides(StrEnum):
    CONTIGUOUS = "contiguous"
    STEPPED = "stepped"
    PERMUTED = "permuted"
    CHANNELS_LAST = "channels last"  #: the second axis is the innermost
    PADDED = "padded"  #: rows are contiguous, with gaps between them
    OFFSET = "offset"  #: dense but not aligned, and its axes of size 1 have any stride
    BROADCAST = "stride-0"  #: along the first axis that is longer than 1
    INNER_BROADCAST = "inner stride-0"


class Reversal(StrEnum):
    """Which axes of a view run backwards. Axes of size 1 do not count."""

    FIRST = "first axis reversed"
    INNER = "inner axes reversed"
    LAST = "last axis reversed"
    ALL = "all axes reversed"


class Spot(StrEnum):
    """Where one special value sits among ordinary ones."""

    FIRST = "first"
    TILE_EDGE = "at a tile's edge"
    LAST = "last"

    def within(self, size: int) -> int:
        edge = (1 << size.bit_length() >> 1) - 1
        return {Spot.FIRST: 0, Spot.TILE_EDGE: edge, Spot.LAST: size - 1}[self]


@dataclass(frozen=True)
class Recipe:
    #: The main shape, from which the operator's family derives the shape of every tensor.
    shape: Shape
    chosen: tuple[Chosen, ...]
    #: The attributes that the form does not set.
    attrs: Mapping[str, Any]
    #: `values` and `strides` have one item for each input of the entry.
    values: tuple[Values, ...]
    strides: tuple[Strides, ...]
    #: The name of one of the operator's aims.
    aim: str | None = None
    seed: int = 0
    #: It came from Hypothesis, and is not a directed case.
    drawn: bool = False
    #: Which value fills the inputs of the class EACH.
    turn: int = 0
    #: For each input that is a view.
    reversal: Reversal | None = None
    #: If it is set, inputs of the class EACH have their value there alone.
    spot: Spot | None = None
    #: The names of the crossings that need this case.
    crossings: frozenset[str] = frozenset()

    @property
    def answers(self) -> dict[str, Answer]:
        return {chosen.choice.name: chosen.answer for chosen in self.chosen}

    @property
    def structure(self) -> str:
        """What a backend that compiles per shape would specialise on."""
        layouts = [str(kind) for kind in (*self.strides, self.reversal) if kind]
        return repr((self.shape, self.answers, layouts))

    @property
    def identity(self) -> str:
        """All that the case depends on, given the entry."""
        values = [str(kind) for kind in self.values]
        contents = values, self.aim, self.seed, self.turn, self.spot and str(self.spot)
        return repr((self.structure, dict(self.attrs), *contents))
