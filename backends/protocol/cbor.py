"""The part of CBOR (RFC 8949) that the protocol uses. A runner cannot count on a library for it.

An item starts with a head. The top three bits of its first byte are the item's major type. The
other five are a small number, or say how many bytes of a larger number follow.
"""

import struct
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

#: The major types.
_POSITIVE, _NEGATIVE, _BYTES, _TEXT, _ARRAY, _MAP = range(6)
#: The largest number that fits in the five low bits themselves.
_LARGEST_SMALL = 23
#: How a larger number is written, by the five low bits that announce it.
_NUMBERS = {
    24: struct.Struct(">B"),
    25: struct.Struct(">H"),
    26: struct.Struct(">I"),
    27: struct.Struct(">Q"),
}
#: Whole first bytes: three constants, and the starts of a float16, a float32 and a float64.
_FALSE, _TRUE, _NULL, _HALF, _SINGLE, _DOUBLE = 0xF4, 0xF5, 0xF6, 0xF9, 0xFA, 0xFB
_CONSTANTS = {_FALSE: False, _TRUE: True, _NULL: None}
_FLOATS = {_HALF: struct.Struct(">e"), _SINGLE: struct.Struct(">f"), _DOUBLE: struct.Struct(">d")}
#: A tag that stands for a string of bytes in a `ByteStore`. Its offset and its size follow.
_STORED, _PLACE = 0xC6, struct.Struct(">QQ")
#: How deeply arrays and maps may nest.
_DEEPEST = 16


class ProtocolError(Exception):
    """The other side sent something that the protocol does not allow."""


class ByteStore(Protocol):
    """Memory that both sides can reach, so that a message need only point into it."""

    #: A shorter string of bytes stays in its message.
    least_size: int

    def put(self, data: memoryview) -> int:
        """Store the bytes, and give their offset."""

    def get(self, offset: int, size: int) -> memoryview: ...


def encoded(value: Any, store: ByteStore | None = None) -> bytes:
    """The encoding of a value. A memoryview counts as a string of bytes."""
    parts: list[Any] = []
    _encode(value, parts, store)
    return b"".join(parts)


def _encode(value: Any, parts: list[Any], store: ByteStore | None) -> None:
    if isinstance(value, str):
        parts.append(_text(value))
    elif value is None:
        parts.append(bytes([_NULL]))
    elif isinstance(value, bool):
        parts.append(bytes([_TRUE if value else _FALSE]))
    elif isinstance(value, int):
        parts.append(_head(_POSITIVE, value) if value >= 0 else _head(_NEGATIVE, -1 - value))
    elif isinstance(value, (list, tuple)):
        parts.append(_head(_ARRAY, len(value)))
        for item in value:
            _encode(item, parts, store)
    elif isinstance(value, (bytes, memoryview)):
        if store and len(value) >= store.least_size:
            parts += bytes([_STORED]), _PLACE.pack(store.put(memoryview(value)), len(value))
        else:
            parts += _head(_BYTES, len(value)), value
    elif isinstance(value, float):
        parts += bytes([_DOUBLE]), _FLOATS[_DOUBLE].pack(value)
    elif isinstance(value, (dict, Mapping)):  # dict is named because it is much quicker to test
        parts.append(_head(_MAP, len(value)))
        for key, item in value.items():
            parts.append(_text(key))
            _encode(item, parts, store)
    elif isinstance(value, (np.integer, np.bool_)):
        _encode(value.item(), parts, store)
    else:  # any other kind of number, such as NumPy's float32
        _encode(float(value), parts, store)


# Messages repeat the same few keys and sizes, so both of these are cached.
@lru_cache(maxsize=256)
def _text(text: str) -> bytes:
    data = text.encode("utf-8", "surrogateescape")
    return _head(_TEXT, len(data)) + data


@lru_cache(maxsize=1024)
def _head(major: int, number: int) -> bytes:
    """The head of an item. `number` is an integer's value, or the length of any other item."""
    if number <= _LARGEST_SMALL:
        return bytes([major << 5 | number])
    for low_bits, layout in _NUMBERS.items():
        if number.bit_length() <= 8 * layout.size:
            return bytes([major << 5 | low_bits]) + layout.pack(number)
    raise OverflowError(f"the protocol has no integer of {number.bit_length()} bits")


def decoded(data: memoryview, most_items: int, store: ByteStore | None = None) -> Any:
    """The value that `data` encodes. Its strings of bytes are memoryviews.

    The number of items is limited to `most_items`, because a decoded item takes far more memory
    than its encoding does.
    """
    decoder = _Decoder(data, most_items, store)
    try:
        value = decoder.next_value(depth=0)
    except (IndexError, struct.error):
        raise ProtocolError("a message ends in the middle of an item") from None
    if decoder.position < len(data):
        raise ProtocolError("a message has bytes after its last item")
    return value


class _Decoder:
    """Reads items in order. Reading past the end of the data raises IndexError or struct.error."""

    def __init__(self, data: memoryview, most_items: int, store: ByteStore | None) -> None:
        self._data = data
        self._items_left = most_items
        self._store = store
        self.position = 0

    def next_value(self, depth: int) -> Any:
        self._items_left -= 1
        if self._items_left < 0 or depth > _DEEPEST:
            raise ProtocolError("a message has too many items, or nests them too deeply")
        first = self._data[self.position]
        self.position += 1
        major, number = first >> 5, first & 31
        if major > _MAP:
            return self._special(first)
        if number > _LARGEST_SMALL:
            if number not in _NUMBERS:
                raise _left_out(first)
            (number,) = self._unpacked(_NUMBERS[number])
        if major == _TEXT:
            return str(self._next_bytes(number), "utf-8", "surrogateescape")
        if major == _POSITIVE:
            return number
        if major == _ARRAY:
            return [self.next_value(depth + 1) for _ in range(number)]
        if major == _MAP:
            return self._map(number, depth + 1)
        if major == _BYTES:
            return self._next_bytes(number)
        return -1 - number

    def _special(self, first: int) -> Any:
        """The constant, float or stored string of bytes whose first byte has just been read."""
        if first in _CONSTANTS:
            return _CONSTANTS[first]
        if first in _FLOATS:
            return self._unpacked(_FLOATS[first])[0]
        if first == _STORED and self._store:
            return self._store.get(*self._unpacked(_PLACE))
        raise _left_out(first)

    def _map(self, pairs: int, depth: int) -> dict[str, Any]:
        items = {}
        for _ in range(pairs):
            key = self.next_value(depth)
            if not isinstance(key, str):
                raise ProtocolError("a map has a key that is not text")
            items[key] = self.next_value(depth)
        return items

    def _unpacked(self, layout: struct.Struct) -> tuple[Any, ...]:
        values = layout.unpack_from(self._data, self.position)
        self.position += layout.size
        return values

    def _next_bytes(self, size: int) -> memoryview:
        start = self.position
        self.position += size
        if self.position > len(self._data):
            raise IndexError
        return self._data[start : self.position]


def _left_out(first: int) -> ProtocolError:
    """The error for an item of a kind that CBOR has and this protocol does not use."""
    return ProtocolError(f"an item starts with {first:#04x}, which the protocol leaves out")
