"""`replay_example`: a stored example as a regression test."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from opcert.backends.session.base import EXEC
from opcert.conformance.engine.replay import replay_on
from opcert.conformance.planning.examples import load_example
from opcert.conformance.planning.sessions import Sessions
from opcert.conformance.settings.loading import checked_settings
from opcert.conformance.sources.choice import source_for
from opcert.reports.verdicts import Exit


def replay_in_test(
    stored: bytes | str | PathLike[str],
    backend: str,
    operators: Sequence[str | PathLike[str]],
    near: str | PathLike[str] | None,
    given: Mapping[str, Any],
) -> tuple[Exit, str]:
    """Gives the exit status and the text of `opcert replay`. `given` are the settings, by name.

    No settings file is read, so a test does the same in every project.
    """
    folders = [Path.cwd()]
    if near:
        beside, *above = Path(near).resolve().parents
        folders = [beside, Path.cwd(), *above]
    files = [_home(folders, Path(path)) / path for path in operators]
    chosen = {name: value for name, value in given.items() if value is not None}
    settings = checked_settings(**chosen, operators=files)
    reference_files = _files_of(settings.reference) if settings.reference else []
    source = source_for(settings, _home(folders, *reference_files))
    content = stored if isinstance(stored, bytes) else Path(stored)
    example, operator = load_example(content, settings, source)
    sessions = Sessions(settings, _home(folders, *_files_of(backend)), source)
    return replay_on(example, operator, backend, sessions, given)


def _home(folders: Sequence[Path], *paths: Path) -> Path:
    """The first of the folders that holds one of the paths, or else the current one."""
    holding = (folder for folder in folders if any((folder / path).exists() for path in paths))
    return next(holding, Path.cwd())


def _files_of(target: str) -> list[Path]:
    """What a backend's target may stand for: a file, a library, a module or a package."""
    if target.startswith(EXEC):
        return []
    source = target.rpartition(":")[0] or target
    module = source.replace(".", "/")
    return [Path(source), Path(f"{module}.py"), Path(module, "__init__.py")]
