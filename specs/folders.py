"""Finding files in a user's folders."""

import errno
import os
from collections.abc import Iterator
from pathlib import Path

from opcert.specs.errors import InputError


def files_below(folder: Path, pattern: str) -> list[Path]:
    """The files of this pattern at any depth, through symbolic links too.

    A folder that cannot be read is listed as well, so that whoever reads the list meets the error.
    """
    return sorted(_walk(folder, pattern, (), set()))


def _walk(folder: Path, pattern: str, above: tuple[str, ...], seen: set[str]) -> Iterator[Path]:
    """`above` has the real paths of the folders that led here, and `seen` those of all so far."""
    real = os.path.realpath(folder)
    if any(Path(parent).is_relative_to(real) for parent in above):
        raise InputError(f"{folder}: this symbolic link makes a loop, back to {real}")
    if real in seen:
        return
    seen.add(real)
    try:
        with os.scandir(folder) as listing:
            items = sorted(listing, key=lambda item: item.name)
    except OSError:
        yield folder
        return
    for item in items:
        path = folder / item.name
        if _is_folder(item):
            yield from _walk(path, pattern, (*above, real), seen)
        # Names that start with a dot are left by editors and by macOS, such as ._exp_binary.json.
        elif not item.name.startswith("."):
            is_link_to_lost_folder = item.is_symlink() and not path.suffix and not path.exists()
            if path.match(pattern) or is_link_to_lost_folder:
                yield path


def _is_folder(item: os.DirEntry[str]) -> bool:
    try:
        return item.is_dir()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise InputError(f"{item.path}: this symbolic link makes a loop") from None
        return True  # it cannot be read, which the walk then says
