"""Reading the JSON and TOML files that users write, with errors that name the place."""

import json
import tomllib
from collections import Counter
from collections.abc import Callable, Container
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator

from opcert.specs.errors import InputError, unknown

MIB = 1 << 20
MAX_BYTES = 64 * MIB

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
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1) if path.stat().st_size <= limit else None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if data is None or len(data) > limit:
        raise InputError(f"{path}: the file is larger than the limit of {limit // MIB} MiB")
    return data


def parse_json(data: bytes, source: object, only_once: Container[str] | None = None) -> Any:
    """No key may have two values. With `only_once`, the last value of any other key counts."""
    hook = partial(_unique, only_once)
    return _parse(lambda: json.loads(data, object_pairs_hook=hook), source, "JSON")


def read_toml(path: Path) -> Any:
    data = read_bytes(path, MIB)
    return _parse(lambda: tomllib.loads(data.decode("utf-8-sig")), path, "TOML")


def check_version(data: Any, newest: int, source: object, what: str) -> None:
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
    """`data` as a model, or one error for the first thing that is wrong with it."""
    try:
        return model.validate_python(data)
    except ValidationError as errors:
        raise InputError(f"{source}: {explain(errors, root)}") from None


def explain(errors: ValidationError, root: str = "") -> str:
    error = errors.errors()[0]
    place = root + "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in error["loc"])
    found = repr(error["input"])
    found = found if len(found) <= 60 else found[:57] + "..."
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


def _unique(only_once: Container[str] | None, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        for key in (k for k, count in Counter(k for k, _ in pairs).items() if count > 1):
            if only_once is not None and key not in only_once:
                continue
            if other := [value for k, value in pairs if k == key and value != table[key]]:
                raise ValueError(
                    f"key {key!r} is given twice, as {other[0]!r:.40} and as {table[key]!r:.40}"
                )
    return table


def _parse(parse: Callable[[], Any], source: object, language: str) -> Any:
    try:
        return parse()
    except RecursionError:
        raise InputError(f"{source}: the {language} is nested too deeply") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{source}: byte {error.start} is not UTF-8; save it as UTF-8") from None
    except ValueError as error:
        raise InputError(f"{source}: not valid {language}: {error}") from None
