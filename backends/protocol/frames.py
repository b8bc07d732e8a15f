"""A runner's greeting, and the frame of each message: its length, its body and its CRC-32.

A *runner* is a program that serves a backend from another Python or machine. A body is the array
[name, value] in CBOR. With a `ByteStore`, tensors go into shared memory and not into the body.
"""

import re
import struct
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from opcert.backends.protocol.cbor import ByteStore, ProtocolError, decoded, encoded
from opcert.specs.enums import TextEnum

VERSION = 1
#: The line that a runner starts with. A terminal puts a carriage return into it.
GREETING = re.compile(rb"opcert-runner (?P<version>\d+)(?P<carriage_return>\r?)\n\Z")

_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")
#: Up to this many bytes, copying a body into one piece costs less than two more writes do.
_LONGEST_JOINED = 1 << 16

#: Reads some bytes into a buffer, and gives their count, which is 0 at the end of the input.
ReadInto = Callable[[memoryview], int]


class Reply(TextEnum):
    """The names of the messages that answer a request. All other replies are a `Notice`."""

    DONE = "done"
    ERROR = "error"
    OUTCOME = "outcome"
    #: Only from opcert's own child, in place of an ordinary outcome. See short_forms.py.
    RETURNED = "returned"


def framed(name: str, value: Any, store: ByteStore | None = None) -> list[bytes]:
    """The frame of a message, in pieces that are to be written in order."""
    body = encoded([name, value], store)
    pieces = [_LENGTH.pack(len(body)), body, _CHECKSUM.pack(zlib.crc32(body))]
    return pieces if len(body) > _LONGEST_JOINED else [b"".join(pieces)]


def read_message(
    read_into: ReadInto, most_bytes: int, most_items: int, store: ByteStore | None = None
) -> tuple[str, Any]:
    """The name and the value of the next message.

    If the input ends between two messages, this raises EOFError, and a TimeoutError from
    `read_into` passes through. Within a message, either one is a ProtocolError.
    """
    head = memoryview(bytearray(_LENGTH.size))
    count = read_into(head)
    if not count:
        raise EOFError
    _fill(head, count, read_into, "the length of a message")
    (length,) = _LENGTH.unpack(head)
    if length > most_bytes:
        raise ProtocolError(
            f"a message claims {length:,} bytes, where at most {most_bytes:,} are due; "
            f"its length was {bytes(head)!r}, which may be printed text"
        )
    frame = np.empty(length + _CHECKSUM.size, np.uint8).data  # it takes memory only as it fills
    _fill(frame, 0, read_into, "a message")
    body = frame[:length]
    if _CHECKSUM.unpack(frame[length:]) != (zlib.crc32(body),):
        raise ProtocolError("a message has the wrong checksum, so the link has garbled it")
    message = decoded(body, most_items, store)
    if not (isinstance(message, list) and len(message) == 2 and isinstance(message[0], str)):
        raise ProtocolError("a message is not an array of a name and a value")
    return message[0], message[1]


def _fill(buffer: memoryview, filled: int, read_into: ReadInto, what: str) -> None:
    """Read until the buffer is full, given that its first `filled` bytes are there already.

    `what` names the buffer in the ProtocolError that is raised if the input stops early.
    """
    while filled < len(buffer):
        try:
            count = read_into(buffer[filled:])
        except TimeoutError:
            count = 0
        if not count:
            raise ProtocolError(f"{what} stopped after {filled:,} of its {len(buffer):,} bytes")
        filled += count
