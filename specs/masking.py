"""Masking what looks like a secret in a backend's options, its command and its device.

A value is a secret if its name says so, by the rules of Schemathesis, or if it is the user and
password of a URL.
"""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from urllib.parse import quote, unquote

MASK = "[Filtered]"

#: A name is that of a secret if it holds one of these anywhere.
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
#: These give nothing away, as in ssh's StrictHostKeyChecking=no.
_SWITCHES = ("", "0", "1", "false", "true", "no", "yes", "off", "on")
#: A shorter secret is looked for only as a whole word, and a shorter number not at all.
_SHORTEST_ECHO = 4

_SHELL_WORD = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+""")
#: NAME=VALUE, --NAME=VALUE, or a header such as "Authorization: Bearer VALUE".
_ASSIGNMENT = re.compile(r"([\w.-]+)(=|: +)(.*)", re.DOTALL)
#: The name of a value inside a word: in the query of a URL, in "a=1;b=2", or in JSON.
_INNER_NAME = re.compile(r"""(?<![\w.-])([\w.-]+)(?:=["']?|["']: *["']?)""")
_INNER_VALUE = re.compile(r"""(?<=")[^"]*|(?<=')[^']*|[^\s&;,}"']*""")
_URL_USER = re.compile(r"(?<=://)[^/\s]+(?=@)")


def is_secret_name(name: str) -> bool:
    name = name.lower()
    return any(marker in name for marker in _MARKERS) or bool(_WORDS.search(name))


class Secrets:
    """Masks secrets where they are given. It remembers them, to hide them where they are echoed."""

    def __init__(self, options: Mapping[str, str], words: Iterable[str | None] = ()) -> None:
        """`words` are the backends' targets and devices."""
        self._values: set[str] = set()
        self.mask_options(options)
        for word in filter(None, words):
            self.mask(word)

    def __bool__(self) -> bool:
        return bool(self._values)

    def mask_options(self, options: Mapping[str, str]) -> dict[str, str]:
        return {name: self._mask_value(name, value) for name, value in options.items()}

    def mask(self, word: str) -> str:
        """Mask one word of a command. It may be a command itself, as the last word of ssh is."""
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
        for name in reversed(list(_INNER_NAME.finditer(word))):
            if is_secret_name(name[1]) and (value := _INNER_VALUE.match(word, name.end())):
                word = word[: value.start()] + self._mask_secret(value[0]) + word[value.end() :]
        return word

    def _mask_command(self, command: str) -> str:
        """Mask each word of a command. Words that hold no secret stay as they were typed."""
        earlier: list[str] = []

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
