"""Finding spec files and reading them."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from opcert.specs.entry import Entry, Spec
from opcert.specs.errors import InputError
from opcert.specs.folders import files_below

BUNDLED = Path(__file__).parent / "data"


def load_entries(*paths: str | os.PathLike[str]) -> list[Entry]:
    """The entries of these spec files and folders; with none, those of the bundled specs.

    Raises InputError, naming the file, the place and the cause, if a file is broken.
    """
    specs = load_specs(map(Path, paths))
    for spec in specs:
        if spec.error:
            raise InputError(spec.error)
    return [entry for spec in specs for entry in spec.entries]


def load_specs(paths: Iterable[Path]) -> list[Spec]:
    """Read these spec files and folders; with none, the bundled specs.

    A broken file that was found in a folder becomes a `Spec` with an `error`. Raises InputError if
    a broken file was named directly, or if all files are broken.
    """
    named = list(paths) or [BUNDLED]
    # By real path, so that a file which is reached in two ways is read once.
    files = {os.path.realpath(file): file for path in named for file in _find(path)}
    specs = [_read(file, Path(real), file in named) for real, file in files.items()]
    if all(spec.error for spec in specs):
        raise InputError(specs[0].error)
    return specs


def _read(file: Path, real: Path, is_named: bool) -> Spec:
    """Read one spec file. `real` is its path without symbolic links.

    If the file is broken, raise InputError if the user named it, and else return a `Spec` with the
    error.
    """
    # Imported here, so that opcert does not load pydantic into a backend's process.
    from opcert.specs.documents import read_bytes
    from opcert.specs.schema import parse_entries

    # Vendors keep specs at <op>/op_host/config/<chip>/<op>_binary.json.
    chip = real.parent.name if real.parent.parent.name == "config" else None
    label = f"opcert:{file.name}" if file.parent == BUNDLED else str(file)
    data = b""
    try:
        data = read_bytes(file)
        return Spec(label, hashlib.sha256(data).hexdigest(), parse_entries(data, file, chip), chip)
    except InputError as error:
        if is_named:
            raise
        return Spec(label, hashlib.sha256(data).hexdigest(), (), chip, str(error))


def _find(path: Path) -> list[Path]:
    """The spec files that a path stands for: the path itself, or all of them below a folder."""
    if not path.is_dir():
        return [path]
    if not (files := files_below(path, "*_binary.json")):
        raise InputError(f"{path}: this folder holds no *_binary.json file")
    return files
