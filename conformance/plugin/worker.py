"""The pytest hooks of a process that runs tests: an xdist worker, or the only process."""

import base64
import json
import pickle
from collections.abc import Generator
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from opcert.conformance.certifier import Certifier, Delivery
from opcert.conformance.planning.plan import Job
from opcert.conformance.plugin import SUITE
from opcert.conformance.suite import Conformance, SuiteFolder
from opcert.reference.registry import load_operators


class Worker:
    def __init__(self, job: Job, device: str | None) -> None:
        self.job, self.certifier = job, Certifier(job, device)

    @classmethod
    def remote(cls, parcel: tuple[bytes, str | None]) -> "Worker":
        # From the controller, which runs any code it likes in this process in any case.
        job: Job = pickle.loads(parcel[0])
        if not job.folder.is_dir():  # another machine, on which paths count from our own folder
            job.folder = Path.cwd()
        for path in job.settings.operators:
            load_operators(job.folder / path)
        return cls(job, parcel[1])

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(
        self, path: Path, parent: pytest.Collector
    ) -> pytest.Collector | None:
        if path.resolve() != SUITE:
            return None
        return SuiteFolder.from_parent(parent, path=path, make=self._items)

    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        # pytest takes an existing path after --opcert-out, say, for a test path while it looks
        # for its settings. In opcert's checkout it would then miss `testpaths`, and collect all.
        unnamed = config.args_source is pytest.Config.ArgsSource.INVOCATION_DIR
        return True if unnamed and not collection_path.resolve().is_relative_to(SUITE) else None

    def _items(self, parent: pytest.Collector) -> list[pytest.Item]:
        items: list[pytest.Item] = []
        for test in self.job.tests:
            if not test.subject.untestable:
                item = Conformance.from_parent(parent, name=test.id)
                item.test, item.certify = test, self.certifier.certify
                item.out, item.require_all = (
                    str(self.job.settings.out),
                    self.job.settings.require_all,
                )
                items.append(item)
        return items

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, Conformance) and item.delivery:
            # One string: xdist aborts on anything that it cannot serialise.
            vars(report)["opcert"], item.delivery = pack(item.delivery), None
        return report

    def pytest_unconfigure(self) -> None:
        self.certifier.close()


@cache
def _adapter() -> TypeAdapter[Delivery]:
    return TypeAdapter(Delivery)


def pack(delivery: Delivery) -> str:
    examples = {name: base64.b64encode(data).decode() for name, data in delivery.examples.items()}
    rest = _adapter().dump_python(replace(delivery, examples={}), mode="json")
    return json.dumps([rest, examples])


def unpack(text: str) -> Delivery:
    rest, examples = json.loads(text)
    decoded = {name: base64.b64decode(data) for name, data in examples.items()}
    return replace(_adapter().validate_python(rest), examples=decoded)
