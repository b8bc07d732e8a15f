"""Filling large arrays."""

import tracemalloc

import numpy as np
import pytest

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import DTYPES
from opcert.strategies.arrays import values
from opcert.strategies.arrays.values import ValueMaker


def filled(kind, dtype, size):
    with np.errstate(all="ignore"):
        maker = ValueMaker(np.random.default_rng(0), DTYPES[dtype], landmarks=lambda: np.ones(1))
        return maker.make(kind, size, repeat=3)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8"])
@pytest.mark.parametrize("kind", [Values.MIXED, Values.SPECIAL, Values.CROSSED, Values.EVERY])
def test_pieces_hold_the_values_that_the_whole_would(kind, dtype, monkeypatch):
    whole = filled(kind, dtype, 5001)
    monkeypatch.setattr(values, "_PIECE", 512)
    assert filled(kind, dtype, 5001).tobytes() == whole.tobytes()


@pytest.mark.parametrize("kind", Values)
def test_a_large_array_needs_no_wide_temporary(kind, monkeypatch):
    monkeypatch.setattr(values, "_PIECE", 1 << 12)
    tracemalloc.start()
    try:
        array = filled(kind, "float16", 1 << 19)
        assert tracemalloc.get_traced_memory()[1] < 2 * array.nbytes
    finally:
        tracemalloc.stop()
