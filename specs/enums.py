"""A stand-in for `enum.StrEnum`, which Python has only from 3.11.

It is for the modules that are copied into the Python runner, which must also work on Python 3.9.
"""

from enum import Enum


class TextEnum(str, Enum):  # noqa: UP042
    def __str__(self) -> str:
        return str(self.value)
