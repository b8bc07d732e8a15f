"""A run whose reference is a PyTorch function, and whose backends are kernels for it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from opcert.conformance.settings.options import Settings
from opcert.reference.registry import use_traced
from opcert.specs.errors import InputError
from opcert.specs.imports import long_lived

if TYPE_CHECKING:
    from opcert.conformance.pairs.declaration import Declaration

#: A case is slow if it costs more than this many elements.
_SLOW_COST = 1 << 14


def with_pair(settings: Settings, folder: Path) -> Settings:
    """With the reference traced, if there is one. Its operator is known from then on."""
    if not settings.reference:
        if settings.inputs or settings.backward:
            raise InputError("--inputs and --backward need a --reference")
        return settings
    if settings.pair:
        return using(settings, settings.pair)
    if settings.specs or settings.catalogue:
        raise InputError("--reference takes the place of --specs and --catalogue")
    with long_lived():  # and only now, since it imports PyTorch
        from opcert.conformance.pairs.backend import interpret_on_cpu
        from opcert.conformance.pairs.declaration import Declaration

    if settings.in_process:
        interpret_on_cpu(next(iter(settings.device), None))
    terms = next(iter(settings.dtype), None), settings.backward, settings.max_elements
    return using(settings, Declaration(settings.reference, settings.inputs, None, *terms, folder))


def using(settings: Settings, pair: "Declaration") -> Settings:
    use_traced(pair.operator)
    return replace(settings, pair=pair)


def has_only_slow_cases(settings: Settings) -> bool:
    """Such a check has a budget of work, unless it is given one of time."""
    return settings.pair is not None and settings.pair.domain.least_cost > _SLOW_COST
