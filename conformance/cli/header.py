"""`opcert header`."""

from pathlib import Path
from typing import Annotated

import typer

from opcert import backends


def header(
    folder: Annotated[
        bool, typer.Option("--dir", help="Print only its folder, for a compiler's -I.")
    ] = False,
) -> None:
    """Print the path of opcert.h, the interface for kernels in a shared library."""
    path = Path(backends.__file__).with_name("opcert.h")
    print(path.parent if folder else path)
