"""Cases and entries as the structs of opcert.h. ctypes keeps alive all that they point to.

A *slot* is one input or output of an entry. It has several tensors if it is dynamic, and an absent
one if it is omitted. An output *in place* is written over an input.
"""

from collections.abc import Mapping, Sequence
from ctypes import c_int64
from math import prod
from typing import Any, NamedTuple

from opcert.backends.base import Unsupported
from opcert.backends.native import abi
from opcert.specs.call import Case, Slot, output_slots, slots_of
from opcert.specs.dtypes import DTYPES, Array, DType, Shape, name_of
from opcert.specs.entry import Entry, TensorSpec


class CallTensor(NamedTuple):
    """A tensor that is present in a call."""

    #: As messages name it: "input 0 (x)".
    label: str
    #: Its item in the call's struct. `Buffer.place`, in buffers.py, sets that item's `data`.
    struct: abi.TensorStruct
    shape: Shape
    strides: tuple[int, ...]
    dtype: DType
    #: None for an output.
    values: Array | None
    #: Its index among the call's outputs. For an input, that of the output written over it, if any.
    output: int | None = None
    #: The struct of the output that is written over this input.
    overlay: abi.TensorStruct | None = None


def call_struct(case: Case) -> tuple[abi.CallStruct, list[CallTensor]]:
    """The struct of a call, and each tensor that needs memory. An output in place needs none."""
    call = case.call
    inputs, outputs = case.slots, output_slots(call)
    struct = _struct(call.entry, inputs, outputs, call.attrs)
    input_tensors: dict[int, CallTensor] = {}  # by position in the call
    for i, (array, layout) in enumerate(zip(call.inputs, case.layouts, strict=True)):
        if array is None:
            struct.inputs[i] = _tensor(inputs[i].position, None)
        else:
            strides = layout.strides if layout and array.size else dense_strides(array.shape)
            input_tensors[i] = _shaped(f"input {i}", struct.inputs[i], array, strides, array)

    # The struct has a place for an output that is left out, and `call.outputs` has none.
    places = [place for place, slot in enumerate(outputs) if slot.spec]
    in_place = call.in_place
    output_tensors = []
    for k, (place, output) in enumerate(zip(places, call.outputs, strict=True)):
        overwritten = input_tensors[in_place[k]] if k in in_place else None
        strides = overwritten.strides if overwritten else dense_strides(output.shape)
        tensor = _shaped(f"output {place}", struct.outputs[place], output, strides, None)
        if overwritten:
            input_tensors[in_place[k]] = overwritten._replace(output=k, overlay=tensor.struct)
        else:
            output_tensors.append(tensor._replace(output=k))
    return struct, [*input_tensors.values(), *output_tensors]


def entry_struct(entry: Entry) -> abi.CallStruct:
    """What `opcert_supports` gets: one tensor for each slot, and the attributes that are fixed."""
    fixed = {attr.name: attr.value for attr in entry.attrs if attr.selects}
    inputs = slots_of(entry.inputs, [1] * len(entry.inputs))
    outputs = slots_of(entry.outputs, [1] * len(entry.outputs))
    return _struct(entry, inputs, outputs, fixed)


def dense_strides(shape: Shape) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _struct(
    entry: Entry, inputs: Sequence[Slot], outputs: Sequence[Slot], attrs: Mapping[str, Any]
) -> abi.CallStruct:
    return abi.CallStruct(
        abi.encoded(entry.op),
        abi.encoded(entry.bin_filename),
        abi.encoded(entry.chip) if entry.chip else None,
        _array(abi.TensorStruct, [_tensor(slot.position, slot.spec) for slot in inputs]),
        _array(abi.TensorStruct, [_tensor(slot.position, slot.spec) for slot in outputs]),
        _array(abi.AttrStruct, [_attr(name, value) for name, value in attrs.items()]),
        len(inputs),
        len(outputs),
        len(attrs),
    )


def _tensor(slot: int, spec: TensorSpec | None) -> abi.TensorStruct:
    """The struct of a tensor with no shape yet, so its rank is -1. With no spec it is absent."""
    if spec is None:
        return abi.TensorStruct(name=b"", format=b"", dtype=abi.ABSENT, rank=-1, slot=slot)
    if spec.dtype not in abi.DTYPE_CODES:
        raise Unsupported(f"opcert.h has no {spec.dtype}")
    return abi.TensorStruct(
        name=abi.encoded(spec.name),
        format=abi.encoded(spec.format),
        dtype=abi.DTYPE_CODES[spec.dtype],
        item_size=DTYPES[spec.dtype].itemsize,
        rank=-1,
        slot=slot,
    )


def _shaped(
    place: str, struct: abi.TensorStruct, like: Any, strides: tuple[int, ...], values: Array | None
) -> CallTensor:
    """Give a struct these strides, and the shape and dtype of `like`. Returns its `CallTensor`.

    `place`, such as "input 0", starts the tensor's label.
    """
    struct.rank = len(like.shape)
    struct.shape = _array(c_int64, like.shape)
    struct.strides = _array(c_int64, strides)
    struct.dtype = abi.DTYPE_CODES[name_of(like.dtype)]
    struct.item_size = like.dtype.itemsize
    label = f"{place} ({abi.decoded(struct.name)})"
    return CallTensor(label, struct, like.shape, strides, like.dtype, values)


def _attr(name: str, value: Any) -> abi.AttrStruct:
    key = abi.encoded(name)
    if value is None:
        return abi.AttrStruct(key, abi.AttrType.NONE)
    if isinstance(value, int):
        kind = abi.AttrType.BOOL if isinstance(value, bool) else abi.AttrType.INT
        return abi.AttrStruct(key, kind, integer=value, real=value)
    if isinstance(value, float):
        return abi.AttrStruct(key, abi.AttrType.FLOAT, real=value)
    if isinstance(value, str):
        text = abi.encoded(value)
        return abi.AttrStruct(key, abi.AttrType.STRING, string=text, count=len(text))
    if isinstance(value, (list, tuple)):
        items = _array(abi.AttrStruct, [_attr("", item) for item in value])
        return abi.AttrStruct(key, abi.AttrType.LIST, items=items, count=len(value))
    raise Unsupported(f"opcert.h has no attribute of type {type(value).__name__}")


def _array(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)
