"""`opcert show`."""

from pathlib import Path
from typing import Annotated

import typer


def show(
    file: Annotated[Path, typer.Argument(metavar="EXAMPLE", show_default=False)],
    whole: Annotated[bool, typer.Option("--all", help="Print every element.")] = False,
) -> None:
    """Print a stored example: the failure, the inputs, what came back and what is right."""
    from opcert.reports.examples.file import read_example
    from opcert.reports.examples.text import example_text
    from opcert.reports.files import path_argument, shell_command

    example = read_example(file)
    replay = ["opcert", "replay", path_argument(file), *example.failure.replay_arguments]
    print(f"{example_text(example, whole)}\n\n{shell_command(replay)}")
