"""The command that checks one kernel against a PyTorch function: `opcert check`."""

import ctypes
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from opcert.conformance.cli.options import with_options
from opcert.conformance.settings.options import CHECK_OPTIONS
from opcert.conformance.starting import started
from opcert.specs.errors import InputError


@with_options(
    *CHECK_OPTIONS,
    reference="The PyTorch function or module, as file.py:name, or a KernelBench problem.",
    dtype="The dtype of the float inputs. Default: float32, or the examples'. May be repeated.",
    device="Where the kernel's tensors are. Default: the GPU if there is one, or else cpu.",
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

    def check_devices() -> None:
        if len(given["device"] or ()) > 1:
            several = "`opcert run --reference` takes several"
            raise InputError(f"--device: a check takes only one; {several}")

    given["backend"], folder = [kernel], Path.cwd()
    # A project's pyproject.toml has settings for its backends, and not for a check. So a settings
    # file is read only if --config names it.
    start = started(given, folder, runs_here=True, searching=False, check_arguments=check_devices)
    with start as settings:
        from opcert.conformance.cli.executing import execute
        from opcert.conformance.planning.plan import make_plan
        from opcert.conformance.recording.heartbeat import CheckProgress
        from opcert.conformance.recording.recorder import write_unfinished

        if not settings.reference:
            raise InputError("name the PyTorch function to check against, with --reference")
        plan = make_plan(settings, folder, after_reading=write_unfinished)
        if sys.stderr.isatty():
            print(f"Checking at the level {plan.level}...", file=sys.stderr)
        with closing(CheckProgress()) as progress:
            if not settings.in_process:  # where it would disturb a debugger
                progress.start()
            conclusion = execute(plan, show=progress.handle)
    print(conclusion.answer(has_page=True))
    if not settings.in_process:
        _exit_without_unloading()
    raise typer.Exit(conclusion.exit_status)


def _exit_without_unloading() -> None:
    """Makes the process end as soon as Python has, before the destructors of C++ libraries.

    PyTorch's take a sixth of a second. No kernel ran in this process, so they can show nothing.
    """
    c_library = ctypes.CDLL(None)
    with suppress(AttributeError):  # only glibc has it
        c_library.on_exit(c_library._exit, None)  # it is called with the exit status
