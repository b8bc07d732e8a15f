"""The pytest plugin. Unless a run names the suite, it adds its options and does nothing else.

The suite is ../suite.py, which a user names with `pytest --pyargs opcert.conformance`. The plugin
is thin: pytest and xdist are the pool of workers, and ../engine/ runs the tests.

The controller is the process in which pytest was started. With -n, xdist starts workers, and gives
each a dict called `workerinput`. Without -n, the controller runs the tests itself.

controller.py  the controller's hooks: it sends out the plan, and passes on the events
items.py       the hooks of each process that runs tests
reporting.py   the report and the exit status, where the user has started pytest
pool.py        starting pytest, where the user has started `opcert run` or `opcert sweep`
forked_workers.py  the workers of such a command, which are forked from it to start quickly
"""

import os
import shlex
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from opcert.conformance.settings.options import OPTIONS, flag_of

_SUITE = Path(__file__).resolve().parents[1]
#: Is in pytest's stash once pytest has accepted its command line and called `pytest_configure`.
_IS_CONFIGURED = pytest.StashKey[bool]()
#: With one of these, pytest was never going to run a test.
_NO_RUN = {"-h", "--help", "-V", "--version", "--co", "--collect-only"}


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    """Adds each of opcert's options to pytest, as --opcert-NAME."""
    # The clean-up is added here, since no later hook is called if pytest refuses its command line.
    if config := pluginmanager.get_plugin("pytestconfig"):
        config.add_cleanup(partial(_remove_report_if_refused, config))
    group = parser.getgroup("opcert", "opcert: conformance of tensor operator kernels")
    for name, option in OPTIONS.items():
        flag = flag_of(name, "opcert-")
        if option.metavar is None:
            group.addoption(flag, action="store_true", default=None, help=option.help)
        else:
            action = "append" if option.repeats else "store"
            group.addoption(flag, action=action, metavar=option.metavar, help=option.help)


# Before xdist's own hook, which reads the number of workers.
@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    """Sets this process up as a worker or as the controller, if the run is one of opcert's."""
    config.stash[_IS_CONFIGURED] = True
    workerinput = getattr(config, "workerinput", None)
    if workerinput is not None and "opcert" in workerinput:
        _add_worker(config, workerinput)
    elif workerinput is None and not config.option.help:
        folder = config.invocation_params.dir
        if _names_the_suite(config.args, config.option.pyargs, folder):
            _add_controller(config)


def _remove_report_if_refused(config: pytest.Config) -> None:
    """Removes the earlier report, if a run of the suite stopped before it was configured.

    That happens with a bad command line or conftest.py. An old pass must not look like its result.
    """
    if _IS_CONFIGURED in config.stash:
        return
    words, folder = list(config.invocation_params.args), config.invocation_params.dir
    # pytest also takes arguments from these two places.
    with suppress(ValueError):  # these may be what pytest could not parse
        words[:0] = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
        words[:0] = config.getini("addopts")
    words = list(map(str, words))
    if _NO_RUN.isdisjoint(words) and _names_the_suite(words, True, folder):
        from opcert.conformance.recording.output import output_flags, remove_earlier_report
        from opcert.conformance.settings.loading import output_folder

        remove_earlier_report(output_folder(output_flags(words, "opcert-")[0], folder))


def _add_worker(config: pytest.Config, workerinput: dict[str, Any]) -> None:
    """Starts the backends' processes early, and registers the hooks that run tests.

    `Controller.pytest_configure_node` has put the "opcert" keys in `workerinput`.
    """
    from opcert.specs.imports import long_lived

    with long_lived():
        from opcert.conformance.planning.ahead import started_ahead, templates

        templates.update(workerinput["opcert_templates"])
        stack = ExitStack()
        config.add_cleanup(stack.close)
        stack.enter_context(started_ahead(workerinput["opcert_ahead"], Path.cwd()))
        from opcert.conformance.plugin.items import Items

        config.pluginmanager.register(Items.remote(*workerinput["opcert"]))


def _add_controller(config: pytest.Config) -> None:
    """Makes the plan from pytest's options, and registers the hooks that own the run."""
    from opcert.specs.imports import long_lived

    with long_lived():
        from opcert.conformance.plugin.controller import Controller
        from opcert.conformance.plugin.reporting import Reporting, plan_from_options

    # `opcert run` and `opcert sweep` bring a controller of their own.
    if not any(isinstance(p, Controller) for p in config.pluginmanager.get_plugins()):
        plan = plan_from_options(config)
        reporting = Reporting(plan)
        config.pluginmanager.register(reporting)
        config.pluginmanager.register(Controller(plan, reporting.recorder.handle))


def _names_the_suite(arguments: Sequence[str], as_modules: bool, folder: Path) -> bool:
    """Whether an argument names the suite: as a path, or with `as_modules` as a module."""
    # Under xdist the controller collects nothing, so only the arguments can tell.
    for argument in arguments:
        target = argument.partition("::")[0]
        if as_modules and f"{target}.".startswith("opcert.conformance."):
            return True
        if (folder / target).resolve() in (_SUITE, _SUITE / "suite.py", _SUITE.parent):
            return True
    return False
