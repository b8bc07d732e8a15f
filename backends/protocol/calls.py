"""Converting entries, cases and outcomes to and from the plain data of a message.

`x_data` makes the data for an x, and `x_from` is its inverse. The inverse for an outcome is in
../process/replies.py, since it has to be validated. docs/reference/protocol.md lists the keys. A
tensor's *slot* is the position of the entry's input or output that it belongs to.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from math import prod
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from opcert.backends.outcome import Outcome, OutcomeKind
from opcert.specs.call import Call, Case, Layout, Output, output_slots
from opcert.specs.dtypes import DTYPES, Array, DType, name_of
from opcert.specs.entry import AttrSpec, Entry, TensorSpec

Data = dict[str, Any]
_Record = TypeVar("_Record")

#: The most bytes in a reply, apart from its tensors.
MOST_BYTES = 1 << 20
#: Twice the widest dtype's, so that an output of a wrong dtype or shape can still be shown.
_MOST_BYTES_OF_AN_ELEMENT = 16
#: The fields of an outcome that cross as they are. Each is left out unless it is set.
_PLAIN_FIELDS = (
    "message",
    "log",
    "changed",
    "wrong_nesting",
    "stray_access",
    "race",
    "alternative_cause",
    "overwritten",
    "work",
    "compiles",
    "wraps_when_large",
    "fails_when_large",
    "untried_when_large",
    "remark",
)
#: Gives all the fields of an outcome that are sent, except its kind, its outputs and its time.
_remarks_of = attrgetter(*_PLAIN_FIELDS, "alternatives", "unwritten", "sharing", "launches")


def most_bytes_for(case: Case) -> int:
    """The most bytes that one set of a case's outputs may take in a reply."""
    elements = sum(prod(output.shape) for output in case.call.outputs)
    return MOST_BYTES + _MOST_BYTES_OF_AN_ELEMENT * elements


def dtype_named(name: str) -> DType | None:
    """The dtype of this name: one of opcert's, or any NumPy dtype that a wrong kernel returns.

    None for an unknown name, and for a dtype that contains Python objects, which are pointers.
    """
    if name in DTYPES:
        return DTYPES[name]
    try:
        dtype = np.dtype(name)
    except (TypeError, ValueError, SyntaxError):
        return None
    return dtype if name_of(dtype) == name and not dtype.hasobject else None


def entry_data(entry: Entry) -> Data:
    return vars(entry) | {
        "inputs": [vars(spec) if spec else None for spec in entry.inputs],
        "outputs": [vars(spec) if spec else None for spec in entry.outputs],
        "attrs": [vars(attr) for attr in entry.attrs],
    }


def entry_from(data: Data) -> Entry:
    return _record(
        Entry,
        data,
        inputs=tuple(map(_tensor_spec_from, data["inputs"])),
        outputs=tuple(map(_tensor_spec_from, data["outputs"])),
        attrs=tuple(_record(AttrSpec, attr) for attr in data["attrs"]),
    )


def _tensor_spec_from(data: Data | None) -> TensorSpec | None:
    if data is None:
        return None
    sizes = None if data["sizes"] is None else tuple(map(tuple, data["sizes"]))
    return _record(TensorSpec, data, sizes=sizes)


def _record(kind: Callable[..., _Record], data: Data, **converted: Any) -> _Record:
    """A dataclass with its fields from `data`, which may have keys from a later opcert."""
    fields = {name: data[name] for name in kind.__annotations__}
    return kind(**fields | converted)


def batch_data(cases: Sequence[Case]) -> list[Data]:
    """The value of a `run`. A call leaves out its entry if the call before it has the same."""
    calls, known_entry = [], None
    for case in cases:
        call = case.call
        data: Data = {"inputs": _inputs_data(case), "outputs": _wanted_data(call)}
        data["attrs"] = call.attrs
        if call.entry is not known_entry:
            data["entry"] = entry_data(call.entry)
        known_entry = call.entry
        calls.append(data)
    return calls


def _inputs_data(case: Case) -> list[Data]:
    inputs = []
    for slot, array, layout in zip(case.slots, case.call.inputs, case.layouts, strict=True):
        data = {} if array is None else _tensor_data(array)
        data["slot"] = slot.position
        if layout:
            data.update(strides=layout.strides, offset=layout.offset)
        inputs.append(data)
    return inputs


def _wanted_data(call: Call) -> list[Data]:
    """The outputs that a call asks for. An omitted one has only its slot.

    An in-place output has "over": the index of the input that it overwrites.
    """
    outputs = []
    present, in_place = enumerate(call.outputs), call.in_place
    for slot in output_slots(call):
        data: Data = {"slot": slot.position}
        if slot.spec:
            k, output = next(present)
            data.update(dtype=name_of(output.dtype), shape=output.shape)
            if k in in_place:
                data["over"] = in_place[k]
        outputs.append(data)
    return outputs


def cases_from(batch: Sequence[Data]) -> list[Case]:
    """The inverse of `batch_data`. The inputs are views of the message's bytes."""
    cases, known_entry = [], None
    for data in batch:
        if "entry" in data:
            known_entry = entry_from(data["entry"])
        assert known_entry is not None
        cases.append(_case_from(data, known_entry))
    return cases


def _case_from(data: Data, entry: Entry) -> Case:
    arrays = tuple(map(_array_from, data["inputs"]))
    layouts = tuple(map(_layout_from, data["inputs"]))
    present = (output for output in data["outputs"] if "dtype" in output)
    outputs = tuple(Output(tuple(output["shape"]), DTYPES[output["dtype"]]) for output in present)
    slots = Counter(tensor["slot"] for tensor in data["inputs"])
    counts = tuple(slots[position] for position in range(len(entry.inputs)))
    return Case(Call(entry, arrays, data["attrs"], outputs), layouts, counts)


def _array_from(tensor: Data) -> Array | None:
    if "dtype" not in tensor:
        return None
    return np.ndarray(tensor["shape"], DTYPES[tensor["dtype"]], tensor["data"])


def _layout_from(tensor: Data) -> Layout | None:
    return Layout(tuple(tensor["strides"]), tensor["offset"]) if "strides" in tensor else None


def has_only_outputs(outcome: Outcome) -> bool:
    """Whether the call returned, with nothing to report but its outputs."""
    return outcome.kind is OutcomeKind.RETURNED and not any(_remarks_of(outcome))


def outcome_data(outcome: Outcome) -> Data:
    data: Data = {"kind": outcome.kind, "outputs": _tensors_data(outcome.outputs)}
    for name in _PLAIN_FIELDS:
        if value := getattr(outcome, name):
            data[name] = value
    if outcome.alternatives:
        data["alternatives"] = [_tensors_data(outputs) for outputs in outcome.alternatives]
    if unwritten := outcome.unwritten:
        marks = np.zeros(outcome.outputs[unwritten.output].size, np.uint8)
        marks[unwritten.elements] = 1
        data["unwritten"] = {"output": unwritten.output, "marks": marks.data}
    if outcome.sharing:
        data["sharing"] = sorted(outcome.sharing)
    if launches := outcome.launches:
        data["launches"] = {
            "launched": sorted(launches.launched),
            "guarded": sorted(launches.guarded),
            "skips_cuda": launches.skips_cuda,
            "shortcuts": sorted(map(str, launches.shortcuts)),
            "tunings": [tuning._asdict() for tuning in launches.tunings],
        }
    return data


def _tensors_data(arrays: Sequence[Array]) -> list[Data]:
    return [_tensor_data(array) for array in arrays]


def _tensor_data(array: Array) -> Data:
    return {"dtype": name_of(array.dtype), "shape": array.shape, "data": bytes_of(array)}


def bytes_of(array: Array) -> memoryview:
    return array.ravel().view(np.uint8).data
