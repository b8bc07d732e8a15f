"""Fitting a stored example to a pair's entry, which may ask for more than it did back then.

An example holds the inputs of a call. Which outputs are judged, and which of a module's buffers
are inputs too, follows from the reference.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from opcert.backends.torch.tensors import to_numpy, torch_dtype
from opcert.conformance.pairs.declaration import Declaration
from opcert.conformance.pairs.inputs.signature import BATCH
from opcert.conformance.pairs.inputs.values import valid_values
from opcert.conformance.pairs.modules.state import state_of
from opcert.reference.acceptance.expected import NoResult
from opcert.reference.definition import with_operator
from opcert.reference.evaluation import expect
from opcert.specs.call import Call, Case, Output
from opcert.specs.dtypes import DTYPES, bits, name_of
from opcert.specs.entry import Entry


def fitted(case: Case, pair: Declaration) -> Case | None:
    """The same call as one of the pair's own. None if it has other tensors than the pair takes."""
    stored, tensors = case.call.entry, pair.reference.inputs
    kept = [i for i, one in enumerate(tensors) if not one.updated or _has(stored, one.name)]
    if stored.op != pair.name or len(kept) != len(case.arrays):
        return None
    given = dict(zip(kept, zip(case.arrays, case.layouts, strict=True), strict=True))
    tested = (name_of(given[i][0].dtype) for i in kept if not tensors[i].dtype)
    entry = pair.entry(next(tested, pair.reference.dtype))
    state = state_of(pair.reference.module_for([x.shape for x in case.arrays]))
    inputs, layouts = [], []
    for i, (tensor, spec) in enumerate(zip(tensors, entry.inputs, strict=True)):
        assert spec
        if i not in given:  # it had the value that the module starts with
            first = state[tensor.name].detach().to(torch_dtype(DTYPES[spec.dtype]))
            given[i] = to_numpy(first).copy(), None
        if given[i][0].dtype != DTYPES[spec.dtype]:
            return None
        inputs.append(given[i][0])
        layouts.append(given[i][1] if tensor.strided else None)
    call = Call(entry, tuple(inputs), case.call.attrs, ())
    case = Case(call, tuple(layouts), (1,) * len(inputs))
    outputs = tuple(
        Output(right.shape, right.dtype) for right in expect(with_operator(case, pair.operator))
    )
    return replace(case, call=replace(call, outputs=outputs))


def _has(entry: Entry, name: str) -> bool:
    return any(spec and spec.name == name for spec in entry.inputs)


def other_scalars(case: Case, pair: Declaration) -> list[str]:
    """The scalars of a stored call that the pair's inputs do not admit, as --inputs says them."""
    arguments = {one.name: one for one in pair.signature.arguments if one.values}

    def is_listed(name: str) -> bool:
        with suppress(KeyError, ValueError):
            arguments[name].place_of(case.call.attrs)
            return True
        return False

    return [f"{name}={value!r}" for name, value in case.call.attrs.items() if not is_listed(name)]


def is_admitted(case: Case, pair: Declaration) -> bool:
    """Whether one of the pair's calls keeps to the limits and ranges of its inputs."""
    signature, shapes = pair.signature, [x.shape for x in case.arrays]
    sizes, batch = signature.sizes_in(shapes), signature.batch_in(shapes)
    if other_scalars(case, pair) or isinstance(
        expect(with_operator(case, pair.operator))[0], NoResult
    ):
        return False
    if not all(signature.sizes[name].admits(size) for name, size in sizes.items()):
        return False
    if batch and not signature.sizes[BATCH].admits(int(np.prod(batch))):
        return False
    if signature.shapes(batch, sizes) != shapes[: len(signature.tensors)]:
        return False
    for tensor, x in zip(signature.tensors, case.arrays, strict=False):
        with np.errstate(all="ignore"):
            valid = np.asarray(valid_values(tensor, x, sizes)).astype(x.dtype)
        is_outside = tensor.index and tensor.also is None and (x >= tensor.index.size(sizes)).any()
        if is_outside or not np.array_equal(bits(valid), bits(x)):
            return False
    return True
