"""The command that checks one kernel against a PyTorch function: `opcert check`."""

import os
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from opcert.conformance.cli.options import with_options
from opcert.conformance.settings.options import CHECK_OPTIONS
from opcert.specs.errors import InputError
from opcert.specs.imports import long_lived


@with_options(
    *CHECK_OPTIONS,
    reference="The PyTorch function or module, as file.py:name, or a KernelBench problem.",
    dtype="The dtype of the float inputs. Default: float32, or the examples'. May be repeated.",
    device="Where the kernel's tensors are. Default: cuda if there is one, or else cpu.",
    in_process="Run the kernel in opcert's own process, for a debugger.",
)
def check(
    kernel: Annotated[
        str,
        typer.Argument(
            help="file.py:function, package.module:function, or a KernelBench solution.",
            show_default=False,
        ),
    ],
    **given: Any,
) -> None:
    """Check that a kernel computes what a plain PyTorch function does.

    The bounds come from the reference's own steps, so no tolerance is needed. Exit status: 0 no
    fault was found; 1 the kernel is wrong; 2 bad usage; 5 too little could be checked.
    """
    folder = Path.cwd()
    with ExitStack() as stack:
        with long_lived():
            from opcert.conformance.planning.ahead import preload_for, started_ahead

            if not given["in_process"]:
                preload = preload_for(given["reference"], given["backward"])
                stack.enter_context(started_ahead([kernel], folder, preload))
            from opcert.conformance.plugin.output import taken_over

            # A project's settings are for its backends, so they are read only if they are named.
            stack.enter_context(taken_over(given, folder, searching=False))
            from opcert.conformance.checking.run import run_plan
            from opcert.conformance.planning.plan import make_plan
            from opcert.conformance.plugin.report_builder import ReportBuilder, write_unfinished
            from opcert.conformance.settings.loading import load_settings
            from opcert.reports.formats import answer
            from opcert.reports.verdicts import Exit, exit_status

        if len(given["device"] or ()) > 1:
            several = "`opcert run --reference` takes several"
            raise InputError(f"--device: a check takes only one; {several}")
        settings = load_settings(given | {"backend": [kernel]}, folder, searching=False)
        if not settings.reference:
            raise InputError("name the PyTorch function to check against, with --reference")
        # Hypothesis would otherwise leave a folder in the user's project.
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="opcert-"))
        os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", scratch)
        plan = make_plan(settings, folder, after_reading=write_unfinished)
        if sys.stderr.isatty():
            print(f"Checking at the level {plan.level}...", file=sys.stderr)
        builder = ReportBuilder(plan)
        with suppress(KeyboardInterrupt):
            run_plan(plan, builder)
        report = builder.write(ended=True)
    if (status := exit_status(report)) is Exit.USAGE:
        raise InputError(f"the kernel {report.backends[0].error}")
    print(answer.render(report, True, builder.write_error))
    raise typer.Exit(Exit.USAGE if builder.write_error and status is not Exit.FAILED else status)
