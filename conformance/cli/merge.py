"""`opcert merge`."""

import sys
from pathlib import Path, PurePath
from typing import Annotated

import typer

from opcert.reports.verdicts import Exit, exit_status
from opcert.specs.errors import InputError


def merge(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", show_default=False)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the joined report goes.")],
) -> None:
    """Join the reports of a run's shards. Exit 1 if one is missing or had other settings."""
    from opcert.reports.examples.file import MAX_BYTES
    from opcert.reports.files import write_atomically
    from opcert.reports.formats import terminal
    from opcert.reports.formats.folder import EXAMPLES, write_report
    from opcert.reports.formats.json_report import read_report
    from opcert.reports.merge import merge
    from opcert.specs.documents import read_bytes

    reports = [(folder, read_report(folder)) for folder in folders]
    examples = {}
    for source, report in reports:
        folder = source if source.is_dir() else source.parent
        for path in (f.example for r in report.results for f in r.failures if f.example):
            if PurePath(path) != PurePath(EXAMPLES, PurePath(path).name) or path.endswith(".."):
                raise InputError(f"{source}: the example {path!r} lies outside {EXAMPLES}/")
            examples[path] = read_bytes(folder / path, MAX_BYTES)
    merged, problems = merge([(str(folder), report) for folder, report in reports], str(out))
    for path, content in examples.items():
        write_atomically(out / path, content)
    write_report(merged, out)
    print(terminal.render(merged, sys.stdout.isatty()))
    status = exit_status(merged)
    raise typer.Exit(Exit.FAILED if problems or status is Exit.USAGE else status)
