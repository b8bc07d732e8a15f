"""The source of tests that the settings ask for."""

from pathlib import Path

from opcert.conformance.settings.options import Settings
from opcert.conformance.sources.source import Source
from opcert.conformance.sources.spec_files import SpecFiles
from opcert.specs.errors import InputError
from opcert.specs.imports import long_lived


def source_for(settings: Settings, folder: Path) -> Source:
    """A `PairSource` if there is a --reference, or else `SpecFiles`. Paths start at `folder`."""
    if not settings.reference:
        if settings.inputs or settings.backward:
            raise InputError("--inputs and --backward need a --reference")
        return SpecFiles()
    if settings.specs or settings.catalogue:
        raise InputError("--reference takes the place of --specs and --catalogue")
    with long_lived():  # imported only here, since it imports PyTorch
        from opcert.conformance.sources.pair import PairSource

    return PairSource.named(settings.reference, settings, folder)
