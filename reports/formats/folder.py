"""The output folder: every format of the report, side by side, written by one run at a time."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from opcert.reports.files import write_atomically
from opcert.reports.formats import html, json_report, junit, markdown
from opcert.reports.records import Report
from opcert.specs.errors import InputError

#: The formats that are made from `report.json`, with the one that CI acts on first.
RENDERERS: dict[str, Callable[[Report], str]] = {
    junit.NAME: junit.render,
    markdown.NAME: markdown.render,
    html.NAME: html.render,
}
_LOCK = ".lock"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other runs out of the folder. The lock ends with this process, however that ends."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context((folder / _LOCK).open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{folder}: another run is writing here; give another --out") from None
        except OSError as error:
            raise InputError(f"{folder}: cannot be written: {error.strerror}") from None
        yield


def remove_report(folder: Path) -> None:
    """So that an earlier pass cannot be taken for this run's. Stored examples stay."""
    for path in (folder / name for name in (json_report.NAME, *RENDERERS)):
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"{path}: cannot be replaced: {error.strerror}") from None


def write_report(report: Report, folder: Path) -> None:
    write_atomically(folder / json_report.NAME, json_report.render(report))
    write_renderings(report, folder)


def write_renderings(report: Report, folder: Path) -> None:
    for name, render in RENDERERS.items():
        write_atomically(folder / name, render(report))
