"""Taking over the output folder: locking it, and removing the report of an earlier run.

This is done before anything else can go wrong, so that an old pass is never taken for the result of
a run that failed to start.
"""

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
    """Locks the output folder for the block, and removes its earlier report.

    Raises if another run has the folder, or if a report would replace a file of the user's. The
    arguments are as for `load_settings`, but they need not be valid.
    """
    out = output_folder(given, folder, searching)
    with claimed(out):
        remove_report(out)
        refuse_other_files(out)
        yield


def output_flags(words: Sequence[str], prefix: str = "") -> tuple[dict[str, Any], list[str]]:
    """Picks --out and --config from a command line that may be wrong in any other way.

    Gives their values by name, with None for one that is absent, and the remaining words.
    """
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("out", "config"):
        parser.add_argument(flag_of(name, prefix), dest=name, nargs="?")
    flags, others = parser.parse_known_args(words)
    return vars(flags), others


def remove_earlier_report(out: Path) -> None:
    """Removes a folder's report, for a command that was refused before it could take it over."""
    if out.is_dir():
        with suppress(InputError), claimed(out):  # the report of a run in progress is not stale
            remove_report(out)
