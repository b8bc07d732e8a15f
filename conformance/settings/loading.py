"""The settings of a run, from the command line and from `[tool.opcert]`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from opcert.backends.process.session import Isolated
from opcert.backends.session.base import Driver, InProcess, Launch
from opcert.conformance.settings.options import OPTIONS, flag_of
from opcert.conformance.settings.overrides import Override
from opcert.conformance.settings.scope import DTypeName, Many, ProfileName, one_of
from opcert.reference.acceptance.profiles import Profile
from opcert.specs.documents import Table, explain, read_toml, validated
from opcert.specs.errors import InputError
from opcert.strategies.levels import Level

_PATHS = ("specs", "operators", "waivers", "examples")


def _shard(value: Any) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", str(value))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError(f"should be I/N with I from 1 to N, such as 2/4, not {value!r}")
    return int(match[1]), int(match[2])


def _options(value: Any) -> Any:
    if isinstance(value, dict):  # TOML has typed values, and a backend gets text either way
        return {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in value.items()}
    pairs = [str(item).partition("=") for item in (value if isinstance(value, list) else [value])]
    if bad := [key for key, equals, _ in pairs if not key or not equals]:
        raise ValueError(f"should be KEY=VALUE, not {bad[0]!r}")
    return {key: text for key, _, text in pairs}


def _power(value: Any) -> Any:
    match = re.fullmatch(r"2(?:\^|\*\*)(\d\d?)", str(value))
    return 1 << int(match[1]) if match else value


_Path = Annotated[
    Path, BeforeValidator(lambda v: Path(v).expanduser() if isinstance(v, str) else v)
]
_Seconds = Annotated[float, Field(gt=0)]


class Settings(Table):
    backend: Many[str] = ()
    specs: Many[_Path] = ()
    catalogue: bool = False
    operators: Many[_Path] = ()
    op: Many[str] = ()
    dtype: Many[DTypeName] = ()
    chip: Many[str] = ()
    level: Annotated[Level, one_of(Level)] = Level.STANDARD
    profile: ProfileName = Profile.STANDARD
    seed: int = 0
    max_elements: Annotated[int, Field(ge=1, le=1 << 40), BeforeValidator(_power)] | None = None
    waivers: Many[_Path] = ()
    no_waivers: bool = False
    require_all: bool = False
    against: str | None = None
    examples: Many[_Path] = ()
    out: _Path = Path("opcert-results")
    shard: Annotated[tuple[int, int], BeforeValidator(_shard)] | None = None
    device: Many[str] = ()
    workers_per_device: Annotated[int, Field(ge=1)] | None = None
    option: Annotated[dict[str, str], BeforeValidator(_options)] = Field(default_factory=dict)
    timeout: _Seconds = 60
    compile_timeout: _Seconds | None = None
    in_process: bool = False
    #: The file that the settings came from, if any did.
    config: _Path | None = None
    override: Many[Override] = ()

    def driver(self, target: str, device: str | None, folder: Path) -> Driver:
        options = dict(self.option)
        if target == "numpy":  # the one backend that needs the declarations
            options["operators"] = os.pathsep.join(str(folder / path) for path in self.operators)
        patience = self.compile_timeout or max(10 * self.timeout, 60)
        launch = Launch(target, device, options, self.timeout, patience, folder)
        return InProcess(launch) if self.in_process else Isolated(launch)

    def arguments(self, *names: str) -> list[str]:
        """The flags that give these settings, or all of them, where they are not the default."""
        words = []
        for name in names or OPTIONS:
            value = getattr(self, name)
            if value == Settings.model_fields[name].get_default(call_default_factory=True):
                continue
            if name == "shard":
                value = "/".join(map(str, value))
            elif name == "option":
                value = tuple(f"{key}={text}" for key, text in value.items())
            for item in value if isinstance(value, tuple) else [value]:
                words.append(flag_of(name) if item is True else f"{flag_of(name)}={item}")
        return words


def load_settings(given: Mapping[str, Any], folder: Path, prefix: str = "") -> Settings:
    """The options that were `given`, over those of the settings file that `folder` falls under."""
    typed = {name: v for name, v in given.items() if v is not None and v is not False and v != []}
    try:
        flags = Settings.model_validate(typed)
    except ValidationError as errors:
        flag = flag_of(str(errors.errors()[0]["loc"][0]), prefix)
        raise InputError(f"{flag}: {explain(errors).partition(': ')[2]}") from None
    stored = _from_file(flags.config, folder)
    merged = {name: getattr(flags, name) for name in typed}
    return stored.model_copy(update={**merged, "option": stored.option | flags.option})


def _from_file(config: Path | None, folder: Path) -> Settings:
    nearest = (parent / "pyproject.toml" for parent in (folder, *folder.parents))
    found = config or next(filter(Path.is_file, nearest), None)
    if found is None:
        return Settings()
    path = config or Path(os.path.relpath(found, folder))
    document = read_toml(path)
    tools = document.get("tool")
    if isinstance(tools, dict) and "opcert" in tools:
        settings = validated(TypeAdapter(Settings), tools["opcert"], path, "tool.opcert")
    elif path.name == "pyproject.toml":
        return Settings()
    else:
        settings = validated(TypeAdapter(Settings), document, path)
    if settings.config:
        raise InputError(f"{path}: `config` can be given only on the command line")
    return _rebased(settings, path)


def _rebased(settings: Settings, file: Path) -> Settings:
    """Paths in a file count from that file's folder."""
    base = file.parent

    def target(name: str) -> str:
        is_file = name.rpartition(":")[0].endswith(".py") or "/" in name or name.endswith(".so")
        return str(base / Path(name).expanduser()) if is_file else name

    moved: dict[str, Any] = {n: tuple(base / path for path in getattr(settings, n)) for n in _PATHS}
    moved["backend"] = tuple(map(target, settings.backend))
    moved["against"] = settings.against and target(settings.against)
    if "out" in settings.model_fields_set:
        moved["out"] = base / settings.out
    return settings.model_copy(update={**moved, "config": file})
