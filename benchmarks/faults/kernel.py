"""Declaring the benchmark's kernels, and the backend that runs any one of them.

Every module in the folders here is loaded. A kernel takes the call's inputs by position and its
attributes by name, and `outputs` too if it has a parameter of that name.

A faulty kernel is labelled with its severity, by the rules in benchmarks/README.md.
"""

import importlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from opcert.backends import Backend, Call
from opcert.reports.records import Severity


class Fault(StrEnum):
    OVERFLOW = "an intermediate overflows, or a clamp is off"
    NARROW = "an intermediate is too narrow"
    ATTRIBUTE = "an attribute is mishandled"
    LAYOUT = "layout is ignored"
    RANK = "ranks and unit axes"
    TAIL = "tails and tiles"
    NONFINITE = "NaN and infinity"
    EMPTY = "zero size"
    TIE = "ties and their neighbours"
    SIZE = "size limits, splits between cores"
    SUBNORMAL = "subnormals are flushed"
    STATE = "a cache key is incomplete; a race"
    MEMORY = "an input is changed; memory is overrun"

    @property
    def usual_severity(self) -> Severity:
        if self in (Fault.OVERFLOW, Fault.NONFINITE, Fault.SUBNORMAL):
            return Severity.SPECIAL_VALUES
        return Severity.SMALL if self is Fault.NARROW else Severity.GROSS


@dataclass(frozen=True)
class Kernel:
    #: module.function
    name: str
    function: Callable[..., Any]
    op: str
    #: The main dtypes that it is tested with. A faulty kernel must be caught in each.
    #: "float32>int8" names the output's dtype too.
    dtypes: tuple[str, ...]
    #: None for a sound kernel.
    fault: Fault | None
    #: The worst that the fault has in any of the dtypes. None for a sound kernel.
    severity: Severity | None
    #: Backend declarations, such as strided=True.
    declares: Mapping[str, Any]


_KERNELS: dict[str, Kernel] = {}


def faulty(
    op: str, dtypes: str, fault: Fault | None, severity: Severity | None = None, **declares: Any
) -> Callable[..., Any]:
    """Give `severity` only if it is not the usual one for that kind of fault."""
    label = (severity or fault.usual_severity) if fault else None

    def declare(function: Callable[..., Any]) -> Callable[..., Any]:
        name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        _KERNELS[name] = Kernel(name, function, op, tuple(dtypes.split()), fault, label, declares)
        return function

    return declare


def sound(op: str, dtypes: str, **declares: Any) -> Callable[..., Any]:
    return faulty(op, dtypes, None, **declares)


@cache
def kernels() -> Mapping[str, Kernel]:
    for path in sorted(Path(__file__).parent.glob("*/[!_]*.py"), key=lambda path: path.name):
        importlib.import_module(f"faults.{path.parent.name}.{path.stem}")
    return _KERNELS


class KernelBackend(Backend):
    """`--backend faults.kernel:KernelBackend --option kernel=NAME`, from `benchmarks/`."""

    name = "fault-benchmark"

    def open(self, device: str | None, options: Mapping[str, str]) -> None:
        self.kernel = kernels()[options["kernel"]]
        self.parameters = inspect.signature(self.kernel.function).parameters
        #: For a kernel with a `state` parameter: what it keeps from call to call.
        self.state: dict[Any, Any] = {}
        vars(self).update(self.kernel.declares)

    def supports(self, entry: Any) -> bool:
        return entry.op == self.kernel.op

    def run(self, call: Call) -> Any:
        offered = {"outputs": call.outputs, "state": self.state}
        extras = {name: value for name, value in offered.items() if name in self.parameters}
        with np.errstate(all="ignore"):
            return self.kernel.function(*call.inputs, **call.attrs, **extras)
