"""The reference as a backend. It shows that opcert does not fail a right kernel."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from opcert.backends.base import Backend
from opcert.reference.definition import with_operator
from opcert.reference.evaluation import expect
from opcert.reference.registry import load_operators, operators
from opcert.specs.call import Call, Case


class NumpyBackend(Backend):
    name = "numpy"
    strided = True

    def open(self, device: str | None, options: Mapping[str, str]) -> None:
        for path in filter(None, options.get("operators", "").split(os.pathsep)):
            load_operators(Path(path))

    def describe(self) -> dict[str, str]:
        return {"device": "cpu", "numpy": np.__version__, "ml_dtypes": ml_dtypes.__version__}

    def run(self, call: Call) -> Any:
        case = with_operator(Case.of(call), operators()[call.op])
        return [output.values for output in expect(case)]
