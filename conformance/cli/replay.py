"""`opcert replay`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from opcert.conformance.cli.options import BACKEND_OPTIONS, settings_from, with_options
from opcert.reports.verdicts import Exit
from opcert.specs.errors import InputError, printable


@with_options(*BACKEND_OPTIONS, "profile", "operators", "config")
def replay(
    files: Annotated[list[Path], typer.Argument(metavar="EXAMPLE...", show_default=False)],
    **given: Any,
) -> None:
    """Run stored examples again: exit 1 while a fault stands, and 0 once it is fixed.

    On the backend that an example came from, its device, options and timeout are the defaults.
    """
    from opcert.conformance.planning.examples import check_example
    from opcert.conformance.retrial import retry
    from opcert.reference.registry import load_operators
    from opcert.reports.examples.file import read_example

    settings = settings_from(given)
    if not settings.backend:  # never taken from the example: a file must not choose code to run
        raise InputError("name the backend to replay on, with --backend")
    for path in settings.operators:
        load_operators(path)
    examples = [(file, read_example(file)) for file in files]
    for file, example in examples:
        check_example(example, file)
    statuses = set()
    for file, example in examples:
        for target in settings.backend:
            status, text = retry(example, target, settings, given, Path.cwd())
            print(f"{printable(str(file))}: {text}")
            statuses.add(status)
    raise typer.Exit(Exit.FAILED if Exit.FAILED in statuses else max(statuses))
