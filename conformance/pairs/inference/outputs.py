"""Finding the outputs of a case: what the reference returns, changes, and gives a gradient to."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from opcert.conformance.pairs.calling.convention import Convention, Tensors
from opcert.conformance.pairs.calling.plain import PlainCalls
from opcert.reference.domain.axes import Point
from opcert.reference.tracing.recorder import Accesses, accesses_of
from opcert.specs.errors import InputError


def find_convention(calls: PlainCalls, start: Point) -> Convention:
    """The convention of the forward pass: what the reference returns, and what it changes.

    It is called at the sizes `start`, once for each choice of scalars.
    """
    signature = calls.signature
    tensors = calls.placeholders_at(start)
    caller = calls.caller(Convention(signature), tensors)
    first = caller.forward(tensors, scalars={})
    seen: list[Accesses] = []
    for scalars in signature.scalar_choices:
        with suppress(Exception):  # the cases with these scalars will report the error
            seen.append(_accesses(calls, start, scalars))
    # Positions below len(tensors) are inputs. The later ones are the module's other tensors.
    changed = {i for accesses in seen for i in accesses.changed}
    changed_inputs = tuple(sorted(i for i in changed if i < len(tensors)))
    state = enumerate(caller.state, start=len(tensors))
    changed_state = tuple(name for i, name in state if i in changed)
    if seen and not (first.results or changed):
        raise InputError("the reference returns no tensor, and changes none")
    # No call could be recorded, and nothing was returned. An entry needs an output for its cases to
    # report that on, so the first input stands in as one.
    if not (seen or first.results):
        changed_inputs = (0,)
    return Convention(
        signature,
        first.nesting,
        changed=changed_inputs,
        constants=tuple(name for name in caller.state if name not in changed_state),
        ignored=changed_state,
        reads_outside_parameters=any(accesses.reads_parameters for accesses in seen),
    )


def _accesses(calls: PlainCalls, start: Point, scalars: Mapping[str, Any]) -> Accesses:
    """What one call reads and writes. Positions count the inputs, and then a module's state."""
    tensors = calls.placeholders_at(start)
    caller = calls.caller(Convention(calls.signature), tensors)

    def afterwards() -> Tensors:
        return [*caller.forward(tensors, scalars).afterwards, *caller.state.values()]

    return accesses_of(afterwards, [*tensors, *caller.state.values()])


def with_gradients(convention: Convention, calls: PlainCalls, start: Point) -> Convention:
    """The convention under --backward: with the results and inputs that have gradients.

    The reference is called once for each choice of scalars. An input's gradient is optional if some
    call does not give it one.
    """
    signature = calls.signature
    placeholders = calls.placeholders_at(start)
    inputs = tuple(
        i
        for i, tensor in enumerate(signature.tensors)
        if placeholders[i].is_floating_point() and not (tensor.mask or tensor.constant)
    )
    convention = replace(convention, differentiated_inputs=inputs)
    differentiable_results: set[int] = set()
    always_reached = set(inputs)
    for scalars in signature.scalar_choices:
        tensors = calls.placeholders_at(start)
        try:
            results = calls.caller(convention, tensors).forward(tensors, scalars).results
        except Exception:
            if not scalars:
                raise
            continue  # the cases with these scalars will report the error
        positions = [k for k, result in enumerate(results) if result.requires_grad]
        if positions:
            differentiable_results.update(positions)
            always_reached &= _reached([results[k] for k in positions], tensors, inputs)
    if not differentiable_results:
        raise InputError("--backward: no output of the reference has a gradient")
    return replace(
        convention,
        differentiated_results=tuple(sorted(differentiable_results)),
        optional_gradients=frozenset(inputs) - always_reached,
    )


def _reached(results: Tensors, tensors: Tensors, positions: Sequence[int]) -> set[int]:
    """The `positions` whose tensors get a gradient from the results."""
    incoming = [torch.ones_like(result) for result in results]
    inputs = [tensors[i] for i in positions]
    gradients = torch.autograd.grad(results, inputs, incoming, allow_unused=True)
    return {i for i, gradient in zip(positions, gradients, strict=True) if gradient is not None}
