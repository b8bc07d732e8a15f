"""Reading the settings from the command line and from `[tool.opcert]`, and checking them."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError, create_model

from opcert.backends.session.base import EXEC
from opcert.conformance.settings import values
from opcert.conformance.settings.options import OPTIONS, Settings, flag_of
from opcert.conformance.settings.overrides import Override
from opcert.specs.documents import Table, explain, read_bytes, read_toml, validated
from opcert.specs.errors import InputError
from opcert.specs.masking import MASK, masked

_PATHS = ("specs", "operators", "waivers", "examples")


def load_settings(
    given: Mapping[str, Any], folder: Path, prefix: str = "", searching: bool = True
) -> Settings:
    """The settings for a command that was started in `folder`. Flags win over the settings file.

    `given` has the value of each flag as it was typed. Errors spell flags with `prefix`.
    Without `searching`, only a file that is named is read.
    """
    typed = {name: v for name, v in given.items() if v is not None and v is not False and v != []}
    try:
        flags = _set_in(_table().validate_python(typed))
    except ValidationError as errors:
        flag = flag_of(str(errors.errors()[0]["loc"][0]), prefix)
        raise InputError(f"{flag}: {explain(errors).partition(': ')[2]}") from None
    stored = _from_file(flags.get("config"), folder) if searching or "config" in flags else {}
    options = stored.get("option", {}) | flags.get("option", {})
    settings = replace(checked_settings(), **stored | flags | {"option": options})
    return _without_masks(settings, prefix)


def output_folder(given: Mapping[str, Any], folder: Path, searching: bool = True) -> Path:
    """Where a command would write, as far as that can be told even if its settings are wrong."""
    if not given.get("out") and (searching or given.get("config")):
        with suppress(InputError, tomllib.TOMLDecodeError):
            config = Path(given["config"]).expanduser() if given.get("config") else None
            if found := _settings_table(config, folder, _read_at_least_out):
                path, table, _ = found
                if isinstance(table, dict) and isinstance(table.get("out"), str):
                    return path.parent / Path(table["out"]).expanduser()
    return Path(given.get("out") or OPTIONS["out"].default).expanduser()


def _read_at_least_out(path: Path) -> Any:
    """Of a file that is not valid TOML, only the names of its tables and the lines for `out`."""
    with suppress(InputError):
        return read_toml(path)
    lines = read_bytes(path).decode("utf-8-sig", "replace").splitlines()
    return tomllib.loads("\n".join(filter(re.compile(r"\s*(out\s*=|\[[\w.-]+\])").match, lines)))


def checked_settings(**given: Any) -> Settings:
    """These values and the defaults for the rest, without reading any file."""
    return _without_masks(Settings(**dict(_table().validate_python(given))))


def _without_masks(settings: Settings, prefix: str = "") -> Settings:
    """A command that was pasted from a report has a mask where each secret was."""
    for word in settings.arguments("backend", "against", "device", "option"):
        if MASK in word:
            flag, _, value = word.removeprefix("--").partition("=")
            given = f"{flag_of(flag, prefix)} {masked(value)}"
            raise InputError(f"{given}: a secret was masked; put its real value in place of {MASK}")
    return settings


@cache
def _table() -> TypeAdapter[Table]:
    """`Settings` as a pydantic model, which checks and converts each value."""
    names = {**vars(values), "Override": Override, "Declaration": object}
    fields: dict[str, Any] = {
        name: (type, Field(OPTIONS[name].default if name in OPTIONS else (), validate_default=True))
        for name, type in get_type_hints(Settings, localns=names, include_extras=True).items()
        if name != "pair"
    }
    return TypeAdapter(create_model("Settings", __base__=Table, **fields))


def _set_in(table: Table) -> dict[str, Any]:
    return {name: getattr(table, name) for name in table.model_fields_set}


def _settings_table(
    config: Path | None, folder: Path, read: Callable[[Path], Any] = read_toml
) -> tuple[Path, Any, str] | None:
    """The settings file, the table of settings in it, and that table's name."""
    nearest = (parent / "pyproject.toml" for parent in (folder, *folder.parents))
    found = config or next(filter(Path.is_file, nearest), None)
    if found is None:
        return None
    path = config or Path(os.path.relpath(found, folder))
    document = read(path)
    tools = document.get("tool")
    if isinstance(tools, dict) and "opcert" in tools:
        return path, tools["opcert"], "tool.opcert"
    return None if path.name == "pyproject.toml" else (path, document, "")


def _from_file(config: Path | None, folder: Path) -> dict[str, Any]:
    if not (found := _settings_table(config, folder)):
        return {}
    path, table, root = found
    stored = _set_in(validated(_table(), table, path, root))
    if "config" in stored:
        raise InputError(f"{path}: `config` can be given only on the command line")
    return {name: _rebased(name, v, path.parent) for name, v in stored.items()} | {"config": path}


def _rebased(name: str, value: Any, folder: Path) -> Any:
    """A path in a settings file is relative to that file's folder."""

    def target(text: str) -> str:
        is_file = text.rpartition(":")[0].endswith(".py") or text.endswith((".py", ".so"))
        is_file |= "/" in text
        is_file &= not text.startswith(EXEC)  # a command's words are not known to be paths
        return str(folder / Path(text).expanduser()) if is_file else text

    if name in _PATHS:
        return tuple(folder / path for path in value)
    if name == "backend":
        return tuple(map(target, value))
    if name in ("against", "reference"):
        return target(value)
    return folder / value if name in ("out", "baseline") else value
