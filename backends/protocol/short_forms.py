"""Faster encodings of the two commonest messages, used only with opcert's own child process.

Encoding one CBOR item in Python can take longer than a small kernel does. So a batch of calls is
sent as one pickle, and an ordinary outcome as little more than its bytes. Only the child unpickles,
so a corrupted child cannot run code in opcert.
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
    """The cases as the value of a `run`: a pickled description, and the bytes of each tensor.

    The description has plain tuples, which are pickled several times as quickly as records are.
    """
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
