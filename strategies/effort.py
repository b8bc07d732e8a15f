"""The levels, and how much each asks of a test. levels.py lists the cases."""

from dataclasses import dataclass
from enum import StrEnum

from opcert.strategies.factors.sizes import LIMIT


class Level(StrEnum):
    """How many cases a test runs."""

    SMOKE = "smoke"
    STANDARD = "standard"
    THOROUGH = "thorough"

    @property
    def elements(self) -> int:
        """The size that this level's largest tensors go past."""
        return EFFORTS[self].elements

    @property
    def searched(self) -> int:
        """How many cases the search for the worst error may take."""
        return EFFORTS[self].searched


@dataclass(frozen=True)
class Effort:
    elements: int
    drawn: int
    searched: int
    #: How often it has all the crossings. Rounds differ in what they leave to chance.
    rounds: int


EFFORTS = {
    Level.SMOKE: Effort(elements=LIMIT, drawn=6, searched=0, rounds=1),
    Level.STANDARD: Effort(elements=1 << 24, drawn=40, searched=32, rounds=1),
    Level.THOROUGH: Effort(elements=1 << 24, drawn=2000, searched=500, rounds=12),
}
