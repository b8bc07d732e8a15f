"""Calling a kernel on one case, and noting all that it does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np
import torch

from opcert.backends.outcome import Outcome, OutcomeKind
from opcert.backends.torch.tensors import DeviceInput, to_numpy
from opcert.backends.triton.launches import Count
from opcert.pairs.convention import Caller, Convention, Tensors
from opcert.pairs.effects.poison import poisoned_allocations
from opcert.pairs.effects.repeating import Forward, Repetition
from opcert.pairs.effects.sharing import sharing_of
from opcert.pairs.functions import Function
from opcert.pairs.nesting import WrongNesting
from opcert.specs.call import Call
from opcert.specs.dtypes import Array, bits

#: A larger case gets one call, since more would take three times the memory.
_LARGEST_REPEATED = 1 << 24
#: In Triton's interpreter the calls are nearly all of the time, so a case is repeated only if it
#: is a launch or two of a few programs, or has at most so many times the fewest elements.
_QUICK_WORK, _NEARLY_LEAST = 1 << 15, 16
#: A ring of up to so many buffers goes round once, in a case of up to so many elements.
_LONGEST_RING, _LARGEST_IN_A_RING = 32, 64


def observed(
    call: Call,
    function: Function,
    convention: Convention,
    names: Mapping[str, str],
    device: torch.device,
    count: Count,
) -> Outcome:
    """`names` gives a module's own name for each parameter. `count` is of this case's launches."""
    shapes = [x.shape for x in call.inputs] + [output.shape for output in call.outputs]
    is_small = max(map(prod, shapes)) <= _LARGEST_REPEATED
    repetition = Repetition(convention.signature, call.inputs, device) if is_small else None
    held = [DeviceInput(array, device) for array in call.inputs]
    tensors = [one.tensor for one in held]
    caller, places = Caller(convention, function, tensors, names), list(map(_place, tensors))
    constants = {n: caller.state[n].clone() for n in convention.constants if n in caller.state}
    forward = partial(caller.forward, scalars=call.attrs)
    try:
        with poisoned_allocations(call, device):
            first = forward(tensors)
            outputs = first.outputs()
            outcome = Outcome(
                OutcomeKind.RETURNED,
                _arrays(outputs),
                changed=_replaced(convention, places, first.afterwards)
                or _changed_constant(constants, caller.state),
                sharing=sharing_of(first.afterwards, first.results),
            )
            if repetition and (count.work <= _QUICK_WORK or _is_among_the_least(call, convention)):
                outcome = _repeated(outcome, call, outputs, repetition, forward, count)
    except WrongNesting as error:
        return Outcome(OutcomeKind.RETURNED, wrong_nesting=str(error))
    for one in held:
        one.copy_back()
    if caller.changed_settings:
        return replace(outcome, changed=f"it changed {caller.changed_settings[0]} for its caller")
    return outcome


def _is_among_the_least(call: Call, convention: Convention) -> bool:
    shapes = convention.signature.least_shapes()
    return bool(max(x.size for x in call.inputs) <= _NEARLY_LEAST * max(*map(prod, shapes), 1))


def _repeated(
    first: Outcome,
    call: Call,
    tensors: Tensors,
    repetition: Repetition,
    forward: Forward,
    count: Count,
) -> Outcome:
    """`tensors` are the first call's outputs, as its caller would go on holding them."""
    first = replace(first, outputs=tuple(y.copy() for y in first.outputs))

    def overwritten() -> str | None:
        outputs = zip(call.entry.outputs, first.outputs, _arrays(tensors), strict=True)
        names = (spec.name for spec, then, now in outputs if spec and not _is_same(then, now))
        return next((f"a later call overwrote {name}" for name in names), None)

    holds_memory = repetition.call_with_other_values(forward)
    if message := overwritten():
        return replace(first, overwritten=message)
    later = repetition.call_again(forward)
    # Memory that NumPy or C owns may be reused too, under a new tensor each time.
    holds_memory |= any(i < len(tensors) for i, _ in sharing_of(tensors, later))
    if not all(map(_is_same, first.outputs, _arrays(later))):
        copies = tuple(y.copy() for y in _arrays(later))
        first = replace(first, alternatives=(copies,), alternative_cause=repetition.cause)
    is_quick = max(x.size for x in call.inputs) <= _LARGEST_IN_A_RING and not count.work
    for _ in range((_LONGEST_RING if is_quick else 2) if holds_memory else 0):
        repetition.call_with_other_values(forward)
    return replace(first, overwritten=overwritten() if holds_memory else None)


def _arrays(tensors: Tensors) -> tuple[Array, ...]:
    return tuple(to_numpy(tensor.detach()) for tensor in tensors)


def _is_same(a: Array, b: Array) -> bool:
    return a.dtype == b.dtype and np.array_equal(bits(a), bits(b))


def _place(tensor: torch.Tensor) -> object:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def _replaced(convention: Convention, places: Sequence[object], afterwards: Tensors) -> str | None:
    """`t_()`, `resize_()` and assigning to `data` change a tensor, but none of its old bytes."""
    for i, (tensor, now) in enumerate(zip(convention.signature.tensors, afterwards, strict=True)):
        if i not in convention.changed and _place(now) != places[i]:
            return f"{tensor.name} was given another shape, other strides or other memory"
    return None


def _changed_constant(
    before: Mapping[str, torch.Tensor], after: Mapping[str, torch.Tensor]
) -> str | None:
    changed = (name for name in before if not _is_same(*_arrays([before[name], after[name]])))
    return next((f"the module's {name} was changed" for name in changed), None)
