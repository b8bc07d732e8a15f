"""`opcert export`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from opcert.conformance.cli.options import settings_from, with_options
from opcert.specs.errors import InputError, printable

if TYPE_CHECKING:
    from opcert.conformance.settings.loading import Settings
    from opcert.reports.examples.file import Example


class Format(StrEnum):
    PYTEST = "pytest"
    RAW = "raw"


@with_options("backend", "device", "option", "timeout", "profile", "operators", "config")
def export(
    file: Annotated[Path, typer.Argument(metavar="EXAMPLE", show_default=False)],
    format: Annotated[
        Format, typer.Option(help="A pytest file, or a folder of .bin tensors with example.json.")
    ] = Format.PYTEST,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The file or folder. Default: named after the example."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
    **given: Any,
) -> None:
    """Turn a stored example into a regression test that does not need the example's file.

    The test runs the backend that the example came from, unless --backend names another.
    """
    from opcert.conformance.planning.examples import check_example
    from opcert.reference.registry import load_operators
    from opcert.reports.examples import pytest_export
    from opcert.reports.examples.file import MAX_BYTES, decode
    from opcert.reports.files import path_argument, shell_command, write_atomically
    from opcert.specs.documents import read_bytes

    settings = settings_from(given)
    for path in settings.operators:
        load_operators(path)
    content = read_bytes(file, MAX_BYTES)
    example = decode(content, file)
    check_example(example, file)
    name = pytest_export.identifier(file.stem)[:200] or "example"
    if format is Format.PYTEST:
        out = out or Path()
        out = out if out.suffix == ".py" else out / f"test_{name}.py"
        arguments = _arguments(example, settings, given)
        files = {out: pytest_export.render(example, content, arguments).encode()}
        told = f"which runs {arguments['backend']}"
    else:
        out = out or Path(name)
        raw = _raw(example, settings.profile if given["profile"] else None)
        files, told = {out / name: data for name, data in raw.items()}, f"{len(raw)} files"
    for path, data in files.items():
        if not force and path.exists() and read_bytes(path, 2 * MAX_BYTES) != data:
            raise InputError(f"{path} exists and differs; give another --out, or --force")
    for path, data in files.items():
        write_atomically(path, data)
    print(printable(f"wrote {out}, {told}"))
    if format is Format.PYTEST:
        print(shell_command(["pytest", path_argument(out)]))


def _arguments(example: "Example", settings: "Settings", given: dict[str, Any]) -> dict[str, Any]:
    """For `replay_example`. Whatever is left out, it takes from the example."""
    for name in ("backend", "device"):
        if len(given[name] or ()) > 1:
            raise InputError(f"--{name}: an exported test takes only one")
    chosen = {
        "backend": settings.backend[0] if given["backend"] else example.setting.target,
        "device": given["device"] and settings.device[0],
        "options": given["option"] and dict(settings.option),
        "timeout": given["timeout"] and settings.timeout,
        "profile": given["profile"] and str(settings.profile),
        "operators": list(map(str, settings.operators)),
    }
    return {name: value for name, value in chosen.items() if value or name == "backend"}


def _raw(example: "Example", profile: str | None) -> dict[str, bytes]:
    from dataclasses import replace

    from opcert.conformance.engine.replay import accuracy_of
    from opcert.conformance.judging.accepted import accepted_by
    from opcert.reference.evaluation import expect
    from opcert.reports.examples import raw_export

    if profile:
        example = replace(
            example, setting=replace(example.setting, profile=profile, tolerance=None)
        )
    rights = expect(example.case, accuracy_of(example.setting, frozenset()))
    return raw_export.render(example, list(map(accepted_by, rights)))
