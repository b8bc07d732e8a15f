"""The hooks of the process that owns a run. It sends out the plan, and passes on the events.

These hooks turn what pytest says into the engine's events. A job is one pytest item: a test, or one
worker's part of a sweep. xdist calls a worker a node. Under its --dist each, every worker runs
every test, and each of those runs is called a copy.
"""

import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pytest

from opcert.backends.builtin import DEFAULTS
from opcert.conformance.engine.events import (
    Copied,
    Event,
    Finished,
    Lost,
    Reported,
    Selected,
    Started,
)
from opcert.conformance.planning.ahead import close_waiting, templates
from opcert.conformance.planning.plan import Plan
from opcert.conformance.suite import RESULTS, is_of_the_suite, job_of
from opcert.specs.masking import masked


class Controller:
    """A pytest plugin that runs `plan`, and calls `handle` with each event."""

    def __init__(self, plan: Plan, handle: Callable[[Event], None]) -> None:
        self._plan, self._handle = plan, handle
        #: For each device, how many workers it has.
        self._workers_on = [0] * len(plan.settings.device)
        #: Under --dist each, the number of the copy that each worker runs, by its id. Else None.
        self._copy_of: dict[str, int] | None = None
        #: The numbers of the copies that no living worker runs.
        self._free_copies: list[int] = []

    # Before xdist's own hook, which reads the number of workers.
    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        """Fits the number of workers to the devices. With no workers, the tests run here."""
        option, settings = config.option, self._plan.settings
        if asked := getattr(option, "numprocesses", None):
            option.numprocesses = min(settings.workers(asked), option.maxprocesses or sys.maxsize)
            option.tx = ["popen"] * option.numprocesses
        workers = getattr(option, "tx", None) or []
        if getattr(option, "maxschedchunk", 0) is None:
            # Tests differ tenfold in length, so xdist's large first batches leave workers idle. A
            # batch this long can hold one entry on every backend, whose tests share their cases.
            option.maxschedchunk = len(settings.backend or DEFAULTS)
        if not any("*" in worker for worker in workers):  # "4*popen" stands for several
            self._plan.note_unused_devices(len(workers) or 1)
        if not workers or option.dist == "no" or option.collectonly:
            from opcert.conformance.plugin.items import Items  # which imports the whole engine

            config.pluginmanager.register(Items(self._plan, settings.first_device))
        else:
            close_waiting()  # backends that were started here are not needed

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: Sequence[Any]) -> None:
        """Under --dist each, labels the copies: by device if each has its own, or by worker."""
        if config.option.dist == "each" and len(specs) > 1:
            devices, count = self._plan.settings.device, len(specs)
            each_has_a_device = count <= len(set(devices)) == len(devices)
            labels = devices[:count] if each_has_a_device else [spec.id for spec in specs]
            self._handle(Copied(list(map(masked, labels))))
            self._copy_of, self._free_copies = {}, list(range(count))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Gives a new worker the plan, and the device that has the fewest workers."""
        device = None
        if self._workers_on:  # a worker that replaces a dead one takes over its device
            node.opcert_device = self._workers_on.index(min(self._workers_on))
            self._workers_on[node.opcert_device] += 1
            device = self._plan.settings.device[node.opcert_device]
        # How many workers divide the jobs among them. A worker that runs every job shares none.
        sharing = node.workerinput["workercount"]
        if self._copy_of is not None:
            self._copy_of[node.gateway.id] = self._free_copies.pop(0)
            sharing = 1
        node.workerinput["opcert"] = self._pickled_plan, device, sharing
        node.workerinput["opcert_ahead"] = self._plan.backends_to_start_ahead
        node.workerinput["opcert_templates"] = dict(templates)

    @cached_property
    def _pickled_plan(self) -> bytes:
        return pickle.dumps(self._plan)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Frees the device and the copy of a worker that has ended, for one that replaces it."""
        if self._workers_on:
            self._workers_on[node.opcert_device] -= 1
        if self._copy_of is not None:
            self._free_copies.append(self._copy_of[node.gateway.id])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._handle(Selected(list(map(job_of, ids))))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._handle(Selected([item.name for item in session.items]))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._handle(Started(job_of(nodeid)))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Passes on the results that a report carries. A failure with none is a lost job."""
        results = list(map(Reported.unpack, vars(report).pop(RESULTS, ())))
        for reported in results:
            if self._copy_of is not None:
                reported = replace(reported, part=self._copy_of[vars(report)["worker_id"]])
            self._handle(reported)
        if report.failed and not results and is_of_the_suite(report.nodeid):
            self._handle(Lost(job_of(report.nodeid), _why_lost(report)))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._handle(Finished(job_of(nodeid)))


def _why_lost(report: pytest.TestReport) -> str:
    """Why an item failed without a result: an exception in opcert, or its worker's death."""
    for line in report.longreprtext.splitlines():
        if line.startswith("E "):  # as pytest marks the lines of an exception's message
            return f"opcert failed: {line.removeprefix('E').strip()}"
    return "its pytest worker died"
