"""Reading the JSON and TOML files that users write, with errors that name the place."""

import json
import tomllib
from collections.abc import Callable, Container
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator

from opcert.specs.errors import InputError, unknown

MIB = 1 << 20
MAX_BYTES = 64 * MIB
_LONGEST_SHOWN = 60  # characters of a wrong value

T = TypeVar("T")


class Table(BaseModel):
    """A TOML table. Keys may use - or _, and an unknown one is an error with a suggestion."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        table = {}
        for key, value in data.items():
            name = key.replace("-", "_")
            if name not in keys:
                raise ValueError(unknown("key", key, (k.replace("_", "-") for k in keys)))
            if name in table:
                raise ValueError(f"key {key!r} is given twice")
            table[name] = value
        return table


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """The file's contents. Raises InputError if it cannot be read, or has over `limit` bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1) if path.stat().st_size <= limit else None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if data is None or len(data) > limit:
        raise InputError(f"{path}: the file is larger than the limit of {limit // MIB} MiB")
    return data


def parse_json(data: bytes, source: object, only_once: Container[str] | None = None) -> Any:
    """Parse JSON, or raise an InputError that names `source`, such as the file's path.

    A key that an object gives twice, with different values, is an error. With `only_once`, only
    those keys are checked, and any other key takes its last value.
    """
    hook = partial(_table_of, only_once)
    return _parse(lambda: json.loads(data, object_pairs_hook=hook), source, "JSON")


def read_toml(path: Path) -> Any:
    data = read_bytes(path, MIB)
    return _parse(lambda: tomllib.loads(data.decode("utf-8-sig")), path, "TOML")


def check_version(data: Any, newest: int, source: object, what: str) -> None:
    """Raise InputError unless `data` has a format_version that this opcert reads."""
    version = data.get("format_version") if isinstance(data, dict) else None
    if version is None:
        raise InputError(f"{source}: this is not an opcert {what}: it has no format_version")
    if type(version) is not int or version < 1:
        raise InputError(
            f"{source}: format_version should be a whole number from 1 up, with no quotes or "
            f"decimal point, not {version!r:.40}"
        )
    if version > newest:
        raise InputError(
            f"{source}: this {what} has format version {version}, and this opcert reads up to "
            f"{newest}; upgrade opcert"
        )


def validated(model: TypeAdapter[T], data: Any, source: object, root: str = "") -> T:
    """`data`, validated as `model`. Raises an InputError for the first thing that is wrong."""
    try:
        return model.validate_python(data)
    except ValidationError as errors:
        raise InputError(f"{source}: {explain(errors, root)}") from None


def explain(errors: ValidationError, root: str = "") -> str:
    """The first error as "place: cause", such as "op_list[0].inputs: this required key is missing".

    The place starts with `root`.
    """
    error = errors.errors()[0]
    place = root
    for step in error["loc"]:
        place += f"[{step}]" if isinstance(step, int) else f".{step}"
    found = repr(error["input"])
    if len(found) > _LONGEST_SHOWN:
        found = found[: _LONGEST_SHOWN - len("...")] + "..."
    match error["type"]:
        case "value_error":
            cause = str(error["ctx"]["error"])
        case "missing":
            cause = "this required key is missing"
        case "model_type" | "dataclass_type":
            cause = f"should be a table of keys and values, not {found}"
        case _:
            cause = f"{error['msg'].removeprefix('Input ')}, not {found}"
    return f"{place.lstrip('.') or 'top level'}: {cause}"


def _table_of(only_once: Container[str] | None, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """One JSON object's pairs as a dict. Raises ValueError for a repeated key; see `parse_json`."""
    table = dict(pairs)
    if len(table) == len(pairs):
        return table
    for key, value in pairs:
        last = table[key]
        is_checked = only_once is None or key in only_once
        if is_checked and value is not last and value != last:
            raise ValueError(f"key {key!r} is given twice, as {value!r:.40} and as {last!r:.40}")
    return table


def _parse(parse: Callable[[], Any], source: object, language: str) -> Any:
    """Call `parse`, and turn its errors into InputErrors that name the source."""
    try:
        return parse()
    except RecursionError:
        raise InputError(f"{source}: the {language} is nested too deeply") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{source}: byte {error.start} is not UTF-8; save it as UTF-8") from None
    except ValueError as error:
        raise InputError(f"{source}: not valid {language}: {error}") from None
