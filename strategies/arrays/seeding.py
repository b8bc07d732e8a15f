"""A random generator for each case. `np.random.default_rng` takes longer than a small case does."""

from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.random import SFC64, Generator
from numpy.random.bit_generator import ISeedSequence


def generator_for(seed: int) -> Generator:
    """A generator whose numbers depend only on the seed."""
    return Generator(SFC64(_HashedSeed(seed)))  # type: ignore[arg-type]


class _HashedSeed(ISeedSequence):
    """A faster stand-in for NumPy's `SeedSequence`, which takes the state from a hash."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def generate_state(self, n_words: int, dtype: Any = np.uint64) -> Any:
        """The 64-bit words that SFC64 asks for."""
        data = blake2b(b"%d" % self._seed, digest_size=8 * n_words).digest()
        return np.frombuffer(data, np.uint64)
