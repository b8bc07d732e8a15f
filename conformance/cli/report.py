"""`opcert report`."""

from pathlib import Path
from typing import Annotated

import typer

from opcert.specs.errors import printable


def report(source: Annotated[Path, typer.Argument(metavar="DIR", show_default=False)]) -> None:
    """Make report.html, report.md and junit.xml again from the report.json in a folder."""
    from opcert.reports.formats.folder import RENDERERS, write_renderings
    from opcert.reports.formats.json_report import read_report

    folder = source if source.is_dir() else source.parent
    # report.json itself is left alone: a newer opcert may have put more in it than this one reads.
    write_renderings(read_report(source), folder)
    for name in RENDERERS:
        print(printable(str(folder / name)))
