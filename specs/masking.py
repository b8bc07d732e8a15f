"""Masking what looks like a secret in a backend's options, its command and its device.

A value is a secret if its name suggests so, as API_TOKEN does, or if it is the user and password of
a URL. The rules for names follow those of the Schemathesis library.

To *mask* is to replace a secret where the user gave it: "API_TOKEN=abc123" becomes
"API_TOKEN=[Filtered]". An *echo* is the same value in other text, such as a log, where no name
marks it. `Secrets` remembers each value that it masks, so that it can also *hide* the echoes.
"""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from urllib.parse import quote, unquote

MASK = "[Filtered]"

#: A name is that of a secret if it contains one of these anywhere.
_MARKERS = (
    "auth",
    "credential",
    "key",
    "passphrase",
    "passwd",
    "password",
    "secret",
    "session",
    "sshpass",
    "token",
)
#: These count only as whole words, so DB_PASS names a secret and BYPASS does not.
_WORDS = re.compile(
    r"(?<![a-z])(connect.sid|cookie|csrf|ip.address|pass|phpsessid|pwd?|remote.addr|xsrf"
    r"|x.forwarded.for|x.real.ip)(?![a-z])"
)
#: Values that are never secrets, whatever their name, as in ssh's StrictHostKeyChecking=no.
_SWITCHES = ("", "0", "1", "false", "true", "no", "yes", "off", "on")
#: A secret shorter than this is hidden only where it is a whole word, and never if it is a number.
_SHORTEST_ECHO = 4

#: One word of a shell command. Spaces inside quotes, or after a backslash, do not end it.
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+""")
#: NAME=VALUE, --NAME=VALUE, or a header such as "Authorization: Bearer VALUE".
_ASSIGNMENT = re.compile(r"([\w.-]+)(=|: +)(.*)", re.DOTALL)
#: The name of a value inside a word: in the query of a URL, in "a=1;b=2", or in JSON.
_INNER_NAME = re.compile(r"""(?<![\w.-])([\w.-]+)(?:=["']?|["']: *["']?)""")
#: The value after such a name: up to its closing quote, or else up to the next separator.
_INNER_VALUE = re.compile(r"""(?<=")[^"]*|(?<=')[^']*|[^\s&;,}"']*""")
#: The user:password between :// and @ in a URL.
_URL_USER = re.compile(r"(?<=://)[^/\s]+(?=@)")


def is_secret_name(name: str) -> bool:
    name = name.lower()
    return any(marker in name for marker in _MARKERS) or bool(_WORDS.search(name))


class Secrets:
    """Masks secrets, and remembers their values so that `hide` can remove them from other text."""

    def __init__(self, options: Mapping[str, str], words: Iterable[str | None] = ()) -> None:
        """Learn the secrets in a backend's options, and in `words`: its targets and devices."""
        self._values: set[str] = set()
        self.mask_options(options)
        for word in filter(None, words):
            self.mask(word)

    def __bool__(self) -> bool:
        return bool(self._values)

    def mask_options(self, options: Mapping[str, str]) -> dict[str, str]:
        return {name: self._mask_value(name, value) for name, value in options.items()}

    def mask(self, word: str) -> str:
        """One word of a command, with its secrets masked.

        The word may itself be a whole command, as the last argument of ssh is.
        """
        if match := _ASSIGNMENT.fullmatch(word):
            name, separator, value = match.groups()
            return name + separator + self._mask_value(name, value)
        if len(_SHELL_WORD.findall(word)) > 1:
            word = self._mask_command(word)
        return self._mask_inner_values(_URL_USER.sub(self._mask_url_user, word))

    def hide(self, text: str) -> str:
        """Any text, such as a log, without the secrets that have been masked so far."""
        if not self._values:
            return text
        longest_first = sorted(self._values, key=len, reverse=True)
        patterns = filter(None, map(_echo_pattern, longest_first))
        return re.sub("|".join([re.escape(MASK), *patterns]), MASK, text)

    def _mask_value(self, name: str, value: str) -> str:
        """A named value: masked whole if the name is a secret's, and else searched for secrets."""
        return self._mask_secret(value) if is_secret_name(name) else self.mask(value)

    def _mask_secret(self, value: str) -> str:
        """Remember a secret, in each form in which it may be echoed, and give its mask."""
        if value == MASK or value.lower() in _SWITCHES:
            return value
        # An echo may have only the token of "Bearer TOKEN", or the first word of "TOKEN command".
        token = re.sub(r"(?i)^(basic|bearer) +", "", value).partition(" ")[0]
        for text in (value, token):
            in_python, in_json = repr(text)[1:-1], json.dumps(text)[1:-1]  # without their quotes
            in_url = quote(text, "", errors="replace")
            self._values.update([text, unquote(text), in_python, in_json, in_url])
        return MASK

    def _mask_url_user(self, match: re.Match[str]) -> str:
        user, _, password = match[0].partition(":")
        self._mask_secret(password or user)
        return MASK

    def _mask_inner_values(self, word: str) -> str:
        """Mask the values of secret names inside a word, as in "?token=abc&page=2"."""
        # Go from the end, so that a replacement does not move the matches that are still to come.
        for name in reversed(list(_INNER_NAME.finditer(word))):
            if is_secret_name(name[1]) and (value := _INNER_VALUE.match(word, name.end())):
                word = word[: value.start()] + self._mask_secret(value[0]) + word[value.end() :]
        return word

    def _mask_command(self, command: str) -> str:
        """Mask each word of a command. Words with no secret stay as they were typed."""
        earlier: list[str] = []  # the words so far, since a flag may mark the next one as a secret

        def replaced(match: re.Match[str]) -> str:
            word = _unquoted(match[0])
            if _is_sshpass(earlier) and word.startswith("-p"):
                result = "-p" + self._mask_secret(word[2:])
            elif _takes_secret(earlier) and not word.startswith("--"):
                result = self._mask_secret(word)
            elif earlier[-1:] in (["-u"], ["--user"]) and re.fullmatch(r"[^:/]+:\D.*", word):
                user, _, password = word.partition(":")  # as for curl, and not docker's UID:GID
                result = f"{user}:{self._mask_secret(password)}"
            else:
                result = self.mask(word)
            earlier.append(word)
            if result == word:
                return match[0]
            return result if word == match[0] else shlex.quote(result)

        return _SHELL_WORD.sub(replaced, command)


def masked(word: str) -> str:
    """A backend's target or device, with its secrets masked."""
    return Secrets({}).mask(word)


def _unquoted(word: str) -> str:
    try:
        return "".join(shlex.split(word))
    except ValueError:  # a quote is not closed
        return re.sub(r"""['"\\]""", "", word)


def _is_sshpass(words: list[str]) -> bool:
    """Whether these words end in sshpass and its flags. To ssh itself, -p gives a port."""
    programs = [word for word in words if not word.startswith("-")]
    return bool(programs) and programs[-1].endswith("sshpass")


def _takes_secret(words: list[str]) -> bool:
    """Whether the last of these words is a flag whose value is a secret."""
    flag = words[-1] if words else ""
    if flag == "-p":
        return _is_sshpass(words)
    return bool(re.fullmatch(r"-(?!-no-)[\w.-]+", flag)) and is_secret_name(flag)


def _echo_pattern(value: str) -> str | None:
    """The pattern that finds a secret in other text, or None if it would match too much."""
    if len(value) >= _SHORTEST_ECHO:
        return re.escape(value)
    if not value or value.isdigit():
        return None
    return rf"(?<!\w){re.escape(value)}(?!\w)"
