"""Calling a kernel on one case, and noting all that it does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np
import torch

from opcert.backends.outcome import Outcome, OutcomeKind
from opcert.backends.torch.margins import check_margins, synchronize
from opcert.backends.torch.tensors import HOST, DeviceInput, copy_back, to_numpy
from opcert.backends.triton.launches import Count
from opcert.conformance.pairs.calling.convention import Caller, Convention, Tensors
from opcert.conformance.pairs.calling.functions import Function
from opcert.conformance.pairs.calling.nesting import WrongNesting
from opcert.conformance.pairs.effects.allocations import allocations_watched
from opcert.conformance.pairs.effects.poison import poisoned_allocations
from opcert.conformance.pairs.effects.repeating import Forward, Repetition
from opcert.conformance.pairs.effects.sharing import sharing_of
from opcert.specs.call import Call
from opcert.specs.dtypes import Array, bits

#: A larger case gets one call, since more would take three times the memory.
_LARGEST_REPEATED = 1 << 24
#: In Triton's interpreter the calls take nearly all of the time. So a case is repeated only if its
#: `Count.work` is at most this, which is a launch or two of a few programs, or if it is among the
#: smallest.
_QUICK_WORK = 1 << 15
#: A case is among the smallest if it has at most this many times the fewest elements.
_NEARLY_SMALLEST = 16
#: A kernel that keeps the memory of its results may have a ring of buffers, so it is called again.
#: These are the numbers of further calls: many for a tiny case, and few for any other.
_LONG_RING, _SHORT_RING = 32, 2
_LARGEST_TINY_CASE = 64


def observed(
    call: Call,
    function: Function,
    convention: Convention,
    names: Mapping[str, str],
    device: torch.device,
    count: Count,
) -> Outcome:
    """Calls the kernel, and gives its outputs together with any side effect that it had.

    `names` gives the kernel's own name for each parameter of a module. `count` adds up the Triton
    launches of this case as they happen.
    """
    values = _values_to_repeat(call, device)
    labels = [spec.name for spec in call.entry.inputs if spec]
    inputs = [DeviceInput(x, device, name) for x, name in zip(call.inputs, labels, strict=True)]
    tensors = [x.tensor for x in inputs]
    caller = Caller(convention, function, tensors, names)
    before = list(map(_memory_and_shape, tensors))
    constants = {n: caller.state[n].clone() for n in convention.constants if n in caller.state}
    forward = partial(caller.forward, scalars=call.attrs)
    try:
        with poisoned_allocations(call, device):
            synchronize(device)
            with allocations_watched(device) as blocks:
                first = forward(tensors)
                outputs = first.outputs()
            arrays, unfinished = _outputs_once_idle(call, outputs, device)
            check_margins(blocks)
            replaced = _replaced_input(convention, before, first.afterwards)
            outcome = Outcome(
                OutcomeKind.RETURNED,
                arrays,
                overwritten=unfinished,
                changed=replaced or _changed_constant(constants, caller.state),
                sharing=sharing_of(first.afterwards, first.results),
            )
            is_quick = count.work <= _QUICK_WORK or _is_among_the_smallest(call, convention)
            if values is not None and is_quick and not unfinished:
                repetition = Repetition(convention.signature, call.inputs, values, device)
                outcome = _repeated(outcome, call, outputs, repetition, forward, count)
    except WrongNesting as error:
        return Outcome(OutcomeKind.RETURNED, wrong_nesting=str(error))
    finally:
        synchronize(device)  # so that no fault of this case is blamed on the next
    copy_back(inputs)
    if caller.changed_settings:
        return replace(outcome, changed=f"it changed {caller.changed_settings[0]} for its caller")
    return outcome


def _values_to_repeat(call: Call, device: torch.device) -> Sequence[Array] | None:
    """The inputs, in arrays that the first call cannot change. None if the case is too large."""
    shapes = [x.shape for x in call.inputs] + [output.shape for output in call.outputs]
    if max(map(prod, shapes)) > _LARGEST_REPEATED:
        return None
    if device != HOST:
        return call.inputs  # the kernel gets copies on the device
    # The kernel gets these very arrays, and a wrong one may write to any of them.
    return [np.array(x, order="C") for x in call.inputs]


def _outputs_once_idle(
    call: Call, tensors: Tensors, device: torch.device
) -> tuple[tuple[Array, ...], str | None]:
    """The outputs once the device is idle, and a message if the caller's stream saw other ones."""
    if device == HOST:
        return _arrays(tensors), None
    early = _copies(tensors)
    torch.ones(1, device=device)  # PyTorch's next launch raises the error of one that failed
    synchronize(device)
    arrays = _arrays(tensors)
    if name := _first_changed(call, early, arrays):
        return arrays, f"{name} was finished on a stream that the caller's had not waited for"
    return arrays, None


def _first_changed(call: Call, before: Sequence[Array], after: Sequence[Array]) -> str | None:
    """The name of the first output that differs."""
    outputs = zip(call.entry.outputs, before, after, strict=True)
    return next((spec.name for spec, a, b in outputs if spec and not _is_same(a, b)), None)


def _is_among_the_smallest(call: Call, convention: Convention) -> bool:
    fewest = max(map(prod, convention.signature.least_shapes()))
    return bool(max(x.size for x in call.inputs) <= _NEARLY_SMALLEST * max(fewest, 1))


def _repeated(
    first: Outcome,
    call: Call,
    tensors: Tensors,
    repetition: Repetition,
    forward: Forward,
    count: Count,
) -> Outcome:
    """The first outcome, with all that further calls show.

    `tensors` are the first call's outputs, as its caller would go on holding them.
    """
    first = replace(first, outputs=tuple(y.copy() for y in first.outputs))

    def overwritten() -> str | None:
        name = _first_changed(call, first.outputs, _arrays(tensors))
        return f"a later call overwrote {name}" if name else None

    holds_memory = repetition.call_with_other_values(forward)
    if message := overwritten():
        return replace(first, overwritten=message)
    later = repetition.call_again(forward)
    # Memory that NumPy or C owns may be reused too, under a new tensor each time.
    holds_memory |= any(i < len(tensors) for i, _ in sharing_of(tensors, later))
    if not all(map(_is_same, first.outputs, _arrays(later))):
        first = replace(first, alternatives=(_copies(later),), alternative_cause=repetition.cause)
    if not holds_memory:
        return first
    is_tiny = max(x.size for x in call.inputs) <= _LARGEST_TINY_CASE and not count.work
    for _ in range(_LONG_RING if is_tiny else _SHORT_RING):
        repetition.call_with_other_values(forward)
    return replace(first, overwritten=overwritten())


def _arrays(tensors: Tensors) -> tuple[Array, ...]:
    return tuple(to_numpy(tensor.detach()) for tensor in tensors)


def _copies(tensors: Tensors) -> tuple[Array, ...]:
    return _arrays([tensor.detach().to(HOST, copy=True) for tensor in tensors])


def _is_same(a: Array, b: Array) -> bool:
    return a.dtype == b.dtype and np.array_equal(bits(a), bits(b))


def _memory_and_shape(tensor: torch.Tensor) -> object:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def _replaced_input(
    convention: Convention, before: Sequence[object], afterwards: Tensors
) -> str | None:
    """`t_()`, `resize_()` and assigning to `data` change a tensor, but none of its old bytes."""
    for i, (tensor, now) in enumerate(zip(convention.signature.tensors, afterwards, strict=True)):
        if i not in convention.changed and _memory_and_shape(now) != before[i]:
            return f"{tensor.name} was given another shape, other strides or other memory"
    return None


def _changed_constant(
    before: Mapping[str, torch.Tensor], after: Mapping[str, torch.Tensor]
) -> str | None:
    for name in before:
        if not _is_same(*_arrays([before[name], after[name]])):
            return f"the module's {name} was changed"
    return None
