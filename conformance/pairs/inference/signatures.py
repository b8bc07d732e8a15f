"""The signature of a reference: from --inputs, from examples, or from a KernelBench problem."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from opcert.conformance.pairs.calling.functions import Function
from opcert.conformance.pairs.inference import examples
from opcert.conformance.pairs.inference.problems import from_problem
from opcert.conformance.pairs.inputs import language
from opcert.conformance.pairs.inputs.signature import Signature, Tensor
from opcert.conformance.pairs.kernelbench.problem import Problem
from opcert.conformance.pairs.modules.state import state_of
from opcert.conformance.pairs.reference import Reference
from opcert.specs.errors import InputError


def signature_for(
    source: Function | Problem,
    inputs: str,
    given: Sequence[Any] | None,
    names: Mapping[str, Any],
    updated: Collection[str],
) -> tuple[Signature, Signature]:
    """Without the limits of `inputs`, and with them. `names` are those in the reference's file."""
    whole = _whole(source, inputs, given, names, updated)
    module = source.model(whole.small_sizes()) if isinstance(source, Problem) else source
    if not language.has_tensors(inputs):
        whole = language.with_scalars(whole, inputs, module)
    # `keep` may name any buffer, since it is not yet known which ones the reference updates.
    others = state_of(module).keys() - {tensor.name for tensor in whole.parameters}
    # And `keep *` may mean the parameters in a closure, which have no names.
    stand_ins = [Tensor(name, ()) for name in (*sorted(others), "")]
    limited = language.limited(replace(whole, tensors=(*whole.tensors, *stand_ins)), inputs)
    tensors = (one for one in limited.tensors if not any(one is other for other in stand_ins))
    return whole, replace(limited, tensors=tuple(tensors))


def _whole(
    source: Function | Problem,
    inputs: str,
    given: Sequence[Any] | None,
    names: Mapping[str, Any],
    updated: Collection[str],
) -> Signature:
    if isinstance(source, Problem):
        if language.has_tensors(inputs):
            raise InputError(
                "--inputs: a KernelBench problem has its own tensors; give only limits"
            )
        return from_problem(source, updated)
    if language.has_tensors(inputs):
        return examples.with_parameters(language.signature_of(inputs, source), source, updated)
    if given is None and "get_inputs" not in names:
        raise InputError(
            '--inputs: name the axes of each tensor, as in "... n, n", '
            "or give the reference's file a get_inputs() that returns example arguments"
        )
    arguments = names["get_inputs"]() if given is None else given
    return examples.from_examples(source, arguments, updated)


def unvaried(reference: Reference) -> tuple[str, ...]:
    """The scalars that have one value in every case, and a module's tensors that are no inputs."""
    signature = reference.signature
    module = reference.module_for(signature.shapes(*reference.start))
    values = {
        parameter.name: parameter.default
        for parameter in language.parameters_of(module)
        if parameter.default is not parameter.empty
    }
    for argument in signature.arguments:
        values.pop(argument.name, None)
        if len(argument.values) == 1:
            values[argument.name] = argument.values[0]
    varied = {tensor.name for tensor in signature.parameters}
    kept = state_of(module)
    scalars = (f"{name}={value!r}" if _is_plain(value) else name for name, value in values.items())
    return *scalars, *(name for name in kept if name not in varied)


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, int | float | str | tuple)
