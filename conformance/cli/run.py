"""`opcert run`: a thin front to pytest that keeps the user's own pytest set-up out."""

import os
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

from opcert.conformance.cli.options import with_options
from opcert.conformance.settings.options import OPTIONS, flag_of
from opcert.reports.verdicts import Exit

#: From pytest's exit codes. The rest, such as an interrupt, mean that the run did not finish.
_STATUS = {0: Exit.OK, 4: Exit.USAGE, 5: Exit.NOTHING_CHECKED}


@with_options(*OPTIONS)
def run(
    workers: Annotated[
        str | None, typer.Option("-n", metavar="auto|N", help="Run this many tests at once.")
    ] = None,
    keyword: Annotated[
        str | None,
        typer.Option("-k", metavar="EXPRESSION", help="Only tests that pytest -k selects."),
    ] = None,
    **given: Any,
) -> None:
    """Certify backends against spec files."""
    import pytest

    from opcert.conformance.plugin.controller import FRONT
    from opcert.conformance.plugin.progress import Progress

    if workers not in (None, "auto", "logical") and not str(workers).isdecimal():
        raise typer.BadParameter(f"should be auto or a number, not {workers!r}", param_hint="-n")
    if workers is None and len(given["device"] or ()) > 1 and not given["in_process"]:
        workers = "auto"
    arguments = [
        flag_of(name, "opcert-") + ("" if item is True else f"={item}")
        for name, value in given.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None and item is not False
    ]
    if workers not in (None, "1"):  # one worker beside an idle controller would only be slower
        arguments.append(f"-n{workers}")
    if keyword:
        arguments.append(f"-k={keyword}")
    if given["in_process"]:
        arguments.append("--capture=no")  # a debugger needs the terminal
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory(prefix="opcert-") as scratch:
        ini = Path(scratch, "pytest.ini")
        ini.write_text("[pytest]\n")
        os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = scratch
        code = pytest.main(
            [
                *("-c", str(ini), f"--rootdir={Path(__file__).parents[1]}", "--noconftest"),
                *("--disable-plugin-autoload", "-p", "xdist.plugin"),
                *("-p", "opcert.conformance.plugin"),
                *("-p", "no:cacheprovider", "--assert=plain", "-qq", "--tb=no", "-rN"),
                *("-o", "console_output_style=classic"),
                *("--pyargs", "opcert.conformance", *arguments),
            ],
            plugins=[ModuleType(FRONT), Progress(undisturbed=given["in_process"])],
        )
    raise typer.Exit(_STATUS.get(code, Exit.FAILED))
