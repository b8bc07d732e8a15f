"""Reading the settings from the command line and from `[tool.opcert]`, and checking them."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError, create_model

from opcert.backends.session.base import EXEC
from opcert.conformance.settings import values
from opcert.conformance.settings.options import OPTIONS, Settings, flag_of
from opcert.conformance.settings.overrides import Override
from opcert.specs.documents import Table, explain, read_bytes, read_toml, validated
from opcert.specs.errors import InputError
from opcert.specs.masking import MASK, masked

#: The settings that are lists of paths.
_PATHS = ("specs", "operators", "waivers", "examples")
#: A line of TOML that sets `out`, or that begins a table.
_OUT_OR_TABLE = re.compile(r"\s*(out\s*=|\[[\w.-]+\])")


class _SettingsFile(NamedTuple):
    path: Path
    #: The table of settings in it, not yet checked, and that table's name.
    table: Any
    table_name: str


def load_settings(
    given: Mapping[str, Any], folder: Path, prefix: str = "", searching: bool = True
) -> Settings:
    """The settings for a command that was started in `folder`. Flags win over the settings file.

    `given` has the value of each flag as it was typed. Error messages spell flags with `prefix`,
    which is "opcert-" under pytest. With `searching`, the nearest pyproject.toml is the settings
    file unless --config names another. Without it, only --config is read.
    """
    typed = {name: value for name, value in given.items() if _was_typed(value)}
    try:
        flags = _set_in(_table().validate_python(typed))
    except ValidationError as errors:
        flag = flag_of(str(errors.errors()[0]["loc"][0]), prefix)
        raise InputError(f"{flag}: {explain(errors).partition(': ')[2]}") from None
    stored = _from_file(flags.get("config"), folder) if searching or "config" in flags else {}
    merged = stored | flags
    # --option is merged key by key. Any other flag replaces the file's value.
    merged["option"] = stored.get("option", {}) | flags.get("option", {})
    settings = replace(checked_settings(), **merged)
    _refuse_masks(settings, prefix)
    return settings


def _was_typed(value: Any) -> bool:
    """Whether the user gave a flag. One not given is None, False or [], but 0 is a real value."""
    return value is not None and value is not False and value != []


def output_folder(given: Mapping[str, Any], folder: Path, searching: bool = True) -> Path:
    """The output folder that a command asks for, found without checking its other settings.

    It never fails for a bad settings file, since the old report must be removed even then.
    """
    if not given.get("out") and (searching or given.get("config")):
        with suppress(InputError, tomllib.TOMLDecodeError):
            config = Path(given["config"]).expanduser() if given.get("config") else None
            file = _settings_file(config, folder, _read_at_least_out)
            if file and isinstance(file.table, dict) and isinstance(file.table.get("out"), str):
                return file.path.parent / Path(file.table["out"]).expanduser()
    return Path(given.get("out") or OPTIONS["out"].default).expanduser()


def _read_at_least_out(path: Path) -> Any:
    """Reads a TOML file. If it is invalid, reads only its table headers and its `out =` lines."""
    with suppress(InputError):
        return read_toml(path)
    lines = read_bytes(path).decode("utf-8-sig", "replace").splitlines()
    return tomllib.loads("\n".join(filter(_OUT_OR_TABLE.match, lines)))


def checked_settings(**given: Any) -> Settings:
    """Settings with these values, checked, and defaults for the rest. No file is read."""
    settings = Settings(**dict(_table().validate_python(given)))
    _refuse_masks(settings)
    return settings


def _refuse_masks(settings: Settings, prefix: str = "") -> None:
    """Raises if a setting still has the mask that reports show in place of a secret.

    That happens when a user pastes a command from a report.
    """
    for word in settings.arguments("backend", "against", "device", "option"):
        if MASK in word:
            flag, _, value = word.removeprefix("--").partition("=")
            given = f"{flag_of(flag, prefix)} {masked(value)}"
            raise InputError(f"{given}: a secret was masked; put its real value in place of {MASK}")


@cache
def _table() -> TypeAdapter[Table]:
    """`Settings` as a pydantic model, which checks and converts each value."""
    # options.py imports these types only for type checking, so they are supplied here.
    names = {**vars(values), "Override": Override}
    fields: dict[str, Any] = {
        name: (type, Field(OPTIONS[name].default if name in OPTIONS else (), validate_default=True))
        for name, type in get_type_hints(Settings, localns=names, include_extras=True).items()
    }
    return TypeAdapter(create_model("Settings", __base__=Table, **fields))


def _set_in(table: Table) -> dict[str, Any]:
    """The values that were given, without the defaults."""
    return {name: getattr(table, name) for name in table.model_fields_set}


def _settings_file(
    config: Path | None, folder: Path, read: Callable[[Path], Any] = read_toml
) -> _SettingsFile | None:
    """The file that `config` names, or else the nearest pyproject.toml.

    The settings are its [tool.opcert] table. Without that table, a pyproject.toml gives None, and
    any other file is taken whole.
    """
    path = config or _nearest_pyproject(folder)
    if path is None:
        return None
    document = read(path)
    tools = document.get("tool")
    if isinstance(tools, dict) and "opcert" in tools:
        return _SettingsFile(path, tools["opcert"], "tool.opcert")
    return None if path.name == "pyproject.toml" else _SettingsFile(path, document, "")


def _nearest_pyproject(folder: Path) -> Path | None:
    for parent in (folder, *folder.parents):
        if (parent / "pyproject.toml").is_file():
            return Path(os.path.relpath(parent / "pyproject.toml", folder))
    return None


def _from_file(config: Path | None, folder: Path) -> dict[str, Any]:
    """The checked values that the settings file sets, by name. Empty if there is no such file."""
    file = _settings_file(config, folder)
    if file is None:
        return {}
    stored = _set_in(validated(_table(), file.table, file.path, file.table_name))
    if "config" in stored:
        raise InputError(f"{file.path}: `config` can be given only on the command line")
    rebased = {name: _rebased(name, value, file.path.parent) for name, value in stored.items()}
    return rebased | {"config": file.path}


def _rebased(name: str, value: Any, folder: Path) -> Any:
    """A setting's value with `folder` put before each path in it.

    A path in a settings file is relative to that file's folder, and not to the current one.
    """

    def target(text: str) -> str:
        return str(folder / Path(text).expanduser()) if _names_a_file(text) else text

    if name in _PATHS:
        return tuple(folder / path for path in value)
    if name == "backend":
        return tuple(map(target, value))
    if name in ("against", "reference"):
        return target(value)
    return folder / value if name in ("out", "baseline") else value


def _names_a_file(target: str) -> bool:
    """Whether a backend or a reference is a path: "npu.py:Npu" and "lib.so" are, "torch" is not."""
    if target.startswith(EXEC):  # a command's words are not known to be paths
        return False
    before_colon = target.rpartition(":")[0]
    return "/" in target or before_colon.endswith(".py") or target.endswith((".py", ".so"))
