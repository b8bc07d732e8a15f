"""The plan of `opcert sweep`: which entries to sweep, and how to share out their inputs.

A sweep tests an elementwise operator on every possible input. The inputs are split into numbered
chunks, and each chunk is one case. The chunks are divided first among the shards, and then among
the workers. One worker's chunks are its part.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from opcert.conformance.planning.plan import Plan, Test, make_plan
from opcert.conformance.settings.options import Settings
from opcert.reference.domain.forms import Attr
from opcert.specs.errors import InputError, unknown
from opcert.strategies.effort import Level
from opcert.strategies.sweep import Sweep
from opcert.strategies.valid.space import Space


@dataclass(kw_only=True)
class SweepPlan(Plan):
    """A plan whose jobs are not tests. Job k is to run part k of every test."""

    #: The attributes, as the user typed them.
    attrs: Mapping[str, str]
    #: Each worker takes one part of every test.
    workers: int
    #: The other flags of the command.
    arguments: Sequence[str]

    @property
    def level(self) -> str:
        return " ".join(["sweep", *(f"{name}={text}" for name, text in sorted(self.attrs.items()))])

    @property
    def command(self) -> tuple[str, ...]:
        attrs = (f"--attr={name}={text}" for name, text in self.attrs.items())
        return "opcert", "sweep", *self.arguments, *attrs

    @property
    def jobs(self) -> list[str]:
        return [f"part{k}" for k in range(self.workers)]

    @property
    def inputs(self) -> int:
        """How many inputs this shard has, over all tests."""
        return sum(self.sweep(test).size * sum(map(len, self.parts(test))) for test in self.tests)

    def sweep(self, test: Test) -> Sweep:
        """The inputs of one test, with the attributes of --attr. Raises if it cannot be swept."""
        space = Space(test.entry, operator=test.operator)
        return Sweep(space, {name: _attribute(space, name, v) for name, v in self.attrs.items()})

    def parts(self, test: Test) -> list[range]:
        """The chunk numbers of each worker, in this shard. A small sweep may have fewer parts.

        Two workers get 0, 2, 4... and 1, 3, 5..., because the costly inputs lie next to each other.
        """
        number, count = self.settings.shard or (1, 1)
        total = self.sweep(test).chunks
        if not (chunks := range(number - 1, total, count)):
            raise InputError(f"--shard: this sweep has only {total} chunks")
        return [chunks[k :: self.workers] for k in range(min(self.workers, len(chunks)))]


def make_sweep_plan(
    settings: Settings, folder: Path, attrs: Mapping[str, str], workers: int, flags: Sequence[str]
) -> SweepPlan:
    """A plan with one test for each backend, operator and set of dtypes.

    `flags` are the names of the options that `opcert sweep` takes, to record its command line.
    """
    arguments = settings.arguments(*flags)
    # Without spec files, any built-in operator can be swept. The other settings here mean nothing
    # to a sweep, and may have come from a settings file.
    settings = replace(
        settings,
        catalogue=not settings.specs,
        level=Level.STANDARD,
        max_elements=None,
        against=None,
        baseline=None,
    )
    # A shard of a sweep has every test, and a part of the inputs.
    plan = make_plan(replace(settings, shard=None), folder)
    # Entries with the same operator and dtypes have the same inputs, so only the first is swept.
    distinct: dict[object, Test] = {}
    for test in (test for test in plan.tests if not test.untestable):
        dtypes = [tensor.dtype for tensor in test.entry.tensors]
        distinct.setdefault((test.backend, test.entry.op, *dtypes), test)
    if not distinct:
        why = next((test.untestable for test in plan.tests), "there is no such entry")
        raise InputError(
            f"cannot sweep {'/'.join(settings.op)} on {'/'.join(settings.dtype)}: {why}"
        )
    plan = replace(plan, settings=settings, tests=list(distinct.values()), notes=[])
    sweep_plan = SweepPlan(**vars(plan), attrs=attrs, workers=workers, arguments=arguments)
    # No more workers than there are parts. `parts` also raises for what cannot be swept.
    sweep_plan.workers = max(len(sweep_plan.parts(test)) for test in sweep_plan.tests)
    return sweep_plan


def _is_in_range(value: float, attr: Attr) -> bool:
    """Whether a float attribute takes this value. False if it takes only its listed options."""
    if not attr.magnitudes:
        return False
    low, high = attr.magnitudes
    return low <= (abs(value) if attr.signed else value) <= high


def _attribute(space: Space, name: str, text: str) -> Any:
    """The value of an attribute, from its text in --attr. Raises if the entry does not take it."""
    if name not in space.options:
        raise InputError(f"--attr: {unknown('attribute', name, space.options)}")
    options, attr = space.options[name], space.operator.domain.attrs[name]
    # A float may also be any value in the attribute's range, unless the entry fixes it.
    if isinstance(options[0], float):
        with suppress(ValueError), np.errstate(over="ignore"):
            value = float(np.float32(text))
            if value in options or (name not in space.fixed and _is_in_range(value, attr)):
                return value
    for option in options:
        if str(option).lower() == text.strip().lower():
            return option
    sizes = " or a size from {:g} to {:g}".format(*attr.magnitudes) if attr.magnitudes else ""
    raise InputError(
        f"--attr: {name} is one of {', '.join(map(str, options))}{sizes}, not {text!r}"
    )
