"""The buffers and the shared memory that a large input passes through."""

import os
from contextlib import closing

import numpy as np
import pytest

from opcert.backends.memory import InputBuffer
from opcert.backends.protocol import shared_memory
from opcert.backends.protocol.shared_memory import InputMemory, OutputFile


def test_the_first_change_is_found_far_into_an_input():
    buffer = InputBuffer(np.zeros(1 << 20, np.float32), None)
    assert buffer.first_change() is None
    buffer.array[[700_001, -1]] = 1
    assert buffer.first_change() == 700_001


@pytest.mark.parametrize("kind", [InputMemory, OutputFile])
def test_shared_memory_is_given_back_after_a_large_request(monkeypatch, kind):
    monkeypatch.setattr(shared_memory, "MOST_KEPT", 1 << 20)
    with closing(kind()) as writer, closing(kind(os.dup(writer.fd))) as reader:
        for data in (b"\1" * (1 << 22), b"small", b"\2" * (1 << 23)):
            writer.rewind()
            offsets = [writer.put(memoryview(data)) for _ in range(2)]
            writer.free_excess()
            assert all(bytes(reader.get(offset, len(data))) == data for offset in offsets)
            assert os.fstat(writer.fd).st_blocks * 512 <= 2 * len(data) + (1 << 21)
