"""The buffers and the shared memory that a large input passes through."""

import os
from contextlib import closing

import numpy as np

from opcert.backends.memory import InputBuffer
from opcert.backends.process import shared_memory
from opcert.backends.process.shared_memory import SharedArrays


def test_the_first_change_is_found_far_into_an_input():
    buffer = InputBuffer(np.zeros(1 << 20, np.float32), None)
    assert buffer.first_change() is None
    buffer.array[[700_001, -1]] = 1
    assert buffer.first_change() == 700_001


def test_shared_memory_is_given_back_after_a_large_input(monkeypatch):
    monkeypatch.setattr(shared_memory, "MOST_KEPT", 1 << 20)
    with closing(SharedArrays()) as writer, closing(SharedArrays(os.dup(writer.fd))) as reader:
        (large,) = reader.read(writer.write([np.ones(1 << 22, np.uint8)]))
        (small,) = reader.read(writer.write([np.arange(5)]))
        assert small.tolist() == [0, 1, 2, 3, 4] and large[-1] == 0
