"""A random generator for each case. `np.random.default_rng` takes longer than a small case does."""

from hashlib import shake_128
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator
from numpy.random.bit_generator import ISeedSequence


def generator_for(seed: int) -> Generator:
    """A generator whose numbers depend only on the seed."""
    return Generator(PCG64(_HashedSeed(seed)))  # type: ignore[arg-type]


class _HashedSeed(ISeedSequence):
    """A faster stand-in for NumPy's `SeedSequence`, which takes the state from a hash."""

    def __init__(self, seed: int) -> None:
        self._hash = shake_128(str(seed).encode())

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        """The generator's initial state, which NumPy asks for. It is the same on any byte order."""
        word = np.dtype(dtype).newbyteorder("<")
        return np.frombuffer(self._hash.digest(n_words * word.itemsize), word).astype(dtype)
