"""The plan of `opcert sweep`: which entries to sweep, and how to share out their inputs."""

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
from opcert.strategies.levels import Level
from opcert.strategies.sweep import Sweep
from opcert.strategies.valid.space import Space


@dataclass(kw_only=True)
class SweepPlan(Plan):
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
        space = Space(test.entry, operator=test.operator)
        return Sweep(space, {name: _attribute(space, name, v) for name, v in self.attrs.items()})

    def parts(self, test: Test) -> list[range]:
        """The chunks for each worker. Each takes every N-th, as the costly inputs lie together."""
        number, count = self.settings.shard or (1, 1)
        total = self.sweep(test).chunks
        if not (chunks := range(number - 1, total, count)):
            raise InputError(f"--shard: this sweep has only {total} chunks")
        return [chunks[k :: self.workers] for k in range(min(self.workers, len(chunks)))]


def make_sweep_plan(
    settings: Settings, folder: Path, attrs: Mapping[str, str], workers: int, flags: Sequence[str]
) -> SweepPlan:
    """With one test for each backend, operator and set of dtypes. `flags` are the command's own."""
    arguments = settings.arguments(*flags)
    # Without spec files, any built-in operator can be swept.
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
    # This also refuses what cannot be swept, before anything runs.
    sweep_plan.workers = max(len(sweep_plan.parts(test)) for test in sweep_plan.tests)
    return sweep_plan


def _is_in_range(value: float, attr: Attr) -> bool:
    if not attr.magnitudes:
        return False
    low, high = attr.magnitudes
    return low <= (abs(value) if attr.signed else value) <= high


def _attribute(space: Space, name: str, text: str) -> Any:
    """The value that --attr gives as text."""
    if name not in space.options:
        raise InputError(f"--attr: {unknown('attribute', name, space.options)}")
    options, attr = space.options[name], space.operator.domain.attrs[name]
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
