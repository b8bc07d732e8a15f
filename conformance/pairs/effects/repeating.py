"""Further calls for one case, which show what a kernel keeps from one call to the next.

After the first call comes one with other values, which must leave the first results as they are.
Its tensors are then changed in place to the case's own values, and the kernel is called on them
again. Under --backward, another forward pass also comes before that call's backward pass. A kernel
that holds on to the memory of its results may have a ring of buffers, so it gets more calls.

All this belongs to the case, so a fault that it shows shrinks and replays like any other.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, repeat

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef

from opcert.backends.memory import InputBuffer, layout_of
from opcert.backends.torch.margins import synchronize
from opcert.backends.torch.tensors import DeviceInput
from opcert.conformance.pairs.calling.convention import Pass, Tensors
from opcert.conformance.pairs.inputs.signature import Signature, Tensor
from opcert.conformance.pairs.inputs.values import other_values
from opcert.specs.dtypes import Array

#: `Caller.forward`, with the case's scalars.
Forward = Callable[..., Pass]


class Repetition:
    def __init__(self, signature: Signature, inputs: Sequence[Array], device: torch.device) -> None:
        """Make this before the first call, which may change the inputs."""
        self._signature, self._device = signature, device
        self._values = [np.array(x, order="C") for x in inputs]
        self._layouts = list(map(layout_of, inputs))
        self._arrays: list[Array] = []
        self._held: list[DeviceInput] = []

    @property
    def cause(self) -> str:
        """What a report says of a result that was wrong only in the last call."""
        told = "a first call was right, and this one was on tensors that had been changed in place"
        if len(self._values) > len(self._signature.tensors):
            return f"{told}, with another forward pass before its backward pass"
        return told

    def call_with_other_values(self, forward: Forward) -> bool:
        """Says whether the kernel still holds the memory of a result, once its caller lets go."""
        self._arrays, self._held = self._with_other_values()
        tensors = [one.tensor for one in self._held]
        storages = _storages(_results_of(forward, tensors)) - _storages(tensors)
        return any(not storage.expired() for storage in storages)  # type: ignore[no-untyped-call]

    def call_again(self, forward: Forward) -> list[torch.Tensor]:
        """On the same tensors, now with the case's values. Its outputs are judged too."""
        for array, one, values in zip(self._arrays, self._held, self._values, strict=True):
            array[...] = values
            one.copy_again()
        last = forward([one.tensor for one in self._held])
        if last.has_backward:
            with suppress(Exception):
                forward([one.tensor for one in self._with_other_values()[1]])
        return last.outputs()

    def _with_other_values(self) -> tuple[list[Array], list[DeviceInput]]:
        sizes = self._signature.sizes_in([x.shape for x in self._values])
        tensors = chain(self._signature.tensors, repeat(Tensor("gradient", ())))
        arrays = [
            InputBuffer(other_values(tensor, x, sizes), layout).array
            for tensor, x, layout in zip(tensors, self._values, self._layouts, strict=False)
        ]
        held = [DeviceInput(array, self._device) for array in arrays]
        synchronize(self._device)
        return arrays, held


def _results_of(forward: Forward, tensors: Tensors) -> Tensors:
    """In grad mode, to show a kernel that turns that off."""
    with suppress(Exception):  # the reference has not been asked whether it takes these values
        made = forward(tensors, in_grad_mode=True)
        made.outputs()
        return made.results
    return []


def _storages(tensors: Tensors) -> set[StorageWeakRef]:
    return {StorageWeakRef(tensor.untyped_storage()) for tensor in tensors}  # type: ignore[no-untyped-call]
