"""The text of --inputs as items and words, each of which an error can point at."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from opcert.specs.errors import InputError, printable

NAME, COUNT = r"[^\W\d]\w*", r"\d+(?:\^\d+)?"
ASSIGNMENT = re.compile(rf"({NAME})\s*==?\s*(.*)", re.DOTALL)
KEEP = re.compile(r"keep\s+(.*)", re.IGNORECASE)
_ITEM = re.compile(r"""(?:[^,;\n()\[\]'"]|\([^()]*\)|\[[^\[\]]*\]|'[^']*'|"[^"]*"|[()\[\]'"])+""")
_WORD = re.compile(r"\([^()]*\)|[^\s()]+|[()]")
_QUOTED = re.compile(r"""('[^']*'|"[^"]*")""")
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
#: What Unicode's own normal form leaves as it is.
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
_LARGEST = 1 << 32


class Text(NamedTuple):
    """A stretch of what the user wrote."""

    whole: str
    start: int
    end: int

    def __str__(self) -> str:
        return self.whole[self.start : self.end]

    def parts(self, pattern: re.Pattern[str]) -> Iterator["Text"]:
        for match in pattern.finditer(self.whole, self.start, self.end):
            if text := match[0].strip():
                start = match.start() + match[0].index(text)
                yield Text(self.whole, start, start + len(text))

    def words(self) -> list["Text"]:
        """All that is in parentheses is one word."""
        return list(self.parts(_WORD))

    def refuse(self, cause: str) -> NoReturn:
        before = printable(self.whole[: self.start])
        marks = " " * len(before) + "^" * max(len(printable(str(self))), 1)
        raise InputError(f"--inputs: {cause}\n  {printable(self.whole)}\n  {marks}")


def items_of(text: str) -> list[Text]:
    """The tensors, scalars and limits."""
    pieces = _QUOTED.split(text.translate(_QUOTES))
    pieces[::2] = map(_in_plain_characters, pieces[::2])  # the others are a scalar's strings
    plain = "".join(pieces)
    return list(Text(plain, 0, len(plain)).parts(_ITEM))


def _in_plain_characters(text: str) -> str:
    """Text that was pasted from a page, or typed with full-width characters, means the same."""
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹]+", r"^\g<0>", text)  # or 2¹⁰ would become 210
    return unicodedata.normalize("NFKC", text).translate(_SIGNS)


def is_tensor(item: Text) -> bool:
    return not (re.search(r"[=<>%]", str(item)) or KEEP.fullmatch(str(item)))


def count_of(place: Text, text: str) -> int:
    """The value of a text that matches COUNT."""
    base, _, exponent = text.partition("^")
    if len(base) > 10 or len(exponent) > 2 or int(base) ** int(exponent or 1) > _LARGEST:
        place.refuse("a size can be at most 2^32")
    return int(int(base) ** int(exponent or 1))
