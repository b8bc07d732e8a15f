"""`opcert sweep`."""

import os
import signal
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from opcert.conformance.cli.options import BACKEND_OPTIONS, settings_from, with_options
from opcert.reports.verdicts import exit_status
from opcert.specs.errors import InputError

if TYPE_CHECKING:
    from opcert.conformance.planning.plan import Job, Test
    from opcert.conformance.plugin.report_builder import Ledger
    from opcert.conformance.settings.loading import Settings
    from opcert.reports.records import Report
    from opcert.strategies.sweep import Sweep

_LINE_SECONDS = 10  # between lines of progress, where there is no terminal to draw a bar on


@with_options(
    *BACKEND_OPTIONS,
    *("op", "dtype", "specs", "chip", "operators", "profile", "waivers", "no_waivers"),
    *("shard", "workers_per_device", "out", "config"),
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
    from opcert.conformance.plugin.devices import workers_for
    from opcert.conformance.plugin.report_builder import Ledger
    from opcert.conformance.sweeping import sweep_of
    from opcert.reports.formats import terminal
    from opcert.reports.formats.folder import write_report
    from opcert.reports.sweep import sweep_lines

    if workers != "auto" and not workers.isdecimal():
        raise typer.BadParameter(f"should be auto or a number, not {workers!r}", param_hint="-n")
    settings = settings_from(given)
    if not (settings.backend and settings.op and settings.dtype):
        raise InputError("a sweep needs --backend, --op and --dtype")
    if not all("=" in pair for pair in attr or ()):
        raise InputError("--attr: should be NAME=VALUE")
    job = _job(settings)
    attrs = {name.strip(): text for name, _, text in (pair.partition("=") for pair in attr or ())}
    sweeps = {test: sweep_of(test, attrs) for test in job.tests}
    ledger = Ledger(job, None)

    def report(ended: bool) -> "Report":
        plain = ledger.report(ended)
        words = [*settings.arguments(*given), *(f"--attr={k}={v}" for k, v in attrs.items())]
        run = replace(plain.run, command=("opcert", "sweep", *words))
        level = " ".join(["sweep", *(f"{k}={v}" for k, v in sorted(attrs.items()))])
        return replace(plain, run=run, terms=replace(plain.terms, level=level))

    write_report(report(False), settings.out)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    asked = len(os.sched_getaffinity(0)) if workers == "auto" else int(workers)
    ended = False
    with suppress(KeyboardInterrupt):
        for test, one in sweeps.items():
            _follow(job, test, one, workers_for(settings, asked), ledger)
        ended = True
    final = report(ended)
    write_report(final, settings.out)
    print(terminal.render(final, sys.stdout.isatty()))
    for line in (line for result in final.results for line in sweep_lines(result)):
        print(line)
    raise typer.Exit(exit_status(final))


def _job(settings: "Settings") -> "Job":
    """With one test for each backend and each distinct kernel signature that was asked for."""
    from opcert.conformance.planning.plan import prepare
    from opcert.strategies.levels import Level

    whole = {"shard": None, "level": Level.STANDARD, "max_elements": None, "against": None}
    # Without spec files, any built-in operator can be swept.
    whole["catalogue"] = not settings.specs  # type: ignore[assignment]
    job = prepare(settings.model_copy(update=whole), Path.cwd(), lambda job: None)
    job.settings = job.settings.model_copy(update={"shard": settings.shard})
    job.notes.clear()
    distinct = {
        (
            test.target.name,
            test.subject.entry.op,
            *(t.dtype for t in test.subject.entry.tensors),
        ): test
        for test in reversed(job.tests)
        if not test.subject.untestable
    }
    if not distinct:
        why = next((test.subject.untestable for test in job.tests), "there is no such entry")
        raise InputError(
            f"cannot sweep {'/'.join(settings.op)} on {'/'.join(settings.dtype)}: {why}"
        )
    job.tests = list(reversed(distinct.values()))
    return job


def _follow(job: "Job", test: "Test", one: "Sweep", workers: int, ledger: "Ledger") -> None:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    from opcert.conformance.sweeping import share_of, swept

    total = len(share_of(one, job.settings.shard)) * one.size
    if not total:
        raise InputError(f"--shard: this sweep has only {one.chunks} parts")
    console, told = Console(stderr=True), time.monotonic()
    # No refresh thread: workers are forked while the bar is up.
    bar = Progress(console=console, auto_refresh=False, disable=not console.is_terminal)
    with bar, closing(swept(job, test, one, workers)) as deliveries:
        task = bar.add_task(escape(test.id), total=total)
        for delivery in deliveries:
            ledger.add(delivery)
            done = delivery.result.sweep.judged if delivery.result.sweep else 0
            bar.update(task, completed=done, refresh=True)
            if not console.is_terminal and time.monotonic() - told > _LINE_SECONDS:
                print(f"{test.id}: {done / total:.0%}", file=sys.stderr)
                told = time.monotonic()
