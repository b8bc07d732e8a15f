"""The `opcert` command. A subcommand imports what it needs only when it runs, to start quickly.

check.py     check
run.py       run and sweep
examples.py  replay, show and export
listings.py  specs, backends, header and runner
reports.py   merge, report, diff and baseline
executing.py running a plan for check, run or sweep
options.py   giving a command some of the options of a run
refused.py   removing the earlier report when a command line cannot be parsed
"""

import os
import signal
import sys
import tempfile
from importlib.metadata import version
from io import TextIOWrapper
from typing import Annotated

import typer

from opcert.conformance.cli import check, examples, listings, reports, run
from opcert.reports.verdicts import Exit
from opcert.specs.errors import ExplainedError, printable

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS = (
    check.check,
    run.run,
    examples.replay,
    examples.show,
    examples.export,
    run.sweep,
    listings.specs,
    listings.backends,
    reports.merge,
    reports.report,
    reports.diff,
    reports.baseline,
    listings.header,
    listings.runner,
)
for _command in _COMMANDS:
    app.command()(_command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"opcert {version('opcert')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Conformance tests for tensor operator kernels.

    Exit status: 0 nothing failed; 1 something failed, or the run did not finish; 2 bad usage or a
    bad input file; 5 nothing was checked.
    """


def main() -> None:
    """Runs the command line, and turns each way of stopping into one of opcert's exit statuses."""
    if isinstance(sys.stdout, TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    # SIGTERM is to act as Ctrl-C does, so that a command keeps its results and removes its
    # temporary files.
    on_sigterm = signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Each process that imports NumPy starts OpenBLAS's threads, which would spin for a while.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    try:
        with tempfile.TemporaryDirectory(prefix="opcert-") as scratch:
            # Hypothesis would otherwise leave a folder in the user's project.
            os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", scratch)
            app()
    except SystemExit as stopped:
        if stopped.code == 128 + signal.SIGINT:  # as Typer exits after Ctrl-C
            sys.exit(Exit.FAILED)
        # If Typer refused the command line, the usage error is the context of its exit. That
        # error's class differs between Typer's versions, so it is recognised by a method.
        if hasattr(stopped.__context__, "format_message"):
            from opcert.conformance.cli.refused import remove_stale_report

            remove_stale_report(sys.argv[1:], [command.__name__ for command in _COMMANDS])
        raise
    except ExplainedError as error:
        print(printable(f"ERROR: {error}", keep="\n"), file=sys.stderr)
        sys.exit(Exit.USAGE)
    finally:
        signal.signal(signal.SIGTERM, on_sigterm)
