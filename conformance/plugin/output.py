"""Taking over the output folder, before anything else can go wrong."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from opcert.conformance.settings.loading import output_folder
from opcert.reports.formats.folder import claimed, remove_report


@contextmanager
def taken_over(given: Mapping[str, Any], folder: Path) -> Iterator[None]:
    """From here on, any report in the folder is this run's, even if its settings prove wrong."""
    out = output_folder(given, folder)
    with claimed(out):
        remove_report(out)
        yield
