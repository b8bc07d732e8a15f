"""The output folder of `check_kernel`, which many checks may share, in turn or at once.

Each check has a report of its own in failed/NAME or passed/NAME, and replaces only that one. The
report at the top is a copy: of a check that failed, if there is one, and otherwise of the latest.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from opcert.conformance.pairs.calling.functions import Function, identity_of, name_of_function
from opcert.reports.files import slug
from opcert.reports.formats import json_report
from opcert.reports.formats.folder import (
    claimed,
    in_turn,
    is_own_file,
    refuse_other_files,
    remove_report,
    write_report,
)
from opcert.reports.records import Failure, Report
from opcert.reports.verdicts import Exit, exit_status

_FAILED, _PASSED = "failed", "passed"
#: The settings that say what is checked, and so are part of a check's name. The others, such as the
#: seed, are not: a later run with another seed replaces the report.
_SUBJECT = ("dtype", "device", "backward")
#: For each name, the different checks of this process that have it. They are numbered from 1. Two
#: closures of one function get the same name, for example, and must not share a report.
_namesakes: defaultdict[str, list[object]] = defaultdict(list)


class SharedFolder:
    """One check's handle on the shared folder. Call `begin` before the check, and `write` after."""

    def __init__(
        self,
        kernel: Function,
        reference: Function,
        inputs: Any,
        limits: str,
        given: Mapping[str, Any],
    ) -> None:
        """Works out the check's name, from `check_kernel`'s arguments and the current pytest test.

        The name is the same in every run, so that a check finds its own last report.
        """
        self._out = Path(given["out"]).expanduser()
        test = os.environ.get("PYTEST_CURRENT_TEST", "")
        subject = [_kinds_of(inputs), limits, *(given[name] for name in _SUBJECT)]
        key = repr([test, identity_of(kernel), identity_of(reference), subject])
        digest = hashlib.sha256(key.encode()).hexdigest()[:10]
        name = f"{slug(name_of_function(kernel), 40)}-{digest}"
        namesakes = _namesakes[f"{self._out.resolve()}/{name}"]
        check = kernel, reference, repr(given)
        if check not in namesakes:
            namesakes.append(check)
        #: The name of this check's own folder, below failed/ or passed/.
        self._name = f"{name}-{namesakes.index(check) + 1}"

    def begin(self) -> None:
        """Removes this check's last report, so that an earlier pass is not taken for its own."""
        with self._held():
            for folder in (self._out / group / self._name for group in (_FAILED, _PASSED)):
                remove_report(folder)
                with suppress(OSError):  # it holds a user's file, or was never made
                    folder.rmdir()
            self._show(self._some_failure())

    def write(self, report: Report) -> Path:
        """Writes the check's report, updates the one at the top, and gives the check's folder.

        The example files stay in the examples folder at the top, which all checks share.
        """
        has_passed = exit_status(report) is Exit.OK
        own = self._out / (_PASSED if has_passed else _FAILED) / self._name
        with self._held():
            write_report(_moved(report, self._out, own), own)
            self._show((self._some_failure() if has_passed else None) or report)
        return own

    @contextmanager
    def _held(self) -> Iterator[None]:
        """Waits for the other checks to finish writing, and then locks the folder."""
        with in_turn(self._out), claimed(self._out):
            yield

    def _some_failure(self) -> Report | None:
        """The first report in failed/, with paths relative to the top. None if there is none."""
        files = sorted((self._out / _FAILED).glob(f"*/{json_report.NAME}"))
        file = next(filter(is_own_file, files), None)
        return _moved(json_report.read_report(file), file.parent, self._out) if file else None

    def _show(self, report: Report | None) -> None:
        """Makes this the report at the top of the folder. With None, the top has no report."""
        remove_report(self._out)
        refuse_other_files(self._out)
        if report:
            write_report(report, self._out)


def _kinds_of(inputs: Any) -> object:
    """The shapes and dtypes of example inputs, and any plain scalars, for a check's name.

    The values of tensors are ignored, since they may be random in each run.
    """
    if isinstance(inputs, list | tuple):
        return list(map(_kinds_of, inputs))
    if hasattr(inputs, "shape"):
        return inputs.shape, inputs.dtype
    return inputs if isinstance(inputs, str | int | float) else type(inputs).__name__


def _moved(report: Report, source: Path, target: Path) -> Report:
    """A copy of a report for the folder `target`. Its paths were relative to `source`."""

    def rebased(path: str | None) -> str | None:
        return path and os.path.relpath(source / path, target)

    def moved(failure: Failure) -> Failure:
        return replace(failure, example=rebased(failure.example))

    results = (replace(one, failures=tuple(map(moved, one.failures))) for one in report.results)
    run = replace(report.run, out=str(target), folder=rebased(report.run.folder))
    return replace(report, run=run, results=tuple(results))
