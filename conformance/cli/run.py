"""The commands that run tests: `opcert run` and `opcert sweep`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from opcert.conformance.cli.options import BACKEND_OPTIONS, with_options
from opcert.conformance.settings.options import OPTIONS, Settings
from opcert.conformance.starting import started
from opcert.specs.errors import InputError

if TYPE_CHECKING:
    from opcert.conformance.planning.plan import Plan


@with_options(*OPTIONS)
def run(
    workers: Annotated[
        str | None, typer.Option("-n", metavar="auto|N", help="Run this many tests at once.")
    ] = None,
    keyword: Annotated[
        str | None,
        typer.Option("-k", metavar="EXPRESSION", help="Run only the tests that pytest -k selects."),
    ] = None,
    **given: Any,
) -> None:
    """Test backends against spec files, and write a report with a verdict for each."""
    if workers is None:
        workers = "auto" if len(given["device"] or ()) > 1 and not given["in_process"] else "1"
    with _started(given, workers, ("auto", "logical")) as settings:
        from opcert.conformance.planning.plan import make_plan
        from opcert.conformance.recording.recorder import write_unfinished

        _run_and_exit(make_plan(settings, Path.cwd(), keyword or None, write_unfinished), workers)


@with_options(
    *BACKEND_OPTIONS,
    "op",
    "dtype",
    "specs",
    "chip",
    "operators",
    "profile",
    "waivers",
    "no_waivers",
    "shard",
    "workers_per_device",
    "out",
    "config",
)
def sweep(
    attr: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="An attribute, if not its default. May be repeated."
        ),
    ] = None,
    workers: Annotated[str, typer.Option("-n", metavar="auto|N", help="Worker processes.")] = "1",
    **given: Any,
) -> None:
    """Judge every input of an elementwise operator: up to 2^32 inputs, or pairs of them."""
    with _started(given, workers, ("auto",)) as settings:
        from opcert.conformance.planning.ahead import close_waiting
        from opcert.conformance.planning.sweep import make_sweep_plan

        if not (settings.backend and settings.op and settings.dtype):
            raise InputError("a sweep needs --backend, --op and --dtype")
        if len(settings.backend) > 1:
            close_waiting()  # a sweep has only one backend loaded at a time
        attrs, count = _attributes(attr or []), _count_of(workers, settings)
        plan = make_sweep_plan(settings, Path.cwd(), attrs, count, [*given])
        _run_and_exit(plan, str(plan.workers))


@contextmanager
def _started(given: dict[str, Any], workers: str, words: Sequence[str]) -> Iterator[Settings]:
    """Starts the run, as `started` does, with a check of -n. It also makes the workers ready.

    `words` are the values that -n takes other than a number, such as "auto".
    """

    def check_workers() -> None:
        if workers not in words and not workers.isdecimal():
            message = f"should be auto or a number, not {workers!r}"
            raise typer.BadParameter(message, param_hint="-n")

    runs_here = workers in ("0", "1") and len(given["device"] or ()) < 2
    with ExitStack() as stack:
        start = started(given, Path.cwd(), runs_here=runs_here, check_arguments=check_workers)
        settings = stack.enter_context(start)
        if workers not in ("0", "1"):
            from opcert.conformance.plugin.pool import workers_ready

            stack.enter_context(workers_ready(_count_of(workers, settings), settings))
        yield settings


def _count_of(workers: str, settings: Settings) -> int:
    """How many workers a value of -n stands for."""
    return settings.workers(int(workers) if workers.isdecimal() else len(os.sched_getaffinity(0)))


def _run_and_exit(plan: "Plan", workers: str) -> NoReturn:
    """Runs the plan while showing progress, prints the summary, and exits with its status."""
    from rich.console import Console

    from opcert.conformance.cli.executing import execute
    from opcert.conformance.recording.progress import Progress, header
    from opcert.reports.formats import terminal

    print(header(plan), flush=True)
    with closing(Progress(plan)) as progress:
        conclusion = execute(plan, workers, progress.handle)
    console = Console()
    colour = console.is_terminal and not (console.no_color or console.is_dumb_terminal)
    print(" opcert ".center(console.width, "="))
    print(terminal.render(conclusion.report, colour, write_error=conclusion.write_error))
    raise typer.Exit(conclusion.exit_status)


def _attributes(pairs: list[str]) -> dict[str, str]:
    """The values of --attr as text, by name: ["alpha=2"] gives {"alpha": "2"}."""
    if not all("=" in pair for pair in pairs):
        raise InputError("--attr: should be NAME=VALUE")
    return {name.strip(): text for name, _, text in (pair.partition("=") for pair in pairs)}
