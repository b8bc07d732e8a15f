"""A case in a few numbers, from which NumPy fills the arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import Shape
from opcert.strategies.choices import Answer, Chosen


class Strides(StrEnum):
    CONTIGUOUS = "contiguous"
    PERMUTED = "permuted"
    STEPPED = "stepped"
    PADDED = "padded"  #: rows are contiguous, with gaps between them
    OFFSET = "offset"
    BROADCAST = "stride-0"


class Reversal(StrEnum):
    """Which axes of a view run backwards. Axes of size 1 do not count."""

    FIRST = "first axis reversed"
    INNER = "inner axes reversed"
    LAST = "last axis reversed"
    ALL = "all axes reversed"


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
        return repr((self.structure, dict(self.attrs), values, self.aim, self.seed, self.turn))
