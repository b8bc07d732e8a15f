"""The commands that say what opcert has: `opcert specs`, `backends`, `header` and `runner`."""

import hashlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from importlib.metadata import PackageNotFoundError, entry_points, version
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from opcert.conformance.cli.options import settings_from, with_options
from opcert.specs.errors import printable

if TYPE_CHECKING:
    from opcert.specs.entry import Entry


@with_options("chip", "catalogue", "operators", "config")
def specs(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", show_default=False)
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    **given: Any,
) -> None:
    """List the operators in spec files or folders, and what can be tested."""
    from opcert.conformance.sources.spec_files import SpecFiles

    found = SpecFiles().specs(settings_from({**given, "specs": paths}))
    by_op = defaultdict(list)
    for file in found:
        for entry in file.entries:
            by_op[entry.op].append(entry)
    rows = {op: _operator_row(entries) for op, entries in sorted(by_op.items())}
    broken = [file.error for file in found if file.error]
    listed = sum(row.entries for row in rows.values())
    testable = sum(row.testable for row in rows.values())
    if as_json:
        totals = {"files": len(found), "entries": listed, "testable": testable}
        ops = {op: asdict(row) for op, row in rows.items()}
        print(json.dumps({**totals, "broken": broken, "ops": ops}, indent=1))
        return
    width = max(map(len, ["operator", *rows]))
    print(f"{'operator':<{width}}  entries  testable")
    for op, row in rows.items():
        reasons = "; ".join(f"{count}: {reason}" for reason, count in row.untestable.items())
        remark = reasons or " ".join(row.dtypes)
        print(printable(f"{op:<{width}}  {row.entries:>7}  {row.testable:>8}  {remark}"))
    for error in broken:
        print(printable(f"skipped: {error}"))
    print(f"{len(found)} files, {listed} entries, {testable} testable")


@dataclass(frozen=True)
class _OperatorRow:
    """One operator's line in `opcert specs`. Its fields are also the keys of --json."""

    entries: int
    #: Whether opcert knows the operator.
    reference: bool
    testable: int
    #: For each reason, how many entries it keeps from being tested.
    untestable: dict[str, int]
    dtypes: list[str]
    chips: list[str]


def _operator_row(entries: Sequence["Entry"]) -> _OperatorRow:
    from opcert.reference.entries import main_dtype
    from opcert.reference.registry import declared_for
    from opcert.strategies.valid.space import why_untestable

    operator = declared_for(entries[0])
    reasons = Counter(filter(None, map(why_untestable, entries)))
    return _OperatorRow(
        entries=len(entries),
        reference=operator is not None,
        testable=len(entries) - reasons.total(),
        untestable=dict(reasons),
        dtypes=list(dict.fromkeys(main_dtype(entry, operator) for entry in entries)),
        chips=sorted({entry.chip for entry in entries if entry.chip}),
    )


def header(
    folder: Annotated[
        bool, typer.Option("--dir", help="Print only its folder, for a compiler's -I.")
    ] = False,
) -> None:
    """Print the path of opcert.h, the interface for kernels in a shared library."""
    path = Path(str(files("opcert.backends") / "opcert.h"))
    print(path.parent if folder else path)


class Language(StrEnum):
    PYTHON = "python"
    C = "c"


def runner(language: Annotated[Language, typer.Argument(show_default=False)]) -> None:
    """Print the path of a runner: one file that serves a backend in another Python or machine."""
    from opcert.backends.runners.files import NAMES, text_of
    from opcert.reports.files import write_atomically

    content = text_of(language).encode()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    # The path is part of a replay's command, so it depends on the content alone.
    path = cache / "opcert" / hashlib.sha256(content).hexdigest()[:12] / NAMES[language]
    write_atomically(path, content)
    print(path)


@dataclass(frozen=True)
class _BackendRow:
    """One backend's line in `opcert backends`. Its fields are also the keys of --json."""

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
    from opcert.reports.text.numbers import aligned

    # From package metadata alone, so that no framework's or vendor's code runs.
    rows = [*_built_in(), *_from_entry_points()]
    if as_json:
        print(json.dumps([asdict(row) for row in rows], indent=1))
        return
    table = [(row.name, _status(row), row.package, row.summary) for row in rows]
    for line in aligned([("backend", "status", "package", "runs"), *table]):
        print(printable(line))
    print()
    for row in rows:
        if row.advice:
            print(printable(f"{row.name}: {row.advice}"))
    print("Your own: --backend package.module:Class, path/to/file.py:Class or path/to/library.so")


def _status(row: _BackendRow) -> str:
    if not row.installed:
        return "not installed"
    return "default" if row.default else "installed"


def _built_in() -> Iterator[_BackendRow]:
    from opcert.backends.builtin import BUILTINS, DEFAULTS

    for name, builtin in BUILTINS.items():
        package = _versioned(builtin.needs[0] if builtin.needs else name)
        missing = builtin.missing
        advice = f"needs {' and '.join(missing)}; {builtin.how_to_install}" if missing else None
        yield _BackendRow(name, not missing, name in DEFAULTS, package, builtin.summary, advice)


def _from_entry_points() -> Iterator[_BackendRow]:
    """The backends that other installed packages register."""
    from opcert.backends.builtin import BUILTINS
    from opcert.backends.session.loading import ENTRY_POINTS

    for point in sorted(entry_points(group=ENTRY_POINTS), key=lambda point: point.name):
        package = f"{point.dist.name} {point.dist.version}" if point.dist else ""
        hidden = f"the built-in backend has this name; use --backend {point.value}"
        advice = hidden if point.name in BUILTINS else None
        yield _BackendRow(point.name, True, False, package, point.value, advice)


def _versioned(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:  # missing, or installed under another name: onnxruntime-gpu
        return package
