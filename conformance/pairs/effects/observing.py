"""Calling a kernel on one case, and noting all that it does.

The first call gives the outputs, and shows any change to an input, a module's constants or
PyTorch's settings. A small case then gets further calls (repeating.py). They show a kernel that
reuses the memory of an earlier result, or that gives a stale result.
"""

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

#: A case with a tensor of more elements gets only one call, since more take three times the memory.
_LARGEST_REPEATED = 1 << 24
#: Triton's interpreter is slow. So a case gets further calls only if its `Count.work` is at most
#: this, which is a launch or two of a few programs, or if it is among the smallest cases.
_QUICK_WORK = 1 << 15
#: A case is among the smallest if it has at most this many times the elements of the smallest.
_NEARLY_SMALLEST = 16
#: A kernel that keeps the memory of its results may cycle through a ring of buffers, and overwrite
#: a result only several calls later. It gets 32 more calls in a tiny case, and 2 in any other.
_LONG_RING, _SHORT_RING = 32, 2
#: In a tiny case, no input has more elements than this.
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
    # These two are compared with the tensors after the call, to see what the kernel changed.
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
    """The outputs after the device has finished all its work, and an error message or None.

    The outputs are also read at once, on the caller's stream. If those differ, the kernel wrote
    them on another stream, and returned without making the caller's stream wait.
    """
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
    """Makes the further calls, and gives the `first` outcome with what they show added.

    `tensors` are the first call's output tensors, which no later call may change.
    """
    first = replace(first, outputs=tuple(y.copy() for y in first.outputs))

    def overwritten() -> str | None:
        name = _first_changed(call, first.outputs, _arrays(tensors))
        return f"a later call overwrote {name}" if name else None

    holds_memory = repetition.call_with_other_values(forward)
    if message := overwritten():
        return replace(first, overwritten=message)
    later = repetition.call_again(forward)
    # Memory that NumPy or C owns may be reused too, under a new tensor each time. So also see
    # whether a later output overlaps a first one.
    holds_memory |= any(i < len(tensors) for i, _ in sharing_of(tensors, later))
    if not all(map(_is_same, first.outputs, _arrays(later))):
        # Other bits need not be wrong, so the judge gets both sets of outputs.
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
    """A message if the call gave an input another shape, strides or memory, and else None.

    `t_()`, `resize_()` and assigning to `data` do that, and comparing bytes would not show it.
    `before` has `_memory_and_shape` of each input. Inputs that the reference changes are skipped.
    """
    for i, (tensor, now) in enumerate(zip(convention.signature.tensors, afterwards, strict=True)):
        if i not in convention.changed and _memory_and_shape(now) != before[i]:
            return f"{tensor.name} was given another shape, other strides or other memory"
    return None


def _changed_constant(
    before: Mapping[str, torch.Tensor], after: Mapping[str, torch.Tensor]
) -> str | None:
    """A message if the call changed a tensor of the module that should be constant."""
    for name in before:
        if not _is_same(*_arrays([before[name], after[name]])):
            return f"the module's {name} was changed"
    return None
