"""The commands that work on reports: `opcert merge`, `report`, `diff` and `baseline`."""

import sys
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Annotated, Any

import typer

from opcert.conformance.cli.options import settings_from, with_options
from opcert.reports.files import path_argument, shell_command, write_atomically
from opcert.reports.verdicts import Exit, exit_status, is_regression
from opcert.specs.errors import InputError, printable
from opcert.specs.imports import long_lived


@with_options("baseline", "config")
def merge(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", show_default=False)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the joined report goes.")],
    **given: Any,
) -> None:
    """Join the reports of a run's shards. Exit 1 if one is missing or had other settings."""
    from opcert.reports.formats.folder import claimed, refuse_other_files, remove_report

    with claimed(out):
        if not is_among(out, folders):  # an old report there must stay if it is one of the inputs
            remove_report(out)
        refuse_other_files(out)
        raise typer.Exit(_merge(folders, out, settings_from(given).baseline))


@long_lived()
def _merge(folders: list[Path], out: Path, baseline: Path | None) -> Exit:
    """Writes the joined report and its examples to `out`, and gives the exit status."""
    from opcert.reports.diff.changes import with_baseline
    from opcert.reports.examples.file import EXAMPLES, MAX_BYTES, store_example, without_secrets
    from opcert.reports.formats import terminal
    from opcert.reports.formats.baseline import read_baseline
    from opcert.reports.formats.folder import write_report
    from opcert.reports.formats.json_report import read_report
    from opcert.reports.merge import merge
    from opcert.specs.documents import read_bytes

    reports = [(folder, read_report(folder)) for folder in folders]
    examples = {}
    for source, report in reports:
        failures = (failure for result in report.results for failure in result.failures)
        for path in (failure.example for failure in failures if failure.example):
            # The path comes from a file, so it must be exactly examples/NAME and lead nowhere else.
            if PurePath(path) != PurePath(EXAMPLES, PurePath(path).name) or path.endswith(".."):
                raise InputError(f"{source}: the example {path!r} lies outside {EXAMPLES}/")
            file = _folder_of(source) / path
            examples[path] = without_secrets(read_bytes(file, MAX_BYTES), file)
    merged, problems = merge([(str(folder), report) for folder, report in reports], str(out))
    if baseline and not any(result.sweep for result in merged.results):
        merged = with_baseline(merged, read_baseline(baseline), str(baseline))
    for path, content in examples.items():
        store_example(out, path, content)
    write_report(merged, out)
    print(terminal.render(merged, sys.stdout.isatty()))
    status = exit_status(merged)
    # `problems` are missing or mismatched shards. A backend that could not start in some shard is
    # no usage error of this command, so it counts as a failure too.
    return Exit.FAILED if problems or status is Exit.USAGE else status


@long_lived()
def report(source: Annotated[Path, typer.Argument(metavar="DIR", show_default=False)]) -> None:
    """Make report.html, report.md and junit.xml again from the report.json in a folder."""
    from opcert.reports.formats.folder import RENDERERS, write_renderings
    from opcert.reports.formats.json_report import read_report

    folder = _folder_of(source)
    # report.json itself is left alone: a newer opcert may have put more in it than this one reads.
    write_renderings(read_report(source), folder)
    for name in RENDERERS:
        print(printable(str(folder / name)))


@long_lived()
def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", show_default=False)],
    new: Annotated[Path, typer.Argument(metavar="NEW", show_default=False)],
) -> None:
    """Compare two reports: exit 1 on a new or worse fault, lost coverage or grown error.

    Each is a report.json, or its folder.
    """
    from opcert.reports.diff.changes import changes
    from opcert.reports.formats.json_report import read_report
    from opcert.reports.text.changes import change_lines

    before, after = read_report(old), read_report(new)
    # The examples are where the report is now, which may not be where it was written.
    after = replace(after, run=replace(after.run, out=str(_folder_of(new))))
    found = changes(before, after)
    print("\n".join(change_lines(found, after)))
    raise typer.Exit(Exit.FAILED if any(is_regression(c, after.terms) for c in found) else Exit.OK)


@long_lived()
def baseline(
    results: Annotated[Path, typer.Argument(metavar="RESULTS", show_default=False)],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where the baseline goes.")],
) -> None:
    """Record a run's known faults and its coverage, for `opcert run --baseline FILE`.

    RESULTS is a report.json, or its folder.
    """
    from opcert.reports.diff.known import keeps_its_cases
    from opcert.reports.formats.baseline import read_baseline, render_baseline
    from opcert.reports.formats.json_report import read_report
    from opcert.reports.text import summary

    report = read_report(results)
    if alarm := summary.alarm(report):
        raise InputError(f"{results}: {alarm} It cannot be a baseline.")
    if report.run.is_one_of_several_shards:
        raise InputError(f"{results}: this is one shard; join them all with `opcert merge` first")
    # A gate compares a test with known faults case by case, which needs the test's ledger.
    if any(keeps_its_cases([result]) and not result.ledger for result in report.results):
        why = "a report of version 1 does not list its failing cases"
        raise InputError(f"{results}: {why}; repeat the run with this version")
    if out.is_dir():
        raise InputError(f"--out: {out} is a folder; name a file, such as baseline.json")
    if out.exists():
        try:
            read_baseline(out)
        except InputError as error:
            raise InputError(f"{error}\nOnly a baseline is replaced; delete it first") from None
    write_atomically(out, render_baseline(report))
    faults = sum(len(result.failures) for result in report.results)
    print(printable(f"wrote {out}: {len(report.results):,} test(s), {faults:,} known failure(s)"))
    if any(result.device_in_id for result in report.results) or not report.run.command:
        return  # only pytest can run each test on every device, or call `check_kernel`
    # Print the command that gates a run on this baseline.
    command = (word for word in report.run.command if not word.startswith("--baseline="))
    print(shell_command([*command, f"--baseline={path_argument(out)}"]))


def is_among(folder: Path, reports: list[Path]) -> bool:
    """Whether one of these reports, each a file or a folder, lies in the folder."""
    return any(_folder_of(report).resolve() == folder.resolve() for report in reports)


def _folder_of(report: Path) -> Path:
    return report if report.is_dir() else report.parent
