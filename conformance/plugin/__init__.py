"""The pytest plugin. Unless a run names the suite, it adds its options and does nothing else."""

from pathlib import Path

import pytest

from opcert.conformance.settings.options import OPTIONS, Takes, flag_of

SUITE = Path(__file__).resolve().parents[1]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("opcert", "opcert: conformance of tensor operator kernels")
    for name, option in OPTIONS.items():
        flag = flag_of(name, "opcert-")
        if option.takes is Takes.NOTHING:
            group.addoption(flag, action="store_true", default=None, help=option.help)
        else:
            action = "append" if option.takes is Takes.MANY else "store"
            group.addoption(flag, action=action, metavar=option.metavar, help=option.help)


# Before xdist's own hook, which reads the number of workers.
@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    workerinput = getattr(config, "workerinput", None)
    if workerinput is not None and "opcert" in workerinput:
        from opcert.conformance.plugin.worker import Worker

        config.pluginmanager.register(Worker.remote(workerinput["opcert"]))
    elif workerinput is None and not config.option.help and _names_the_suite(config):
        from opcert.conformance.plugin.controller import start

        start(config)


def _names_the_suite(config: pytest.Config) -> bool:
    # Under xdist the controller collects nothing, so this has to be told from the arguments.
    for argument in config.args:
        target = argument.partition("::")[0]
        if config.option.pyargs and f"{target}.".startswith("opcert.conformance."):
            return True
        if (config.invocation_params.dir / target).resolve() in (
            SUITE,
            SUITE / "suite.py",
            SUITE.parent,
        ):
            return True
    return False
