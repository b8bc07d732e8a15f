"""The types of the values that users write in settings and waivers, with their checks."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from opcert.reference.acceptance.profiles import Profile
from opcert.reports.records import Severity
from opcert.specs.allowances import Allowance, checked_allowances
from opcert.specs.dtypes import checked_name
from opcert.specs.errors import unknown
from opcert.strategies.effort import Level

T = TypeVar("T")


def one_of(choices: Iterable[str]) -> BeforeValidator:
    """A validator that takes one of these words, in upper or lower case.

    For any other word, its error suggests the nearest.
    """
    words = [str(choice) for choice in choices]

    def check(value: Any, info: ValidationInfo) -> Any:
        word = str(value).strip().lower()
        if word not in words:
            raise ValueError(unknown(info.field_name or "value", str(value), words))
        return word

    return BeforeValidator(check)


def _allowances(value: Any) -> tuple[Allowance, ...]:
    return checked_allowances(value if isinstance(value, list | tuple) else str(value))


def _shard(value: Any) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", str(value))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError(f"should be I/N with I from 1 to N, such as 2/4, not {value!r}")
    return int(match[1]), int(match[2])


def _key_values(value: Any) -> Any:
    """The values of --option as a dict of text, from a TOML table or from "KEY=VALUE" items."""
    if isinstance(value, dict):  # TOML has typed values, and a backend gets text either way
        return {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in value.items()}
    pairs = [str(item).partition("=") for item in (value if isinstance(value, list) else [value])]
    if bad := [key for key, equals, _ in pairs if not key or not equals]:
        raise ValueError(f"should be KEY=VALUE, not {bad[0]!r}")
    return {key: text for key, _, text in pairs}


def _power(value: Any) -> Any:
    """Takes "2^20" or "2**20" for that number."""
    match = re.fullmatch(r"2(?:\^|\*\*)(\d\d?)", str(value))
    return 1 << int(match[1]) if match else value


#: One value, or a list of them.
Many = Annotated[
    tuple[T, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]
#: A text, or a list of texts, which are then joined with "; ".
JoinedText = Annotated[str, BeforeValidator(lambda v: "; ".join(v) if isinstance(v, list) else v)]
DTypeName = Annotated[str, AfterValidator(checked_name)]
ProfileName = Annotated[Profile, one_of(Profile)]
Allowances = Annotated[tuple[Allowance, ...], BeforeValidator(_allowances)]
LevelName = Annotated[Level, one_of(Level)]
#: "special values" and "special-values" are taken for "special_values".
SeverityName = Annotated[
    Severity, one_of(Severity), BeforeValidator(lambda v: re.sub(r"(?<=\w)[- ](?=\w)", "_", str(v)))
]
UserPath = Annotated[
    Path, BeforeValidator(lambda v: Path(v).expanduser() if isinstance(v, str) else v)
]
Seconds = Annotated[float, Field(gt=0)]
Positive = Annotated[int, Field(ge=1)]
ElementCount = Annotated[int, Field(ge=1, le=1 << 40), BeforeValidator(_power)]
Shard = Annotated[tuple[int, int], BeforeValidator(_shard)]
KeyValues = Annotated[dict[str, str], BeforeValidator(_key_values)]
