"""Taking over the output folder, before anything else can go wrong."""

from argparse import ArgumentParser
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from opcert.conformance.settings.loading import output_folder
from opcert.conformance.settings.options import flag_of
from opcert.reports.formats.folder import claimed, refuse_other_files, remove_report
from opcert.specs.errors import InputError


@contextmanager
def taken_over(given: Mapping[str, Any], folder: Path, searching: bool = True) -> Iterator[None]:
    """From here on, any report in the folder is this run's, even if its settings prove wrong."""
    out = output_folder(given, folder, searching)
    with claimed(out):
        remove_report(out)
        refuse_other_files(out)
        yield


def output_flags(words: Sequence[str], prefix: str = "") -> tuple[dict[str, Any], list[str]]:
    """The flags that decide the output folder, whatever else is wrong. Then the other words."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("out", "config"):
        parser.add_argument(flag_of(name, prefix), dest=name, nargs="?")
    flags, others = parser.parse_known_args(words)
    return vars(flags), others


def remove_earlier_report(out: Path) -> None:
    """For a command that was refused before it could take over its folder."""
    if out.is_dir():
        with suppress(InputError), claimed(out):  # the report of a run in progress is not stale
            remove_report(out)
