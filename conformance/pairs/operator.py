"""A reference function as an operator, with an entry for each dtype.

The engine knows only `Operator`s and `Entry`s, so this file wraps a `Reference` as those. A *graph*
is the reference's recorded steps. Evaluating it gives the operator's meaning, and the kinds of step
in it give the hints.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from opcert.conformance.pairs.calling.functions import explaining, summary_of
from opcert.conformance.pairs.effects.sharing import wrong_sharing
from opcert.conformance.pairs.inputs.arguments import parameters_of
from opcert.conformance.pairs.inputs.values import valid_inputs
from opcert.conformance.pairs.modules.state import state_of
from opcert.conformance.pairs.reference import Reference
from opcert.conformance.pairs.sizes.sizing import LARGEST_CASE, Sizing
from opcert.reference.acceptance.expected import NoResult
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.arithmetic.real import Real
from opcert.reference.definition import Domain, Hints, Meaning, Operator
from opcert.reference.domain.forms import Attr, Values
from opcert.reference.tracing import aims
from opcert.reference.tracing.evaluation import evaluate
from opcert.reference.tracing.graph import CannotFollow, Graph
from opcert.reference.tracing.landmarks import landmarks_of
from opcert.specs.call import Case
from opcert.specs.dtypes import DTYPES, Array, DType, Kind, name_of
from opcert.specs.entry import AttrSpec, Entry, TensorSpec
from opcert.strategies.arrays.build import GeneratedCase


def entry_for(reference: Reference, dtype: str, op: str, name: str) -> Entry:
    """The entry for a test in `dtype`. `op` names the operator, and `name` the entry.

    The inputs and outputs are in the order that `Convention` describes.
    """
    with explaining(f"the reference raises in {dtype}"):
        result_dtypes = reference.result_dtypes(dtype)
    inputs = _specs([tensor.name for tensor in reference.inputs], reference.input_dtypes(dtype))
    outputs = _specs(reference.result_names, result_dtypes)
    for i in reference.convention.changed:
        outputs.append(replace(inputs[i], name=f"{inputs[i].name} afterwards", overwrites=i))
    for i in reference.convention.differentiated_inputs:
        outputs.append(replace(inputs[i], name=f"gradient of {inputs[i].name}"))
    attrs = tuple(AttrSpec(scalar.name) for scalar in reference.signature.varied_scalars)
    return Entry(op, name, tuple(inputs), tuple(outputs), attrs)


def _specs(names: Sequence[str], dtypes: Sequence[DType]) -> list[TensorSpec]:
    return [TensorSpec(name, name_of(dtype)) for name, dtype in zip(names, dtypes, strict=True)]


def operator_for(
    entry: Entry, reference: Reference, graph: Graph | None, sizing: Sizing, refusal: str | None
) -> Operator:
    """The operator that all the reference's entries share.

    `entry` is any one of them. `graph` has the steps at the reference's start, or is None if they
    cannot be recorded. `refusal` is None, or the reason why no entry can be tested.
    """
    overwritten = {k: spec.overwrites for k, spec in enumerate(entry.outputs) if spec}
    meaning = Meaning(
        partial(_expected, reference),
        tuple(tensor.name for tensor in reference.inputs),
        len(entry.outputs),
        in_place={k: i for k, i in overwritten.items() if i is not None},
        wrong_sharing=partial(wrong_sharing, reference),
        sample=sizing.sampler.sample,
        independence=sizing.independence,
    )
    domain = _domain(reference, graph, sizing, refusal)
    return Operator(entry.op, meaning, domain, _hints(reference, graph))


def _expected(
    reference: Reference, /, *inputs: Any, entry: Entry, precision: Precision, **scalars: Any
) -> Any:
    """The operator's function: each output with its bounds, or a `NoResult` that says why not."""
    dtypes = [DTYPES[tensor.dtype] for tensor in entry.inputs if tensor]
    output_dtypes = [DTYPES[tensor.dtype] for tensor in entry.outputs if tensor]
    arrays = [x.value if isinstance(x, Real) else x for x in inputs]
    results: Sequence[Any]
    try:
        graph = _graph_of(reference, arrays, dtypes, scalars)
        if [node.dtype for node in graph.outputs] != output_dtypes:
            raise CannotFollow("outputs whose dtypes change from case to case")
        results = evaluate(graph, inputs, precision)
    except _InvalidCall as error:
        results = [NoResult(str(error), dtype, is_invalid=True) for dtype in output_dtypes]
    except CannotFollow as error:
        results = [NoResult(f"opcert cannot follow {error}", dtype) for dtype in output_dtypes]
    return results if len(results) > 1 else results[0]


class _InvalidCall(Exception):
    """The reference raises on a call even in plain PyTorch."""


def _graph_of(
    reference: Reference, arrays: list[Array], dtypes: list[DType], scalars: dict[str, Any]
) -> Graph:
    """The reference's steps on these inputs.

    Raises _InvalidCall if the reference itself refuses them, and CannotFollow if only recording
    fails.
    """
    try:
        return reference.graph_of(arrays, dtypes, scalars)
    except CannotFollow:
        raise
    except Exception as error:
        if reason := reference.why_invalid(arrays, dtypes, scalars):
            raise _InvalidCall(reason) from None
        raise CannotFollow(f"a call that the reference takes: {summary_of(error)}") from None


def _domain(
    reference: Reference, graph: Graph | None, sizing: Sizing, refusal: str | None
) -> Domain:
    """Which entries and calls are valid. The arguments are those of `operator_for`."""
    signature = sizing.family.signature
    # The main input is the first one that has the dtype being tested, and no fixed dtype.
    subject = next((i for i, tensor in enumerate(signature.tensors) if not tensor.dtype), 0)
    masks = {i for i, tensor in enumerate(reference.inputs) if tensor.mask}
    if graph:
        masks |= aims.masks_of(graph)

    def refuses(entry: Entry) -> str | None:
        main_input = entry.inputs[subject]
        assert main_input
        return refusal or sizing.why_untestable(main_input.dtype)

    return Domain(
        sizing.family.shapes,
        {scalar.name: Attr(*scalar.values) for scalar in signature.varied_scalars},
        subject=subject,
        kinds=frozenset([Kind.FLOAT, Kind.INTEGER, Kind.BOOL]),
        valid=partial(valid_inputs, signature),
        refuses=refuses,
        why_invalid=partial(_why_invalid, reference),
        masks=frozenset(masks),
        dense=frozenset(i for i, tensor in enumerate(reference.inputs) if not tensor.strided),
        unvaried=_unvaried(reference),
    )


def _why_invalid(reference: Reference, case: Case) -> str | None:
    """What the reference raises on the case's real values, or None if it accepts them.

    Steps are recorded on placeholders, which would miss this: binary cross entropy, say, refuses
    values outside 0..1. A large case that repeats a small one is tried on the small one. Any other
    very large case is not tried.
    """
    arrays = case.arrays
    if isinstance(case, GeneratedCase) and case.repeats:
        arrays = [x for _, x in sorted(case.first_periods.items())]
    elif case.elements > LARGEST_CASE:
        return None
    return reference.why_invalid(arrays, [x.dtype for x in arrays], case.call.attrs)


def _unvaried(reference: Reference) -> tuple[str, ...]:
    """The scalars that have one value in every case, and a module's tensors that are no inputs."""
    signature = reference.signature
    values = {
        parameter.name: parameter.default
        for parameter in parameters_of(reference.function)
        if parameter.default is not parameter.empty
    }
    for argument in signature.arguments:
        values.pop(argument.name, None)
        if len(argument.values) == 1:
            values[argument.name] = argument.values[0]
    scalars = [f"{name}={x!r}" if _is_literal(x) else name for name, x in values.items()]
    varied = {tensor.name for tensor in signature.parameters}
    kept = [name for name in state_of(reference.function) if name not in varied]
    return tuple(scalars + kept)


def _is_literal(value: Any) -> bool:
    return value is None or isinstance(value, int | float | str | tuple)


def _hints(reference: Reference, graph: Graph | None) -> Hints:
    """The landmarks and aims that suit the reference's steps. There are none without a graph."""
    names = aims.names_of(graph) if graph else []
    return Hints(
        landmarks_of(graph) if graph else (),
        aims={name: partial(_aimed, reference, name) for name in names},
        filler=Values.MIXED,
        filler_aim=aims.FILLER if names else None,
    )


def _aimed(
    reference: Reference,
    name: str,
    rng: Any,
    /,
    *inputs: Array,
    dtypes: Sequence[DType],
    **scalars: Any,
) -> dict[int, Array]:
    """Runs the aim of this name. Gives new values for some inputs, by position."""
    try:
        graph = reference.graph_for([x.shape for x in inputs], dtypes, scalars)
    except Exception:  # `_expected` reports it
        return {}
    return aims.aimed(name, rng, graph)
