"""Declaring a re-enacted bug, the backend that has it, and the check that it is a real fault.

From `benchmarks/`, `python -m reported.bug [FOLDER.MODULE]` runs each bug on its witness. That
uses none of opcert's cases, and prints only the bugs whose witness does not show them.
"""

import importlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scoring import entry_of

from opcert.backends import Call
from opcert.backends.numpy import NumpyBackend
from opcert.conformance.api.call import what_is_wrong
from opcert.reference.definition import with_operator
from opcert.reference.entries import completed
from opcert.reference.evaluation import expect
from opcert.reference.registry import declared_for
from opcert.specs.call import Case, Output


class Crash(RuntimeError):
    """Stands for the abort, the failed launch or the hang in a report."""


@dataclass(frozen=True)
class Bug:
    #: folder.module.function
    name: str
    #: Gets the inputs, the attributes and a copy of the right outputs. Gives None where the bug
    #: does not show. Otherwise it gives all the outputs, or raises Crash.
    function: Callable[..., Any]
    op: str
    #: Of the main input. "float32>int8" names the output's dtype too.
    dtype: str
    #: The address of the report.
    source: str
    #: Gives inputs and attributes that show the bug.
    witness: Callable[[], tuple[list[Any], dict[str, Any]]]
    #: Backend declarations, such as strided=True.
    declares: Mapping[str, Any]


_BUGS: dict[str, Bug] = {}


def reported(op, dtype, source, witness, **declares):
    def declare(function):
        name = f"{function.__module__.partition('.')[2]}.{function.__name__}"
        _BUGS[name] = Bug(name, function, op, dtype, source, witness, declares)
        return function

    return declare


def bugs(*modules):
    paths = sorted(Path(__file__).parent.glob("*/[!_]*.py"))
    found = [f"{path.parent.name}.{path.stem}" for path in paths]
    for name in modules or found:
        importlib.import_module(f"reported.{name}")
    return _BUGS


class BugBackend(NumpyBackend):
    """`--backend reported.bug:BugBackend --option kernel=NAME`, from `benchmarks/`."""

    name = "reported-bug"
    strided = False

    def open(self, device, options):
        self.bug = bugs(options["kernel"].rpartition(".")[0])[options["kernel"]]
        vars(self).update(self.bug.declares)

    def supports(self, entry):
        return entry.op == self.bug.op

    def run(self, call):
        right = [np.array(output) for output in super().run(call)]
        with np.errstate(all="ignore"):
            wrong = self.bug.function(call.inputs, call.attrs, [y.copy() for y in right])
        return right if wrong is None else wrong


def shows_on_its_witness(bug):
    inputs, attrs = bug.witness()
    listed = entry_of(bug.op, bug.dtype)
    operator = declared_for(listed)
    entry = completed(listed, operator)
    rights = expect(with_operator(Case.of(Call(entry, tuple(inputs), attrs, ())), operator))
    call = Call(entry, tuple(inputs), attrs, tuple(Output(y.shape, y.dtype) for y in rights))
    backend = BugBackend()
    backend.open(None, {"kernel": bug.name})
    try:
        return bool(what_is_wrong(call, backend.run(call), "standard", ()))
    except Crash:
        return True


def main(modules):
    silent = [name for name, bug in bugs(*modules).items() if not shows_on_its_witness(bug)]
    print(f"{len(_BUGS) - len(silent)} of {len(_BUGS)} show on their witness", *silent, sep="\n")
    sys.exit(bool(silent))


if __name__ == "__main__":
    importlib.import_module("reported.bug").main(
        sys.argv[1:]
    )  # the modules declare their bugs there
