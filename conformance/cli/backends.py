"""`opcert backends`. It reads package metadata only, so no framework or vendor code runs."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib.metadata import PackageNotFoundError, entry_points, version
from typing import Annotated

import typer

from opcert.backends.builtin import BUILTINS, DEFAULTS
from opcert.backends.session.loading import ENTRY_POINTS
from opcert.specs.errors import printable


@dataclass(frozen=True)
class _Row:
    name: str
    installed: bool
    #: It runs when no backend is named.
    default: bool
    #: The package that provides its kernels, with the version.
    package: str
    summary: str
    #: What to do before it can be used by this name.
    advice: str | None = None


def backends(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """List the backends that are installed, and how to get the rest."""
    rows = [*_built_in(), *_from_entry_points()]
    if as_json:
        print(json.dumps([asdict(row) for row in rows], indent=1))
        return
    table = [("backend", "status", "package", "runs")] + [
        (row.name, _status(row), row.package, row.summary) for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        print(printable("  ".join(map(str.ljust, cells, widths)).rstrip()))
    print()
    for row in rows:
        if row.advice:
            print(printable(f"{row.name}: {row.advice}"))
    print("Your own: --backend package.module:Class, path/to/file.py:Class or path/to/library.so")


def _status(row: _Row) -> str:
    return "not installed" if not row.installed else "default" if row.default else "installed"


def _built_in() -> Iterator[_Row]:
    for name, builtin in BUILTINS.items():
        package = builtin.needs[0] if builtin.needs else name
        advice = f"needs {' and '.join(missing)}; " if (missing := builtin.missing) else None
        advice = advice and advice + builtin.how_to_install
        yield _Row(
            name, not missing, name in DEFAULTS, _versioned(package), builtin.summary, advice
        )


def _from_entry_points() -> Iterator[_Row]:
    for point in sorted(entry_points(group=ENTRY_POINTS), key=lambda point: point.name):
        package = f"{point.dist.name} {point.dist.version}" if point.dist else ""
        hidden = f"the built-in backend has this name; use --backend {point.value}"
        advice = hidden if point.name in BUILTINS else None
        yield _Row(point.name, True, False, package, point.value, advice)


def _versioned(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:  # missing, or installed under another name: onnxruntime-gpu
        return package
