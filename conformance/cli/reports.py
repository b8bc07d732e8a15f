"""The commands that work on reports: `opcert merge`, `opcert report` and `opcert diff`."""

import sys
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Annotated

import typer

from opcert.reports.files import write_atomically
from opcert.reports.verdicts import Exit, exit_status
from opcert.specs.errors import InputError, printable


def merge(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", show_default=False)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the joined report goes.")],
) -> None:
    """Join the reports of a run's shards. Exit 1 if one is missing or had other settings."""
    from opcert.reports.examples.file import EXAMPLES, MAX_BYTES
    from opcert.reports.formats import terminal
    from opcert.reports.formats.folder import write_report
    from opcert.reports.formats.json_report import read_report
    from opcert.reports.merge import merge
    from opcert.specs.documents import read_bytes

    reports = [(folder, read_report(folder)) for folder in folders]
    examples = {}
    for source, report in reports:
        for path in (f.example for r in report.results for f in r.failures if f.example):
            if PurePath(path) != PurePath(EXAMPLES, PurePath(path).name) or path.endswith(".."):
                raise InputError(f"{source}: the example {path!r} lies outside {EXAMPLES}/")
            examples[path] = read_bytes(_folder_of(source) / path, MAX_BYTES)
    merged, problems = merge([(str(folder), report) for folder, report in reports], str(out))
    for path, content in examples.items():
        write_atomically(out / path, content)
    write_report(merged, out)
    print(terminal.render(merged, sys.stdout.isatty()))
    status = exit_status(merged)
    raise typer.Exit(Exit.FAILED if problems or status is Exit.USAGE else status)


def report(source: Annotated[Path, typer.Argument(metavar="DIR", show_default=False)]) -> None:
    """Make report.html, report.md and junit.xml again from the report.json in a folder."""
    from opcert.reports.formats.folder import RENDERERS, write_renderings
    from opcert.reports.formats.json_report import read_report

    folder = _folder_of(source)
    # report.json itself is left alone: a newer opcert may have put more in it than this one reads.
    write_renderings(read_report(source), folder)
    for name in RENDERERS:
        print(printable(str(folder / name)))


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
    here = replace(after.run, out=str(_folder_of(new)))
    found = changes(before, replace(after, run=here))
    print(render(found))
    raise typer.Exit(Exit.FAILED if regressions(found) else Exit.OK)


def _folder_of(report: Path) -> Path:
    return report if report.is_dir() else report.parent
