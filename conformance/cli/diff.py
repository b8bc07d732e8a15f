"""`opcert diff`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from opcert.reports.verdicts import Exit


def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", show_default=False)],
    new: Annotated[Path, typer.Argument(metavar="NEW", show_default=False)],
) -> None:
    """Compare two reports: exit 1 on a new failure, lost coverage or grown error.

    Each is a report.json, or its folder.
    """
    from opcert.reports.diff.changes import changes, regressions, render
    from opcert.reports.formats.json_report import read_report

    before, after = read_report(old), read_report(new)
    # The examples are where the report is now, which may not be where it was written.
    here = replace(after.run, out=str(new if new.is_dir() else new.parent))
    found = changes(before, replace(after, run=here))
    print(render(found))
    raise typer.Exit(Exit.FAILED if regressions(found) else Exit.OK)
