"""Finding spec files and reading them."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from opcert.specs.entry import Entry, Spec
from opcert.specs.errors import InputError

BUNDLED = Path(__file__).parent / "data"


def load_entries(*paths: str | os.PathLike[str]) -> list[Entry]:
    """The entries of these spec files and folders; with none, those of the bundled specs.

    Raises InputError, naming the file, the place and the cause, if a file is broken.
    """
    return [entry for spec in load_specs(map(Path, paths)) for entry in spec.entries]


def load_specs(paths: Iterable[Path]) -> list[Spec]:
    # Imported here, so that a backend's process never loads pydantic on opcert's account.
    from opcert.specs.documents import read_bytes
    from opcert.specs.schema import parse_entries

    files = {file.resolve(): file for path in list(paths) or [BUNDLED] for file in _find(path)}
    specs = []
    for resolved, file in files.items():
        data = read_bytes(file)
        # Vendors keep specs at <op>/op_host/config/<chip>/<op>_binary.json.
        chip = resolved.parent.name if resolved.parent.parent.name == "config" else None
        label = f"opcert:{file.name}" if file.parent == BUNDLED else str(file)
        digest = hashlib.sha256(data).hexdigest()
        specs.append(Spec(label, digest, parse_entries(data, file, chip)))
    return specs


def _find(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Names that start with a dot are left by editors and by macOS, such as ._exp_binary.json.
    files = sorted(file for file in path.rglob("*_binary.json") if not file.name.startswith("."))
    if not files:
        raise InputError(f"{path}: this folder holds no *_binary.json file")
    return files
