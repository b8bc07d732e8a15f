"""Finding, importing and building the backend that the user names with --backend.

That name is the *target*. It is one of:

    torch                 a built-in backend, or one that a package lists as an entry point
    package.module:Class  a class in a module
    path/file.py:Class    a class in a file
    path/library.so       a shared library that implements opcert.h
"""

import re
import sys
from collections.abc import Mapping
from importlib.metadata import distributions
from pathlib import Path
from types import ModuleType
from typing import Any

from opcert.backends.base import Backend
from opcert.backends.builtin import BUILTINS
from opcert.backends.native.backend import NativeBackend
from opcert.backends.outcome import BackendError
from opcert.backends.session.user_files import module_named, module_of
from opcert.specs.errors import unknown

ENTRY_POINTS = "opcert.backends"
_LIBRARY_SUFFIX = re.compile(r"\.so(\.\d+)*$")


def load(target: str, folder: Path) -> Backend:
    """Import and build a backend, looking in `folder`. This runs the backend's own code."""
    if _is_library(target):
        # By its full path, as the loader would look for a bare name among the system's libraries.
        return NativeBackend(_existing(folder / Path(target).expanduser()))
    source, _, name = _definition(target).rpartition(":")
    if _LIBRARY_SUFFIX.search(source):
        raise BackendError(f"a shared library is named by its path alone, as in {source}")
    if source.endswith(".py"):  # for the processes that the backend spawns
        _search_in((folder / Path(source).expanduser()).parent)
    module = imported(source, folder)
    if not hasattr(module, name):
        classes = {key for key, value in vars(module).items() if _is_backend(value)} - {"Backend"}
        raise BackendError(unknown("class", name, classes))
    cls = getattr(module, name)
    if not _is_backend(cls):
        raise BackendError(f"{name} is not a subclass of opcert.backends.Backend")
    if cls.run is Backend.run:
        raise BackendError(f"{name} does not define run(self, call)")
    backend: Backend = cls()
    return backend


def imported(source: str, folder: Path, given: Mapping[str, Any] | None = None) -> ModuleType:
    """The module that `source` names, as a file or by name. A file starts with `given` globals."""
    _search_in(folder)
    if source.endswith(".py"):
        return module_of(_existing(folder / Path(source).expanduser()), given)
    return module_named(source, folder)


def _is_library(target: str) -> bool:
    """Whether a target ends in .so or the like, or is a path that names no Python code."""
    is_other_path = "/" in target and ":" not in target and not target.endswith(".py")
    return is_other_path or bool(_LIBRARY_SUFFIX.search(target))


def _definition(target: str) -> str:
    """The target as `module:Class` or `file.py:Class`. A bare name is looked up."""
    if builtin := BUILTINS.get(target):
        if builtin.missing:
            raise BackendError(f"{builtin.missing[0]} is not installed; {builtin.how_to_install}")
        return f"opcert.backends.{target}:{builtin.cls}"
    if target.endswith(".py"):
        raise BackendError(f"name the class too, as in {target}:MyBackend")
    if ":" in target:
        return target
    points = _entry_points()
    if target not in points:
        raise BackendError(
            f"{unknown('backend', target, [*BUILTINS, *points])} "
            "(your own is package.module:Class, path/to/file.py:Class or path/to/library.so)"
        )
    return points[target]


def _entry_points() -> dict[str, str]:
    """The definitions of installed backends, by name. The first on `sys.path` wins."""
    points: dict[str, str] = {}
    for package in distributions():  # since Python 3.9's `entry_points` takes no group
        for point in package.entry_points:
            if point.group == ENTRY_POINTS:
                points.setdefault(point.name, f"{point.module}:{point.attr}")
    return points


def _is_backend(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Backend)


def _search_in(folder: Path) -> None:
    """Add a folder to `sys.path`."""
    # Last, so that a file called torch.py or numba.py does not hide the framework.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise BackendError(f"there is no file {path}")
    return path
