"""Shorter forms of the two commonest messages, for opcert's own child alone.

CBOR in Python costs more for each item than a small kernel takes. So a batch of calls is one
pickle, which only the child unpickles, and an ordinary outcome is little more than its bytes.
"""

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from opcert.backends.outcome import Outcome
from opcert.backends.protocol.calls import Data, bytes_of, has_only_outputs
from opcert.specs.call import Call, Case, Layout, Output
from opcert.specs.dtypes import DTYPES, Shape, name_of


def packed_cases(cases: Sequence[Case]) -> Data:
    """The value of a `run`. Plain tuples are pickled several times as quickly as records are."""
    rows = []
    for case in cases:
        call = case.call
        inputs = [None if x is None else (x.shape, name_of(x.dtype)) for x in call.inputs]
        outputs = [(_plain(shape), name_of(dtype)) for shape, dtype in call.outputs]
        layouts = [(_plain(x.strides), int(x.offset)) if x else None for x in case.layouts]
        rows.append((call.entry, inputs, call.attrs, outputs, layouts, case.counts))
    tensors = [bytes_of(array) for case in cases for array in case.arrays]
    return {"pickled": pickle.dumps(rows), "tensors": tensors}


def _plain(numbers: Sequence[int]) -> Shape:
    """Without NumPy's integers, which a backend does not expect."""
    return tuple(map(int, numbers))


def unpacked_cases(value: Data) -> list[Case]:
    """The inverse of `packed_cases`. The inputs are views of the shared memory."""
    cases, tensors = [], iter(value["tensors"])
    for entry, inputs, attrs, outputs, layouts, counts in pickle.loads(value["pickled"]):
        arrays: list[Any] = []
        for item in inputs:
            if item is None:
                arrays.append(None)
            else:
                shape, dtype = item
                arrays.append(np.ndarray(shape, DTYPES[dtype], next(tensors)))
        wanted = [Output(shape, DTYPES[dtype]) for shape, dtype in outputs]
        call = Call(entry, tuple(arrays), attrs, tuple(wanted))
        layouts = [Layout(*layout) if layout else None for layout in layouts]
        cases.append(Case(call, tuple(layouts), counts))
    return cases


def is_ordinary(outcome: Outcome, call: Call) -> bool:
    """Whether the call returned the shapes and dtypes that were asked for, and that is all."""
    returned = tuple([(output.shape, output.dtype) for output in outcome.outputs])
    return returned == call.outputs and has_only_outputs(outcome)


def returned_data(outcome: Outcome, seconds: float) -> list[Any]:
    """The value of `returned`, for an ordinary outcome: its time, and each output's bytes."""
    return [seconds, *map(bytes_of, outcome.outputs)]
