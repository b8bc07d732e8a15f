"""The map of a failure's wrong elements, as an image small enough to embed thousands of.

A report holds the map as rows of digits. Each digit stands for a block of the output: 0 if no
element there is wrong, and up to 9 as more are.
"""

import base64
import struct
import zlib
from collections.abc import Sequence

_RED = bytes([217, 48, 54])
#: The opacity for each digit, from 0 to 255. Even one wrong element must be visible, so 1 starts at
#: 111, and equal steps take 9 to 255.
_OPACITY = bytes([0, *range(111, 256, 18)])
#: From the character of a digit to its value. Any other byte gets some value from 0 to 9 too.
_DIGITS = bytes(max(code - ord("0"), 0) % 10 for code in range(256))


def map_image(rows: Sequence[str]) -> str:
    """A data URL of a PNG with one pixel for each digit: red, and the denser the more opaque."""
    width = max(map(len, rows), default=0)
    # Each row of a PNG starts with the number of its filter, and 0 is none.
    pixels = b"".join(
        b"\0" + row.ljust(width, "0").encode("ascii", "replace").translate(_DIGITS) for row in rows
    )
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, len(rows), 8, 3, 0, 0, 0),  # 8-bit, with a palette
        b"PLTE": _RED * len(_OPACITY),
        b"tRNS": _OPACITY,
        b"IDAT": zlib.compress(pixels),
        b"IEND": b"",
    }
    # A PNG is a signature and then chunks, each with its length, tag, body and checksum.
    png = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + tag + body + struct.pack(">I", zlib.crc32(tag + body))
        for tag, body in chunks.items()
    )
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
