"""Tolerance rules, which compare a kernel's output with the *golden* value.

The golden value is the exact result, rounded to the output dtype. Every rule limits the error of
each element. A *joint* rule also limits a sum over the whole output, which is called its *load*:
the sum of the relative errors, say, or the number of elements outside a tolerance.

CANN is Huawei's toolkit for its NPUs. T stands for a rule's `threshold`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from opcert.specs.dtypes import Array, DType, spacing


class Rule(ABC):
    """A tolerance. `error` is always |output - golden|."""

    #: A joint rule also defines `load` and `too_many`.
    is_joint: ClassVar[bool] = False

    @abstractmethod
    def limit(self, golden: Array, dtype: DType) -> Array:
        """The largest error that is accepted for each element."""

    def load(self, error: Array, golden: Array) -> float:
        """What these elements add to the sum that a joint rule limits."""
        return 0

    def too_many(self, error: Array, golden: Array, load: float, judged: int) -> Array:
        """Marks the elements to reject if the output's load is too high, and none otherwise.

        `error` and `golden` are those of some inexact elements. `load` is the sum over the whole
        output, and `judged` is the number of its judged elements.
        """
        return np.zeros(error.shape, bool)


@dataclass(frozen=True)
class Tolerance(Rule):
    """|output - golden| <= atol + rtol·|golden| + ulps·ULP, with the ULP of the output dtype."""

    rtol: float = 0.0
    atol: float = 0.0
    ulps: float = 0.0

    def limit(self, golden: Array, dtype: DType) -> Array:
        steps = self.ulps * spacing(golden, dtype)
        return np.asarray(self.atol + self.rtol * np.abs(golden) + steps)


@dataclass(frozen=True)
class MeanRelative(Rule):
    """Limits the mean and the maximum relative error, which CANN calls MERE and MARE.

    With r = |error| / (|golden| + 1e-7), it needs mean r < T and max r < 10·T.

    From hicann/opbase, ops_precision_standard/experimental_standard.md.
    """

    threshold: float
    is_joint = True

    def limit(self, golden: Array, dtype: DType) -> Array:
        # The standard's comparison is strict, so the limit is the float just below.
        return np.asarray(np.nextafter(10 * self.threshold * (np.abs(golden) + 1e-7), 0))

    def load(self, error: Array, golden: Array) -> float:
        return float(self._relative(error, golden).sum())

    def too_many(self, error: Array, golden: Array, load: float, judged: int) -> Array:
        is_mean_too_large = load >= self.threshold * judged
        return np.asarray(is_mean_too_large & (self._relative(error, golden) >= self.threshold))

    def _relative(self, error: Array, golden: Array) -> Array:
        return np.asarray(error / (np.abs(golden) + 1e-7))


@dataclass(frozen=True)
class Mixed(Rule):
    """CANN's mixed tolerance: 99% within T·(1 + |golden|), and none past max(floor, 32 ULP).

    From hicann/opbase, ops_precision_standard/mixed_tolerance_standard.md.
    """

    threshold: float
    floor: float
    is_joint = True

    def limit(self, golden: Array, dtype: DType) -> Array:
        return np.asarray(np.maximum(self.floor, 32 * spacing(golden, dtype)))

    def load(self, error: Array, golden: Array) -> float:
        return int(self._outside(error, golden).sum())

    def too_many(self, error: Array, golden: Array, load: float, judged: int) -> Array:
        is_over_one_percent = 100 * load > judged
        return np.asarray(is_over_one_percent & self._outside(error, golden))

    def _outside(self, error: Array, golden: Array) -> Array:
        return np.asarray(error > self.threshold * (1 + np.abs(golden)))
