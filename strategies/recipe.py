"""A case in a few numbers, from which NumPy fills the arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import Shape
from opcert.strategies.valid.choices import Answer, Chosen, answers_by_name


class Strides(StrEnum):
    """How an input lies in memory. All but the first are called views."""

    CONTIGUOUS = "contiguous"
    STEPPED = "stepped"  #: every second or third element of a buffer
    PERMUTED = "permuted"  #: dense, with its axes in another order
    CHANNELS_LAST = "channels last"  #: the second axis is the innermost
    PADDED = "padded"  #: rows are contiguous, with gaps between them
    OFFSET = "offset"  #: dense but not aligned, and its axes of size 1 have any stride
    BROADCAST = "stride-0"  #: along the first axis that is longer than 1
    INNER_BROADCAST = "inner stride-0"  #: along a later such axis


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

    def index_in(self, size: int) -> int:
        """The flat index of this spot, in a tensor that has `size` elements and is not empty."""
        largest_tile = 1 << (size.bit_length() - 1)  # the largest power of two up to `size`
        return {Spot.FIRST: 0, Spot.TILE_EDGE: largest_tile - 1, Spot.LAST: size - 1}[self]


@dataclass(frozen=True)
class Recipe:
    """All that is needed to build one case of an entry. arrays/build.py builds it."""

    #: The main shape, from which the operator's family derives the shape of every tensor.
    shape: Shape
    #: The questions that the shape family asked, such as which axis to reduce, with their answers.
    chosen: tuple[Chosen, ...]
    #: The attributes that the form does not set.
    attrs: Mapping[str, Any]
    #: For each input of the entry: its class of values, such as `huge`, and its layout.
    values: tuple[Values, ...]
    strides: tuple[Strides, ...]
    #: The name of one of the operator's aims, which turn the values into a hard case.
    aim: str | None = None
    #: The seed for the random values.
    seed: int = 0
    #: Whether Hypothesis drew the case. Otherwise it is a directed case.
    drawn: bool = False
    #: An input of the class EACH is filled with one special value. This index says which.
    special_index: int = 0
    #: Which axes run backwards, in each input that is a view.
    reversal: Reversal | None = None
    #: If this is set, inputs of the class EACH have their special value at that spot alone.
    spot: Spot | None = None
    #: Whether a large case may repeat the values of a small one, which saves computing bounds. A
    #: case that must test many distinct values may not.
    may_repeat: bool = False
    #: The names of the crossings that need this case.
    crossings: frozenset[str] = frozenset()

    @property
    def answers(self) -> dict[str, Answer]:
        """The answers in `chosen`, by the name of the question."""
        return answers_by_name(self.chosen)

    @property
    def structure(self) -> str:
        """The shapes and layouts as text: what a backend that compiles would specialise on."""
        layouts = [str(kind) for kind in (*self.strides, self.reversal) if kind]
        return repr((self.shape, self.answers, layouts))

    @property
    def identity(self) -> str:
        """All that the case depends on, given the entry, as text. Digests are made of it."""
        values = [str(kind) for kind in self.values]
        spot = str(self.spot) if self.spot else None
        contents = values, self.aim, self.seed, self.special_index, spot, self.may_repeat
        return repr((self.structure, dict(self.attrs), *contents))
