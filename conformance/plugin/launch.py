"""Starting pytest for `opcert run` and `opcert sweep`, without the user's own pytest set-up."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import pytest

from opcert.conformance.planning.plan import Plan
from opcert.conformance.planning.sweep import SweepPlan
from opcert.conformance.plugin.constants import without_local_constants
from opcert.conformance.plugin.controller import Controller
from opcert.conformance.plugin.progress import Progress
from opcert.conformance.suite import FOLDER
from opcert.reports.verdicts import Exit

#: From pytest's exit codes. The rest, such as an interrupt, mean that the run did not finish.
_STATUS = {0: Exit.OK, 4: Exit.USAGE, 5: Exit.NOTHING_CHECKED}
#: Plugins of pytest that would only cost time. The first ends a run with five garbage collections.
#: With tmpdir, xdist would leave a temporary folder for each worker.
_UNUSED = (
    *("unraisableexception", "cacheprovider", "doctest", "junitxml", "pastebin"),
    *("setuponly", "setupplan", "tmpdir", "unittest"),
)


def launch(planner: Callable[[], Plan], workers: str = "1") -> Exit:
    """Make the plan and run it. `workers` is as for pytest's -n; a sweep's plan has its own."""
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory(prefix="opcert-") as scratch:
        # Planning may use Hypothesis, which would otherwise leave a folder in the user's project.
        os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", scratch)
        try:
            with without_local_constants():
                plan = planner()
        except KeyboardInterrupt:
            return Exit.FAILED
        ini = Path(scratch, "pytest.ini")
        ini.write_text("[pytest]\n")
        arguments = [
            *("-c", str(ini), f"--rootdir={FOLDER}", "--noconftest"),
            *("--disable-plugin-autoload", "-p", "opcert.conformance.plugin"),
            *("--assert=plain", "-qq", "--tb=no", "-rN"),
            *(f"-pno:{name}" for name in _UNUSED),
            *("-o", "console_output_style=classic", "--pyargs", "opcert.conformance"),
        ]
        workers = str(plan.workers) if isinstance(plan, SweepPlan) else workers
        if workers != "1":  # one worker beside an idle controller would only be slower
            arguments += "-p", "xdist.plugin", f"-n{workers}"
        if plan.keyword:
            arguments.append(f"-k={plan.keyword}")
        if plan.settings.in_process:
            arguments.append("--capture=no")  # a debugger needs the terminal
        controller = Controller(plan)
        code = pytest.main(arguments, plugins=[controller, Progress(plan)])
    if isinstance(plan, SweepPlan) and controller.report:
        return controller.exit_status(controller.report)
    return _STATUS.get(code, Exit.FAILED)
