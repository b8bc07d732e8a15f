"""Writing files atomically, and quoting text for file names and shell commands."""

import os
import re
import shlex
import uuid
from collections.abc import Iterable
from pathlib import Path, PurePath

from opcert.specs.errors import InputError


def write_atomically(path: Path, content: bytes | str) -> None:
    """Write a file, so that a reader finds the old content or the new, even after a kill."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def slug(text: str, longest: int = 64) -> str:
    """The text made safe for a file name or a test id: "a b/c" becomes "a_b_c"."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).lstrip("-")[:longest] or "_"


def path_argument(path: PurePath) -> str:
    """The path as a command's argument. It gets "./" in front if it would look like an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def shell_command(words: Iterable[str]) -> str:
    """A line to paste into a shell. It holds no control character."""
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # Only the $'...' quoting of bash and zsh can spell a control character.
    return f"$'{''.join(map(_escaped, word))}'"


def _escaped(character: str) -> str:
    if character.isprintable() and character not in "\\'":
        return character
    return "".join(f"\\x{byte:02x}" for byte in _bytes(character))


def _bytes(character: str) -> bytes:
    try:
        return os.fsencode(character)
    except UnicodeEncodeError:  # a lone surrogate that stands for no byte of a file name
        return character.encode(errors="surrogatepass")
