"""Which cases a test leaves to the other tests of its run. It keeps a sample of them.

The cases of a test that shares are some of those that it has alone. So running it again by itself
loses no failure.
"""

from typing import NamedTuple

from opcert.strategies.crossings.crossing import Crossing

#: The spare crossings are divided between this many tests at the least, and at the most.
_FEWEST_SHARERS, MOST_SHARERS = 3, 4
_SHARE_BESIDE_A_LEADER = 1 / 32
_SHARE_OF_A_SAMPLE = 1 / 2
_STEPS = 1 << 16


class Sharing(NamedTuple):
    #: Another test runs all the cases about shapes, such as the same binary in another dtype.
    shapes: bool = False
    #: It runs one in this many of the spare crossings' cases, and of the drawn cases.
    spare_one_in: int = 1
    #: That other test has the same dtypes of data, and so it runs the cases about values too.
    values: bool = False

    def of(self, crossing: Crossing, is_a_sample: bool) -> float:
        """The share of a crossing's cases, or of the sample that `smoke` has, that a test keeps."""
        is_run_by_another = self.shapes if crossing.is_about_shapes else self.values
        if is_run_by_another and not crossing.is_for_every_test:
            return _SHARE_BESIDE_A_LEADER
        if is_a_sample:
            return _SHARE_OF_A_SAMPLE if self.spare_one_in > 1 else 1
        if not crossing.is_spare or self.spare_one_in == 1:
            return 1
        return self.of_drawn_cases if crossing.most > 1 else 0  # a single case cannot be divided

    @property
    def of_drawn_cases(self) -> float:
        return 1 / self.spare_one_in


NO_SHARING = Sharing()


def sharers_among(entries: int) -> int:
    """`spare_one_in`, if a run tests so many entries of a file. They are mostly one kernel."""
    return min(entries, MOST_SHARERS) if entries >= _FEWEST_SHARERS else 1


def is_among(share: float, seed: int) -> bool:
    """Whether the case with this random seed is among such a share of all cases."""
    return seed % _STEPS < share * _STEPS
