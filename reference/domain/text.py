"""Spans of a text that a user wrote, at which an error message can point."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NoReturn

from opcert.specs.errors import InputError, printable

#: Patterns for a name, and for a whole number such as 64 or 2^10.
NAME = r"[^\W\d]\w*"
COUNT = r"\d+(?:\^\d+)?"

_WORD = re.compile(r"\([^()]*\)|[^\s()]+|[()]")
_LARGEST_COUNT = 1 << 32


@dataclass(frozen=True)
class TextSpan:
    """The part `whole[start:end]` of a text. `str` gives that part."""

    #: Where the user gave the text, such as `--inputs`. An error message starts with this.
    origin: str
    whole: str
    start: int
    end: int

    @classmethod
    def of(cls, origin: str, text: str) -> "TextSpan":
        """The span that covers all of a text."""
        return cls(origin, text, 0, len(text))

    def __str__(self) -> str:
        return self.whole[self.start : self.end]

    def stripped(self) -> "TextSpan":
        text = str(self)
        start = self.end - len(text.lstrip())
        return replace(self, start=start, end=start + len(text.strip()))

    def removesuffix(self, suffix: str) -> "TextSpan":
        return replace(self, end=self.start + len(str(self).removesuffix(suffix)))

    def split(self, separator: str) -> list["TextSpan"]:
        """The spans between separators, without the spaces at their ends. Some may be empty."""
        spans, start = [], self.start
        for text in str(self).split(separator):
            spans.append(replace(self, start=start, end=start + len(text)).stripped())
            start += len(text) + len(separator)
        return spans

    def matches(self, pattern: re.Pattern[str]) -> Iterator["TextSpan"]:
        """Each match that is not blank, without the spaces at its ends."""
        for match in pattern.finditer(self.whole, self.start, self.end):
            if match[0].strip():
                yield replace(self, start=match.start(), end=match.end()).stripped()

    def words(self) -> list["TextSpan"]:
        """The spans between spaces. All that is in a pair of parentheses is one word."""
        return list(self.matches(_WORD))

    def refuse(self, cause: str) -> NoReturn:
        """Raise an error that shows the whole text, with this span marked."""
        before = printable(self.whole[: self.start])
        marks = " " * len(before) + "^" * max(len(printable(str(self))), 1)
        raise InputError(f"{self.origin}: {cause}\n  {printable(self.whole)}\n  {marks}")


def count_of(place: TextSpan, text: str) -> int:
    """The value of a text that matches COUNT. An error points at `place`."""
    base, _, exponent = text.partition("^")
    # The lengths come first, so that no huge power is ever computed.
    if len(base) > 10 or len(exponent) > 2 or int(base) ** int(exponent or 1) > _LARGEST_COUNT:
        place.refuse("a size can be at most 2^32")
    return int(int(base) ** int(exponent or 1))
