"""The output folder: every format of the report, side by side, written by one run at a time."""

import fcntl
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from opcert.reports.files import write_atomically
from opcert.reports.formats import html, json_report, junit, markdown
from opcert.reports.records import Report
from opcert.specs.errors import InputError

#: The formats that are made from `report.json`. junit.xml is written first, since CI acts on it.
RENDERERS: dict[str, Callable[[Report], str]] = {
    junit.NAME: junit.render,
    markdown.NAME: markdown.render,
    html.NAME: html.render,
}
#: How each file of a report begins, in every release. Any other file of that name is the user's.
_BEGINNINGS = {
    json_report.NAME: rb'\s*\{\s*"format_version":\s*\d+,\s*"verdicts":',
    junit.NAME: rb'<\?xml [^>]*>\s*<testsuites name="opcert" ',
    markdown.NAME: rb"## opcert conformance report\s",
    html.NAME: rb"(?s)\s*<!doctype html>.*default-src 'none'.*<title>Conformance report",
}
_BEGINNING_BYTES = 4096


def claimed(folder: Path) -> AbstractContextManager[None]:
    """Lock the folder for one run. Raises InputError at once if another run has the lock.

    The system releases the lock when this process ends, even after a crash.
    """
    return _locked(folder, ".lock", fcntl.LOCK_EX | fcntl.LOCK_NB)


def in_turn(folder: Path) -> AbstractContextManager[None]:
    """Wait for a second lock on the folder, so that brief writers queue up and do not fail.

    `check_kernel` takes this lock before `claimed`, since several processes may share its folder.
    """
    return _locked(folder, ".turn", fcntl.LOCK_EX)


@contextmanager
def _locked(folder: Path, name: str, how: int) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context((folder / name).open("a"))
            fcntl.flock(lock, how)
        except BlockingIOError:
            raise InputError(f"{folder}: another run is writing here; give another --out") from None
        except OSError as error:
            raise InputError(f"{folder}: cannot be written: {error.strerror}") from None
        yield


def is_own_file(path: Path) -> bool:
    """Whether opcert wrote this file, judged by how it begins. Its name is in `_BEGINNINGS`."""
    try:
        if path.is_symlink() or not path.is_file():
            return False
        with path.open("rb") as file:
            return bool(re.match(_BEGINNINGS[path.name], file.read(_BEGINNING_BYTES)))
    except OSError:
        return False


def refuse_other_files(folder: Path, names: Iterable[str] = _BEGINNINGS) -> None:
    """Raise InputError if a file with one of these names exists, and opcert did not write it."""
    for path in (folder / name for name in names):
        if os.path.lexists(path) and not is_own_file(path):
            why = "opcert did not write this, and will not replace it"
            raise InputError(f"{path}: {why}; move it, or use another folder")


def remove_report(folder: Path) -> None:
    """Delete an earlier run's report, so that its pass cannot be taken for this run's.

    Examples and the user's files stay.
    """
    for path in filter(is_own_file, (folder / name for name in _BEGINNINGS)):
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"{path}: cannot be replaced: {error.strerror}") from None


def page_line(report: Report, write_error: str | None) -> str:
    """For the terminal: where the report's page is, or why it could not be written."""
    return f"ERROR: {write_error}" if write_error else f"Report: {Path(report.run.out, html.NAME)}"


def write_report(report: Report, folder: Path) -> None:
    refuse_other_files(folder)
    write_atomically(folder / json_report.NAME, json_report.render(report))
    write_renderings(report, folder)


def write_renderings(report: Report, folder: Path) -> None:
    """Write every format except report.json."""
    refuse_other_files(folder, RENDERERS)
    for name, render in RENDERERS.items():
        write_atomically(folder / name, render(report))
