"""The text of --inputs as a list of items. Each is a tensor, a scalar, a limit or a `keep`."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opcert.reference.domain.text import NAME, TextSpan

ASSIGNMENT = re.compile(rf"({NAME})\s*==?\s*(.*)", re.DOTALL)
_KEEP = re.compile(r"keep\s+(.*)", re.IGNORECASE)
#: An item ends at a comma, a semicolon or a new line, unless that is in brackets or quotes.
_ITEM = re.compile(r"""(?:[^,;\n()\[\]'"]|\([^()]*\)|\[[^\[\]]*\]|'[^']*'|"[^"]*"|[()\[\]'"])+""")
_QUOTED = re.compile(r"""('[^']*'|"[^"]*")""")
_CURLY_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
#: The signs that Unicode's normal form NFKC does not turn into ASCII.
_SIGNS = str.maketrans(
    {
        "\N{LESS-THAN OR EQUAL TO}": "<=",
        "\N{LESS-THAN OR SLANTED EQUAL TO}": "<=",
        "\N{GREATER-THAN OR EQUAL TO}": ">=",
        "\N{GREATER-THAN OR SLANTED EQUAL TO}": ">=",
        "\N{MINUS SIGN}": "-",
        "\N{EN DASH}": "-",
        "\N{INFINITY}": "inf",
        "\N{IDEOGRAPHIC COMMA}": ",",
        "\N{ZERO WIDTH SPACE}": "",
        "\N{ZERO WIDTH NO-BREAK SPACE}": "",
    }
)


class Assignment(NamedTuple):
    """An item such as `n=4`. It is a limit if its name is a dimension, and otherwise a scalar."""

    item: TextSpan
    name: str
    value: str


def items_of(text: str) -> list[TextSpan]:
    """Splits the text into items: "m k, k n; k<=64" gives `m k`, `k n` and `k<=64`."""
    pieces = _QUOTED.split(text.translate(_CURLY_QUOTES))
    pieces[::2] = map(_in_plain_characters, pieces[::2])  # the odd ones are quoted strings
    return list(TextSpan.of("--inputs", "".join(pieces)).matches(_ITEM))


def _in_plain_characters(text: str) -> str:
    """Replaces signs such as ≤ and full-width characters, as in pasted text, by ASCII."""
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹]+", r"^\g<0>", text)  # or 2¹⁰ would become 210
    return unicodedata.normalize("NFKC", text).translate(_SIGNS)


def is_tensor(item: TextSpan) -> bool:
    return not re.search(r"[=<>%]", str(item)) and kept_pattern(item) is None


def kept_pattern(item: TextSpan) -> str | None:
    """The `fc.*` in `keep fc.*`. None for any other kind of item."""
    match = _KEEP.fullmatch(str(item))
    return match[1] if match else None


def assignments_in(items: Sequence[TextSpan]) -> Iterator[Assignment]:
    for item in items:
        if match := ASSIGNMENT.fullmatch(str(item)):
            yield Assignment(item, match[1], match[2])
