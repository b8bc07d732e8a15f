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
    """Replays an example as `opcert replay` would, and gives the exit status and the text.

    `given` are the settings, by name. No settings file is read, so a test does the same in every
    project. `near` is a file, usually the test's own, from which relative paths are looked for.
    """
    # Where to look for the operators' files, the reference and the backend, in this order.
    folders = [Path.cwd()]
    if near:
        own_folder, *above = Path(near).resolve().parents
        folders = [own_folder, Path.cwd(), *above]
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
    """The first of the folders that contains one of the paths, or else the current folder."""
    holding = (folder for folder in folders if any((folder / path).exists() for path in paths))
    return next(holding, Path.cwd())


def _files_of(target: str) -> list[Path]:
    """The paths that the name of a backend or a reference may stand for. A command has none.

    "pkg.npu:Npu" gives pkg.npu, pkg/npu.py and pkg/npu/__init__.py.
    """
    if target.startswith(EXEC):
        return []
    source = target.rpartition(":")[0] or target
    module = source.replace(".", "/")
    return [Path(source), Path(f"{module}.py"), Path(module, "__init__.py")]
