"""Which results of a call share memory with an argument, or with each other.

A caller may write to a result, or go on to change an argument. So a kernel may share only what
the reference shares. It may copy where the reference returns a view, as a transposing kernel must,
unless the view is of an argument that the call updates.
"""

from collections.abc import Sequence
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import torch

from opcert.backends.memory import InputBuffer
from opcert.backends.torch.tensors import HOST, DeviceInput, to_tensor
from opcert.conformance.pairs.reference import Reference
from opcert.specs.call import Case, Sharing
from opcert.specs.dtypes import Array


def sharing_of(arguments: Sequence[torch.Tensor], results: Sequence[torch.Tensor]) -> Sharing:
    """The pairs that overlap. Positions count the arguments first, and then the results."""
    tensors = [*arguments, *results]
    places = {k: _addresses(x) for k, x in enumerate(tensors) if x.numel()}
    return frozenset(
        (i, k)
        for i, k in combinations(places, 2)
        if k >= len(arguments)
        and tensors[i].device == tensors[k].device
        and np.shares_memory(places[i], places[k])
    )


def _addresses(tensor: torch.Tensor) -> Array:
    """An array that lies where the tensor does. It must not be read, as that may be a device."""
    width = tensor.element_size()
    interface = {
        "version": 3,
        "typestr": f"|V{width}",
        "data": (tensor.data_ptr(), True),  # True for read-only
        "shape": tuple(tensor.shape),
        "strides": tuple(stride * width for stride in tensor.stride()),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def wrong_sharing(reference: Reference, case: Case, got: Sharing) -> str | None:
    """How the sharing that a kernel's call showed differs from the reference's, if it does.

    The reference is run on the case as it lies in memory, since `contiguous` depends on that.
    """
    changed = reference.convention.changed
    if not (got or changed):
        return None
    buffers = map(InputBuffer, case.arrays, case.layouts)
    tensors = [DeviceInput(buffer.array, HOST).tensor for buffer in buffers]
    try:
        call = reference.forward(tensors, case.call.attrs)
    except Exception:  # it takes these values only in dense tensors, as with `view`
        call = reference.forward(list(map(to_tensor, case.arrays)), case.call.attrs)
    of_reference = sharing_of(call.afterwards, call.results)
    names = [*(tensor.name for tensor in reference.signature.tensors), *reference.result_names]
    if surplus := got - of_reference:
        i, k = min(surplus)
        return f"{names[k]} shares memory with {names[i]}, and the reference's does not"
    if missing := [(i, k) for i, k in of_reference - got if i in changed]:
        i, k = min(missing)
        return f"{names[k]} is a copy, and the reference's shares memory with {names[i]}"
    return None
