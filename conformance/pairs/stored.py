"""Adapting a stored example, for replay, to the entry that its pair has now.

The reference, the options or opcert itself may have changed since the example was stored.

An example holds the inputs of a call. Which outputs are judged, and which of a module's buffers
are inputs too, follows from the reference.
"""

from dataclasses import replace
from math import prod

import numpy as np

from opcert.backends.torch.tensors import to_numpy, torch_dtype
from opcert.conformance.pairs.declaration import Declaration
from opcert.conformance.pairs.inputs.signature import TensorInput
from opcert.conformance.pairs.inputs.values import valid_values
from opcert.conformance.pairs.modules.state import state_of
from opcert.reference.acceptance.expected import NoResult
from opcert.reference.definition import with_operator
from opcert.reference.domain.axes import BATCH, NamedSizes, Point
from opcert.reference.evaluation import expect
from opcert.specs.call import Call, Case, Output
from opcert.specs.dtypes import DTYPES, Array, bits, name_of
from opcert.specs.entry import Entry


def fitted(case: Case, pair: Declaration) -> Case | None:
    """The stored case, rebuilt with the pair's current entry and outputs.

    None if it cannot be: it is for another reference, or has other tensors or dtypes.
    """
    stored = case.call.entry
    tensors = pair.reference.inputs
    # An example that an older release stored may lack a module's extra state.
    present = [i for i, x in enumerate(tensors) if not x.is_extra_state or _has(stored, x.name)]
    if stored.op != pair.name or len(present) != len(case.arrays):
        return None
    stored_arrays = dict(zip(present, case.arrays, strict=True))
    stored_layouts = dict(zip(present, case.layouts, strict=True))
    # The test's dtype is that of the first tensor that has no dtype of its own.
    tested = (name_of(x.dtype) for i, x in stored_arrays.items() if not tensors[i].dtype)
    entry = pair.entry(next(tested, pair.reference.dtype))
    state = state_of(pair.reference.calls.function_for([x.shape for x in case.arrays]))
    inputs, layouts = [], []
    for i, (tensor, spec) in enumerate(zip(tensors, entry.inputs, strict=True)):
        assert spec
        dtype = DTYPES[spec.dtype]
        array = stored_arrays.get(i)
        if array is None:  # it had the value that the module starts with
            array = to_numpy(state[tensor.name].detach().to(torch_dtype(dtype))).copy()
        if array.dtype != dtype:
            return None
        inputs.append(array)
        layouts.append(stored_layouts.get(i) if tensor.strided else None)
    call = Call(entry, tuple(inputs), case.call.attrs, outputs=())  # the reference gives them next
    case = Case(call, tuple(layouts), counts=(1,) * len(inputs))
    expected = expect(with_operator(case, pair.operator))
    outputs = tuple(Output(right.shape, right.dtype) for right in expected)
    return replace(case, call=replace(call, outputs=outputs))


def _has(entry: Entry, name: str) -> bool:
    return any(spec and spec.name == name for spec in entry.inputs)


def other_scalars(case: Case, pair: Declaration) -> list[str]:
    """The stored call's scalars whose values the pair does not list, each as `name=value`."""
    scalars = {scalar.name: scalar for scalar in pair.signature.scalars}
    others = []
    for name, value in case.call.attrs.items():
        try:
            scalars[name].position_in_values(case.call.attrs)
        except (KeyError, ValueError):
            others.append(f"{name}={value!r}")
    return others


def is_admitted(case: Case, pair: Declaration) -> bool:
    """Whether the pair could generate this case: its scalars, sizes and values are all allowed."""
    if other_scalars(case, pair):
        return False
    if isinstance(expect(with_operator(case, pair.operator))[0], NoResult):
        return False
    signature = pair.signature
    shapes = [x.shape for x in case.arrays]
    batch, sizes = signature.batch_in(shapes), signature.sizes_in(shapes)
    if not all(signature.allowed[name].admits(size) for name, size in sizes.items()):
        return False
    if batch and not signature.allowed[BATCH].admits(prod(batch)):
        return False
    if signature.shapes(Point(batch, sizes)) != shapes[: len(signature.tensors)]:
        return False
    tensors = zip(signature.tensors, case.arrays, strict=False)
    return all(_has_valid_values(tensor, x, sizes) for tensor, x in tensors)


def _has_valid_values(tensor: TensorInput, x: Array, sizes: NamedSizes) -> bool:
    """Whether x meets the tensor's range, mask or structure, so that `valid_values` keeps it."""
    if tensor.index and tensor.ignore_index is None and (x >= tensor.index.size(sizes)).any():
        return False
    with np.errstate(all="ignore"):
        valid = np.asarray(valid_values(tensor, x, sizes)).astype(x.dtype)
    return np.array_equal(bits(valid), bits(x))
