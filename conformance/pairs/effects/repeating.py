"""Further calls for one case, which show what a kernel keeps from one call to the next.

1. The first call, on the case's values, is made by observing.py.
2. `call_with_other_values` uses new tensors. It must not overwrite the results of call 1.
3. `call_again` writes the case's values into the tensors of call 2, and calls the kernel on them.
   A kernel that caches by a tensor's address now gives a stale result. Under --backward, another
   forward pass comes before this call's backward pass.

All this belongs to the case, so a fault that it shows shrinks and replays like any other.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, repeat

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from opcert.backends.memory import InputBuffer, layout_of
from opcert.backends.torch.margins import synchronize
from opcert.backends.torch.tensors import DeviceInput
from opcert.conformance.pairs.calling.convention import ForwardPass, Tensors
from opcert.conformance.pairs.inputs.signature import Signature, TensorInput
from opcert.conformance.pairs.inputs.values import other_values
from opcert.specs.dtypes import Array

#: `Caller.forward`, with the case's scalars.
Forward = Callable[..., ForwardPass]


class Repetition:
    """Makes the further calls for one case, on tensors of its own."""

    def __init__(
        self,
        signature: Signature,
        inputs: Sequence[Array],
        values: Sequence[Array],
        device: torch.device,
    ) -> None:
        """`inputs` are the case's arrays, for their layouts. `values` are their original values."""
        self._signature = signature
        self._device = device
        self._values = values
        self._layouts = list(map(layout_of, inputs))
        #: The inputs of the latest call with other values, on the host and on the device.
        self._arrays: list[Array] = []
        self._held: list[DeviceInput] = []

    @property
    def cause(self) -> str:
        """What a report says of a result that was wrong only in the last call."""
        cause = "a first call was right, and this one was on tensors that had been changed in place"
        if len(self._values) > len(self._signature.tensors):
            return f"{cause}, with another forward pass before its backward pass"
        return cause

    def call_with_other_values(self, forward: Forward) -> bool:
        """Calls the kernel on new tensors with other values, and drops the results.

        Returns True if a result's memory is still alive afterwards, so the kernel has kept it.
        """
        self._arrays, self._held = self._with_other_values()
        tensors = [held.tensor for held in self._held]
        storages = _storages(_results_of(forward, tensors)) - _storages(tensors)
        return any(not storage.expired() for storage in storages)  # type: ignore[no-untyped-call]

    def call_again(self, forward: Forward) -> list[torch.Tensor]:
        """Call on the latest tensors, now with the case's values. Gives the outputs to judge."""
        for array, held, values in zip(self._arrays, self._held, self._values, strict=True):
            array[...] = values
            held.copy_again()
        last = forward([held.tensor for held in self._held])
        if last.has_backward:  # another forward pass must not disturb what `last` has saved
            with suppress(Exception):
                _, others = self._with_other_values()
                forward([held.tensor for held in others])
        return last.outputs()

    def _with_other_values(self) -> tuple[list[Array], list[DeviceInput]]:
        """New inputs with the case's shapes and layouts, as host arrays and on the device."""
        sizes = self._signature.sizes_in([x.shape for x in self._values])
        # Any inputs after the signature's are incoming gradients, which may have any value.
        tensors = chain(self._signature.tensors, repeat(TensorInput("gradient", axes=())))
        arrays = [
            InputBuffer(other_values(tensor, x, sizes), layout).array
            for tensor, x, layout in zip(tensors, self._values, self._layouts, strict=False)
        ]
        on_device = [DeviceInput(array, self._device) for array in arrays]
        synchronize(self._device)
        return arrays, on_device


def _results_of(forward: Forward, tensors: Tensors) -> Tensors:
    """The results of one call, after its backward pass if it has one. [] if the call raises.

    The call is made in grad mode, to show a kernel that turns grad mode off.
    """
    with suppress(Exception):  # the reference has not been asked whether it takes these values
        call = forward(tensors, in_grad_mode=True)
        call.outputs()
        return call.results
    return []


def _storages(tensors: Tensors) -> set[StorageWeakRef]:
    """Weak references to the tensors' memory. Each expires when that memory is freed."""
    return {StorageWeakRef(tensor.untyped_storage()) for tensor in tensors}  # type: ignore[no-untyped-call]
