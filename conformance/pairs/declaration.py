"""A reference function as an operator, with an entry for each dtype."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from math import prod
from pathlib import Path
from typing import Any

from opcert.backends.session.shielding import as_the_kernel
from opcert.conformance.pairs.calling.functions import (
    Function,
    callable_of,
    found,
    identity_of,
    name_of_function,
    told_of,
    uncompiled,
)
from opcert.conformance.pairs.effects.sharing import wrong_sharing
from opcert.conformance.pairs.inference.signatures import signature_for, unvaried
from opcert.conformance.pairs.inputs import language
from opcert.conformance.pairs.inputs.signature import Signature
from opcert.conformance.pairs.kernel.backend import Kernel
from opcert.conformance.pairs.kernelbench.problem import Problem
from opcert.conformance.pairs.reference import Reference, explaining
from opcert.conformance.pairs.sizes.cost import Cost
from opcert.conformance.pairs.sizes.domain import Domain
from opcert.conformance.pairs.sizes.room import Room
from opcert.conformance.pairs.sizes.sampling import Sampler
from opcert.reference import definition
from opcert.reference.acceptance.expected import NoResult
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.arithmetic.real import Real
from opcert.reference.definition import Hints, Meaning, Operator
from opcert.reference.domain.forms import Attr, Values
from opcert.reference.tracing import aims
from opcert.reference.tracing.evaluation import evaluate
from opcert.reference.tracing.graph import CannotFollow, Graph
from opcert.reference.tracing.landmarks import landmarks_of
from opcert.specs.call import Case
from opcert.specs.dtypes import DTYPES, Array, DType, Kind, name_of
from opcert.specs.entry import AttrSpec, Entry, Spec, TensorSpec
from opcert.specs.errors import InputError

#: A reference is traced by running it, so its smallest case may have no larger tensor than this.
_MOST_TRACED = 1 << 25
_LARGEST_CASE = 1 << 22
#: A stated case that costs more than this many of the largest is judged on a sample.
_WHOLE_CASES = 4
#: For such a case, the cost is measured again at sizes this many times the first ones.
_REACH_OF_LARGE_CASES = 8


class Declaration:
    def __init__(
        self,
        target: Function | str,
        inputs: str,
        given: Sequence[Any] | None,
        dtype: str | None,
        backward: bool,
        largest: int | None,
        folder: Path,
        given_kernel: Function | None = None,
    ) -> None:
        """`given` are example arguments, which stand in for the tensors of `inputs`.

        `given_kernel` is the kernel itself, where no text names it.
        """
        self._arguments = target, inputs, given, dtype, backward, largest, folder, given_kernel
        self.given_kernel = given_kernel
        self._target, self.inputs, self._folder = target, inputs, folder
        with explaining(f"reference {target}" if isinstance(target, str) else "reference"):
            with as_the_kernel():  # the reference's file may hold the kernel too
                self.source, self.name, found_in = _source(target, folder)

            def reference_with(updated: Collection[str]) -> Reference:
                whole, self.signature = signature_for(self.source, inputs, given, found_in, updated)
                traced = self._traced(whole)
                return Reference(self.source, traced, dtype or traced.dtype, backward)

            self.reference = reference_with(())
            if updated := self.reference.further_inputs():
                self.reference = reference_with(updated)
            objects = [] if given_kernel is None else map(identity_of, (target, given_kernel))
            terms = repr((self.signature.identity, backward, *objects))
            self._variant = hashlib.sha256(terms.encode()).hexdigest()[:6]
            self.is_inferred = not language.has_tensors(inputs)
            self.graph, self._refusal = None, None
            try:
                self.graph = self.reference.graph_at(self.reference.start, self.reference.dtype)
            except CannotFollow as error:
                self._refusal = f"opcert cannot follow {error}"
            self._refusal = self._refusal or self.reference.why_unsteady(self.graph)
            self.cost = Cost(self.reference, self.graph)
            largest = max(_LARGEST_CASE, 4 * (largest or 0))
            self.domain = Domain(self.reference, self.signature, self.cost, largest)
            cost = self.cost
            if any(cost(self.domain.point_of(one)) > largest for one in self.domain.shapes.stated):
                cost = Cost(self.reference, self.graph, _REACH_OF_LARGE_CASES)
            self._sampler = Sampler(self.reference, cost, _WHOLE_CASES * largest)
            self.room = Room(self.reference, self.domain, cost, self._sampler)
            self.entry = cache(self._entry)
            self.operator = self._operator()

    def _traced(self, whole: Signature) -> Signature:
        """A problem's own sizes are known to be valid, and small ones are quicker to trace."""
        signature = self.signature
        if self.problem:
            hidden = {name: signature.sizes[name] for name in signature.hidden}
            signature = replace(signature, sizes={**whole.sizes, **hidden})
        if max(map(prod, signature.least_shapes())) > _MOST_TRACED:
            raise InputError(
                f"--inputs: a tensor has more than {_MOST_TRACED:,} elements at its smallest"
            )
        return signature

    def __reduce__(self) -> tuple[Any, ...]:
        return Declaration, self._arguments

    def with_inputs(self, inputs: str) -> "Declaration":
        return Declaration(self._arguments[0], inputs, *self._arguments[2:])

    @property
    def has_unreachable_parameters(self) -> bool:
        """Whether it reads a module's parameters from a closure, and the user has not kept them."""
        return self.reference.reads_outside_parameters and not language.keeps_all(self.inputs)

    @property
    def can_be_followed(self) -> bool:
        return not self._refusal

    @property
    def problem(self) -> Problem | None:
        return self.source if isinstance(self.source, Problem) else None

    def kernel(self, target: str) -> Kernel:
        convention = replace(self.reference.convention, signature=self.signature)
        is_named = isinstance(self._target, str) and not self.problem
        reference = self._target if is_named else self.source
        function = target if self.given_kernel is None else self.given_kernel
        return Kernel(function, reference, convention, self._folder)

    def spec(self, dtypes: Sequence[str]) -> Spec:
        """Its digest changes with the reference's steps, and with its inputs."""
        entries = tuple(map(self.entry, dict.fromkeys(dtypes or [self.signature.dtype])))
        steps = [node.op for node in self.graph.nodes] if self.graph else []
        digest = hashlib.sha256(repr((entries, steps)).encode()).hexdigest()
        return Spec(f"reference:{self.name}", digest, entries)

    def _entry(self, dtype: str) -> Entry:
        reference, convention = self.reference, self.reference.convention
        with explaining(f"the reference raises in {dtype}"):
            results = zip(reference.result_names, reference.result_dtypes(dtype), strict=True)
        described = zip(reference.inputs, reference.input_dtypes(dtype), strict=True)
        inputs = [TensorSpec(tensor.name, name_of(own)) for tensor, own in described]
        outputs = [TensorSpec(name, name_of(own)) for name, own in results]
        outputs += (
            replace(inputs[i], name=f"{inputs[i].name} afterwards", overwrites=i)
            for i in convention.changed
        )
        outputs += (
            replace(inputs[i], name=f"gradient of {inputs[i].name}") for i in convention.derived
        )
        name, attrs = f"{self.name}_{dtype}_{self._variant}", tuple(map(AttrSpec, self._attrs))
        return Entry(self.name, name, tuple(inputs), tuple(outputs), attrs)

    @property
    def _attrs(self) -> dict[str, Attr]:
        return {a.name: Attr(*a.values) for a in self.signature.arguments if len(a.values) > 1}

    def _operator(self) -> Operator:
        graph, entry, tensors = self.graph, self.entry(self.reference.dtype), self.reference.inputs
        names = aims.names_of(graph) if graph else []
        masks = {i for i, tensor in enumerate(tensors) if tensor.mask}
        outputs = enumerate(entry.outputs)
        meaning = Meaning(
            self._results,
            tuple(tensor.name for tensor in tensors),
            len(entry.outputs),
            in_place={k: y.overwrites for k, y in outputs if y and y.overwrites is not None},
            wrong_sharing=partial(wrong_sharing, self.reference),
            sample=self._sampler.sample,
        )
        domain = definition.Domain(
            self.domain.shapes,
            self._attrs,
            subject=next((i for i, x in enumerate(self.signature.tensors) if not x.dtype), 0),
            kinds=frozenset([Kind.FLOAT, Kind.INTEGER, Kind.BOOL]),
            valid=self.domain.valid,
            refuses=self._refuses,
            why_invalid=self._why_invalid,
            masks=frozenset(masks | (aims.masks_of(graph) if graph else set())),
            dense=frozenset(i for i, tensor in enumerate(tensors) if not tensor.strided),
            unvaried=unvaried(self.reference),
        )
        hints = Hints(
            landmarks_of(graph) if graph else (),
            aims={name: partial(self._aimed, name) for name in names},
            filler=Values.MIXED,
            filler_aim=aims.FILLER if names else None,
        )
        return Operator(self.name, meaning, domain, hints)

    def _refuses(self, entry: Entry) -> str | None:
        subject = entry.inputs[self.operator.domain.subject]
        assert subject
        if self._refusal or self.domain.least_cost <= _LARGEST_CASE:
            return self._refusal
        reason = self.room.why_too_large(self.domain.least_shape, subject.dtype, False)
        return reason and f"its smallest case cannot be judged: {reason}"

    def _why_invalid(self, case: Case) -> str | None:
        """Steps are recorded on plain values, and binary cross entropy, say, refuses others."""
        if case.elements > _LARGEST_CASE:
            return None
        dtypes = [x.dtype for x in case.arrays]
        return self.reference.why_invalid(case.arrays, dtypes, case.call.attrs)

    def _aimed(
        self, name: str, rng: Any, /, *inputs: Array, dtypes: Sequence[DType], **scalars: Any
    ) -> dict[int, Array]:
        try:
            graph = self.reference.graph_for([x.shape for x in inputs], dtypes, scalars)
        except Exception:  # which `_results` reports
            return {}
        return aims.aimed(name, rng, graph)

    def _results(self, /, *inputs: Any, entry: Entry, precision: Precision, **scalars: Any) -> Any:
        dtypes = [DTYPES[tensor.dtype] for tensor in entry.inputs if tensor]
        wanted = [DTYPES[tensor.dtype] for tensor in entry.outputs if tensor]
        arrays = [x.value if isinstance(x, Real) else x for x in inputs]
        results: Sequence[Any]
        try:
            if isinstance(graph := self._graph(arrays, dtypes, scalars), str):
                results = [NoResult(graph, dtype, is_invalid=True) for dtype in wanted]
            elif [node.dtype for node in graph.outputs] != wanted:
                raise CannotFollow("outputs whose dtypes change from case to case")
            else:
                results = evaluate(graph, inputs, precision)
        except CannotFollow as error:
            results = [NoResult(f"opcert cannot follow {error}", dtype) for dtype in wanted]
        return results if len(results) > 1 else results[0]

    def _graph(
        self, arrays: list[Array], dtypes: list[DType], scalars: dict[str, Any]
    ) -> Graph | str:
        """Or why the call is outside the reference's domain."""
        try:
            return self.reference.graph_of(arrays, dtypes, scalars)
        except CannotFollow:
            raise
        except Exception as error:
            if invalid := self.reference.why_invalid(arrays, dtypes, scalars):
                return invalid
            raise CannotFollow(f"a call that the reference takes: {told_of(error)}") from None


def _source(target: Function | str, folder: Path) -> tuple[Function | Problem, str, dict[str, Any]]:
    """The function, its name, and the names in its module."""
    if not isinstance(target, str):
        return uncompiled(callable_of(target, "it")), name_of_function(target), {}
    if target.endswith(".py"):
        if not (path := folder / Path(target).expanduser()).is_file():
            raise InputError(f"there is no file {path}")
        return (problem := Problem(path)), problem.name, {}
    function, names = found(target, folder)
    return uncompiled(function), target.rpartition(":")[2], names
