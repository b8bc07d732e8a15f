"""Tolerance rules: each compares an output with the exact result rounded to the output dtype."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from opcert.specs.dtypes import Array, DType, spacing


class Rule(ABC):
    @abstractmethod
    def limit(self, golden: Array, dtype: DType) -> Array:
        """The error that no element may pass."""

    def too_many(self, error: Array, golden: Array, judged: int) -> Array:
        """The elements to reject if each error is within its limit, but together they are not.

        The arrays hold only the elements that are off, out of `judged` in all.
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
    """CANN's MERE and MARE: r = |error| / (|golden| + 1e-7), mean r < T and max r < 10·T.

    From hicann/opbase, ops_precision_standard/experimental_standard.md.
    """

    threshold: float

    def limit(self, golden: Array, dtype: DType) -> Array:
        return np.asarray(np.nextafter(10 * self.threshold * (np.abs(golden) + 1e-7), 0))

    def too_many(self, error: Array, golden: Array, judged: int) -> Array:
        relative = error / (np.abs(golden) + 1e-7)
        return np.asarray(
            (relative >= self.threshold) & (relative.sum() >= self.threshold * judged)
        )


@dataclass(frozen=True)
class Mixed(Rule):
    """CANN's mixed tolerance: 99% within T·(1 + |golden|), and none past max(floor, 32 ULP).

    From hicann/opbase, ops_precision_standard/mixed_tolerance_standard.md.
    """

    threshold: float
    floor: float

    def limit(self, golden: Array, dtype: DType) -> Array:
        return np.asarray(np.maximum(self.floor, 32 * spacing(golden, dtype)))

    def too_many(self, error: Array, golden: Array, judged: int) -> Array:
        outside = error > self.threshold * (1 + np.abs(golden))
        return np.asarray(outside & (100 * int(outside.sum()) > judged))
