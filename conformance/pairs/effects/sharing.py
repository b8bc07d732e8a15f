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
    """Each pair (i, k) such that result k overlaps an argument or an earlier result i.

    Both are positions in `[*arguments, *results]`.
    """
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
    """A NumPy array with the tensor's address, shape and strides, for `np.shares_memory`.

    It must never be read, since the address may be on a device.
    """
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
    """A message if the kernel's sharing, `got`, breaks the rule above, and else None.

    The reference is run with the case's layouts, since `contiguous` copies only some of them.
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
