"""The declared operators, by name: opcert's own, and those of the user's files and packages."""

import importlib
import pkgutil
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path

from opcert.reference import operators as builtin
from opcert.reference.declaration import DECLARED
from opcert.reference.definition import Operator
from opcert.specs.entry import Entry
from opcert.specs.errors import InputError

#: The entry point group in which an installed package lists its modules of operators.
ENTRY_POINTS = "opcert.operators"


def operators() -> dict[str, Operator]:
    """Every operator, by name.

    If a user's operator has the name of a built-in one, the user's is taken. So a release that adds
    an operator never changes a user's tests.
    """
    _load_installed()
    return _by_name(len(DECLARED))


@lru_cache(maxsize=1)
def _by_name(declared: int) -> dict[str, Operator]:
    """The first `declared` declarations, by name. The count is there as the key of the cache."""
    # The built-in ones come first, so that a user's of the same name replaces one in the dict.
    known = sorted(DECLARED[:declared], key=is_builtin, reverse=True)
    return {op.name: op for op in known}


def declared_for(entry: Entry) -> Operator | None:
    """The operator that an entry of a spec file names."""
    return operators().get(entry.op)


def is_builtin(operator: Operator) -> bool:
    return str(operator.meaning.function.__module__).startswith(builtin.__name__)


def installed_modules() -> EntryPoints:
    """The modules of operators that installed packages list."""
    return entry_points(group=ENTRY_POINTS)


@cache
def _load_installed() -> None:
    """Imports the built-in operators, and those of installed packages. Importing declares them."""
    for module in pkgutil.walk_packages(builtin.__path__, f"{builtin.__name__}."):
        importlib.import_module(module.name)
    for point in installed_modules():
        with reporting_errors_in(f"entry point {point.name!r} ({point.value})"):
            point.load()


@cache
def load_operators(path: Path) -> None:
    """Run a user's file of declarations."""
    _load_installed()
    if not path.is_file():
        raise InputError(f"{path}: no such file of operators")
    before = len(DECLARED)
    # So that the file can import its siblings. Last, or a numpy.py there would hide the library.
    sys.path.append(str(path.resolve().parent))
    with reporting_errors_in(str(path)):
        runpy.run_path(str(path))
    if len(DECLARED) == before:
        raise InputError(f"{path}: declares no operator; use @opcert.reference.operator")


@contextmanager
def reporting_errors_in(source: str) -> Iterator[None]:
    """Turn an exception in a user's declarations into one message that names the line."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == source]
        place = f"line {lines[-1]}: " if lines else ""
        hint = ""
        if "'Real'" in str(error):
            hint = " (use x.apply(function), or give tolerance= for plain arrays)"
        raise InputError(f"{source}: {place}{type(error).__name__}: {error}{hint}") from error
