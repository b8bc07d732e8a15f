"""The error for bad input, and the wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches

#: A message lists the known names only if there are at most this many.
_MOST_CHOICES = 24


class ExplainedError(Exception):
    """An error whose message says all that the user needs, so no traceback is shown."""


class InputError(ExplainedError, ValueError):
    """A file or option that the user must fix. The message names the place and the cause."""


def unknown(what: str, word: str, known: Iterable[str]) -> str:
    """Say that `word` is not a known `what`, and suggest what was meant."""
    names = {name.lower(): str(name) for name in known}
    message = f"unknown {what} {word!r}"
    if close := get_close_matches(word.lower(), names, n=1):
        return f"{message}; did you mean {names[close[0]]!r}?"
    if 0 < len(names) <= _MOST_CHOICES:
        return f"{message}; choose from {', '.join(sorted(names.values()))}"
    return message


def printable(text: str, *, keep: str = "") -> str:
    """The text with unprintable characters escaped, except those in `keep`.

    It is then safe for a terminal, for XML and for UTF-8.
    """
    if text.isprintable() or text.translate(str.maketrans("", "", keep)).isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)
