"""The commands for a stored example: `opcert replay`, `opcert show` and `opcert export`.

An example is a file that holds a failing case. Anyone may have written it, so the backend, the
device and the options are always taken from the user, and never from the file. In this module,
`given` has the options as they were typed, which tells a typed value from a default.
"""

from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from opcert.conformance.cli.options import (
    BACKEND_OPTIONS,
    PAIR_OPTIONS,
    settings_from,
    with_options,
)
from opcert.conformance.settings.options import Settings
from opcert.reports.files import path_argument, shell_command, write_atomically
from opcert.reports.verdicts import Exit
from opcert.specs.allowances import checked_allowances
from opcert.specs.errors import InputError, printable
from opcert.specs.imports import long_lived
from opcert.specs.masking import masked

if TYPE_CHECKING:
    from opcert.reference.definition import Operator
    from opcert.reports.examples.file import Example

#: With a prefix, a number and a suffix, a file's name stays within the usual 255 bytes.
_LONGEST_NAME = 200


@with_options(*BACKEND_OPTIONS, *PAIR_OPTIONS, "profile", "allow", "operators", "config")
def replay(
    files: Annotated[list[Path], typer.Argument(metavar="EXAMPLE...", show_default=False)],
    **given: Any,
) -> None:
    """Run stored examples again: exit 1 while a fault stands, and 0 once it is fixed.

    A file must not choose code to run, so give the --device and each --option that an example was
    found with. Without them, a replay that finds no fault exits 5.
    """
    with ExitStack() as stack:
        # The backends' processes are started first, and load while the engine is imported.
        with long_lived():
            from opcert.conformance.planning.ahead import sharing_imports, started_ahead

            if not (given["in_process"] or given["reference"]):
                stack.enter_context(sharing_imports(given["backend"] or ()))
                stack.enter_context(started_ahead(given["backend"] or (), Path.cwd()))
            import opcert.conformance.engine.replay  # noqa: F401 (now, to be long-lived)

        raise typer.Exit(_replay(files, given))


def _replay(files: list[Path], given: dict[str, Any]) -> Exit:
    """Replays each example on each backend, prints each verdict, and gives the exit status."""
    from opcert.conformance.engine.replay import replay_on
    from opcert.conformance.planning.examples import load_example
    from opcert.conformance.planning.sessions import Sessions
    from opcert.conformance.sources.choice import source_for

    settings = settings_from(given)
    source = source_for(settings, Path.cwd())
    if not settings.backend:  # never taken from the example: a file must not choose code to run
        raise InputError("name the backend to replay on, with --backend")
    examples = [(file, *load_example(file, settings, source)) for file in files]
    sessions = Sessions(settings, Path.cwd(), source)
    statuses = set()
    for file, example, operator in examples:
        for target in settings.backend:
            status, text = replay_on(example, operator, target, sessions, given)
            print(f"{printable(str(file))}: {text}")
            statuses.add(status)
    # A failure decides. Otherwise "nothing checked" (5) outranks a pass (0).
    return Exit.FAILED if Exit.FAILED in statuses else max(statuses)


def show(
    file: Annotated[Path, typer.Argument(metavar="EXAMPLE", show_default=False)],
    whole: Annotated[bool, typer.Option("--all", help="Print every element.")] = False,
) -> None:
    """Print a stored example: the failure, the inputs, what came back and what is right."""
    from opcert.reports.examples.file import read_example
    from opcert.reports.examples.text import example_text

    example = read_example(file)
    print(example_text(example, whole), end="\n\n")
    if arguments := example.failure.replay_arguments:
        print(shell_command(["opcert", "replay", path_argument(file), *arguments]))
    else:
        print("The test that found it runs it first from now on.")


class ExportFormat(StrEnum):
    PYTEST = "pytest"
    RAW = "raw"


@with_options(
    "backend",
    "device",
    "option",
    "timeout",
    "profile",
    "allow",
    "operators",
    "config",
    *PAIR_OPTIONS,
)
def export(
    files: Annotated[list[Path], typer.Argument(metavar="EXAMPLE...", show_default=False)],
    format: Annotated[
        ExportFormat,
        typer.Option(help="A pytest file, or a folder of .bin tensors with example.json."),
    ] = ExportFormat.PYTEST,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The file or folder. Default: named after the example."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
    **given: Any,
) -> None:
    """Turn stored examples into regression tests that do not need the examples' files.

    A test runs the backend that you name, with the device and options that you give. It reads any
    secret among them from an environment variable.
    """
    from opcert.conformance.planning.examples import load_example
    from opcert.conformance.sources.choice import source_for
    from opcert.reports.examples import pytest_export
    from opcert.reports.examples.file import MAX_BYTES, without_secrets
    from opcert.specs.documents import read_bytes

    settings = settings_from(given)
    source = source_for(settings, Path.cwd())
    # The tests of each pytest file, the content of each file to write, and the lines to print.
    # Nothing is written until every example has been read, and every path checked.
    tests = defaultdict[Path, list[pytest_export.ExportedTest]](list)
    contents: dict[Path, bytes] = {}
    lines = []
    for file, name in _export_names(files).items():
        example, operator = load_example(file, settings, source)
        if format is ExportFormat.PYTEST:
            path = out if out and out.suffix == ".py" else (out or Path()) / f"test_{name}.py"
            arguments = _arguments(example, settings, given)
            content = without_secrets(read_bytes(file, MAX_BYTES), file)
            tests[path].append(pytest_export.ExportedTest(example, content, arguments))
            lines += _test_notes(path, example, arguments)
        else:
            folder = out if out and len(files) == 1 else (out or Path()) / name
            raw = _raw(example, operator, settings, given)
            contents |= {folder / member: data for member, data in raw.items()}
            lines.append(f"wrote {folder}, {len(raw)} files")
    contents |= {path: pytest_export.render(some).encode() for path, some in tests.items()}
    for path, data in contents.items():
        # In a test's source the example is in base64, which is longer.
        if not force and path.exists() and read_bytes(path, 2 * MAX_BYTES) != data:
            raise InputError(f"{path} exists and differs; give another --out, or --force")
    for path, data in contents.items():
        write_atomically(path, data)
    print("\n".join(map(printable, dict.fromkeys(lines))))
    if tests:
        print(shell_command(["pytest", *map(path_argument, tests)]))


def _export_names(files: list[Path]) -> dict[Path, str]:
    """For each example, a name that suits a module. Where two would be equal, they are numbered."""
    from opcert.reports.examples.pytest_export import identifier

    names = {}
    uses = Counter[str]()
    for file in dict.fromkeys(files):
        name = identifier(file.stem)[:_LONGEST_NAME] or "example"
        uses[name] += 1
        names[file] = name if uses[name] == 1 else f"{name}_{uses[name]}"
    return names


def _test_notes(path: Path, example: "Example", arguments: dict[str, Any]) -> list[str]:
    """Lines to print: what an exported test runs, and what it still needs from the user."""
    from opcert.conformance.engine.replay import what_to_give
    from opcert.reports.examples.pytest_export import variables

    target = masked(arguments["backend"])
    lines = [f"wrote {path}, which runs {target}"]
    for variable in variables(arguments):
        lines.append(f"It reads a secret from the environment variable {variable}.")
    if target == example.settings.target:
        lacking = example.settings.lacking(arguments.get("device"), arguments.get("options", {}))
        lines += what_to_give(lacking)
    return lines


def _arguments(example: "Example", settings: Settings, given: dict[str, Any]) -> dict[str, Any]:
    """The keyword arguments with which an exported test calls `replay_example`.

    A timeout or a profile is included only if the user typed it. Otherwise the example's is used.
    """
    if not settings.backend:  # a file must not choose code to run
        found = shell_command(["--backend", example.settings.target])
        raise InputError(f"name the backend to test; this example was found with {found}")
    if len(settings.backend) > 1 or len(given["device"] or ()) > 1:
        flag = "--backend" if len(settings.backend) > 1 else "--device"
        raise InputError(f"{flag}: an exported test takes only one")
    chosen = {
        "backend": settings.backend[0],
        "device": settings.first_device,
        "options": dict(settings.option),
        "timeout": settings.timeout if given["timeout"] else None,
        "profile": str(settings.profile) if given["profile"] else None,
        "allow": list(map(str, settings.allow)) if given["allow"] else None,
        "operators": list(map(str, settings.operators)),
        "reference": settings.reference,
        "inputs": settings.inputs,
        "backward": settings.backward,
        "dtype": settings.dtype[0] if settings.reference and settings.dtype else None,
    }
    return {name: value for name, value in chosen.items() if value}


def _raw(
    example: "Example", operator: "Operator", settings: Settings, given: dict[str, Any]
) -> dict[str, bytes]:
    """The files of a raw export, by name: the tensors, what is accepted, and example.json.

    The bounds are the example's own, unless the user typed --profile or --allow.
    """
    from opcert.conformance.engine.replay import accuracy_of
    from opcert.conformance.judging.accepted import accepted_by
    from opcert.reference.definition import with_operator
    from opcert.reference.evaluation import expect
    from opcert.reports.examples import raw_export

    stored = example.settings
    if given["profile"]:
        stored = replace(stored, profile=settings.profile, tolerance=None)
    if given["allow"]:
        stored = replace(stored, allowances=checked_allowances(stored.allowances + settings.allow))
    example = replace(example, settings=stored)
    rights = expect(with_operator(example.case, operator), accuracy_of(stored))
    return raw_export.render(example, list(map(accepted_by, rights)))
