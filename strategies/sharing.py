"""Which cases a test leaves to the other tests of its run. It keeps a sample of them.

The cases of a test that shares are some of those that it has alone. So running it again by itself
loses no failure.
"""

from typing import NamedTuple

from opcert.strategies.crossings.crossing import Crossing
from opcert.strategies.crossings.mixtures import EACH_FACTOR

#: A spec file's entries share the spare crossings if a run tests at least this many of them. Each
#: then runs one in this many of those cases.
LEAST_ENTRIES = 4
_SHARE_BESIDE_A_LEADER = 1 / 16
_SHARE_OF_A_SAMPLE = 1 / 2
_STEPS = 1 << 16


class Sharing(NamedTuple):
    #: Another test runs all the cases about shapes, such as the same binary in another dtype.
    shapes: bool = False
    #: Several entries of its spec file are tested. They are mostly one kernel in several dtypes.
    spare_crossings: bool = False
    #: That other test has the same dtypes of data, and so it runs the cases about values too.
    values: bool = False

    def of(self, crossing: Crossing, is_a_sample: bool) -> float:
        """The share of a crossing's cases, or of the sample that `smoke` has, that a test keeps."""
        is_run_by_another = self.shapes if crossing.is_about_shapes else self.values
        if is_run_by_another and crossing is not EACH_FACTOR:
            return _SHARE_BESIDE_A_LEADER
        if is_a_sample:
            return _SHARE_OF_A_SAMPLE if self.spare_crossings else 1
        return self.of_drawn_cases if crossing.is_spare else 1

    @property
    def of_drawn_cases(self) -> float:
        return 1 / LEAST_ENTRIES if self.spare_crossings else 1


NO_SHARING = Sharing()


def is_among(share: float, seed: int) -> bool:
    """Whether the case with this random seed is among such a share of all cases."""
    return seed % _STEPS < share * _STEPS
