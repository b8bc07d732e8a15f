"""Finding files in a user's folders."""

import errno
import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from opcert.specs.errors import InputError


def files_below(folder: Path, pattern: str) -> list[Path]:
    """The files that match a pattern such as `*.json`, at any depth, through symbolic links too.

    The list also has each folder that cannot be read, and each broken link that seems to have led
    to a folder. The caller then fails to open it and reports that, so nothing is silently skipped.
    """
    return sorted(_walk(folder, pattern, above=(), seen=set()))


def _walk(folder: Path, pattern: str, above: tuple[str, ...], seen: set[str]) -> Iterator[Path]:
    """Yield what `files_below` lists, from one folder down.

    `above` has the folders that led here. A link to one of them, or to a folder that contains one,
    is a loop. `seen` has all folders so far, so that a folder with two links to it is listed only
    once. Both have paths with their links resolved.
    """
    # A subfolder that is not a link needs no resolving: its real path follows from its parent's.
    if above and not os.path.islink(folder):  # noqa: PTH114 (Path's may raise)
        real = f"{above[-1].rstrip('/')}/{folder.name}"
    else:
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
        if _is_folder(item):
            yield from _walk(folder / item.name, pattern, (*above, real), seen)
        elif item.name.startswith("."):
            continue  # editors and macOS leave such files, as in ._exp_binary.json
        elif fnmatchcase(item.name, pattern) or _is_broken_folder_link(item):
            yield folder / item.name


def _is_broken_folder_link(item: os.DirEntry[str]) -> bool:
    """Whether this is a broken link that probably led to a folder, since it has no suffix."""
    return item.is_symlink() and not Path(item).suffix and not Path(item).exists()


def _is_folder(item: os.DirEntry[str]) -> bool:
    try:
        return item.is_dir()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise InputError(f"{item.path}: this symbolic link makes a loop") from None
        return True  # `_walk` then fails to list it, and yields it as unreadable
