"""All that a check is made of: the reference, its operator, its entries, and the kernel."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from opcert.backends.session.shielding import as_the_kernel
from opcert.backends.torch.internals import uncompiled
from opcert.conformance.pairs.calling.functions import (
    Function,
    callable_of,
    explaining,
    find_function,
    identity_of,
    name_of_function,
)
from opcert.conformance.pairs.inference.signatures import signatures_for
from opcert.conformance.pairs.inputs.language import InputsText
from opcert.conformance.pairs.inputs.signature import Signature
from opcert.conformance.pairs.kernel.backend import KernelFactory
from opcert.conformance.pairs.kernelbench.problem import Problem
from opcert.conformance.pairs.operator import entry_for, operator_for
from opcert.conformance.pairs.reference import Reference
from opcert.conformance.pairs.sizes.sizing import Sizing
from opcert.reference.tracing.graph import CannotFollow, Graph
from opcert.specs.entry import Entry, Spec
from opcert.specs.errors import InputError


@dataclass(eq=False, repr=False)
class Declaration:
    """The fields are what the user gave. All else is found from them, by calling the reference."""

    #: The reference, or the text that names it.
    target: Function | str
    #: As for --inputs.
    inputs: str
    #: Example arguments, which stand in for the tensors of `inputs`.
    given: Sequence[Any] | None
    #: The first dtype to test. None for that of the examples or the module.
    dtype: str | None
    backward: bool
    #: As for --max-elements.
    largest: int | None
    #: Paths are relative to this.
    folder: Path
    #: The kernel itself, where no text names it.
    given_kernel: Function | None = None

    def __post_init__(self) -> None:
        is_named = isinstance(self.target, str)
        with explaining(f"reference {self.target}" if is_named else "reference"):
            with as_the_kernel():  # the reference's file may hold the kernel too
                self._loaded = _load(self.target, self.folder)
            self.text = InputsText(self.inputs)
            self.signature, self.reference = self._inspected()
            self._graph, self._refusal = _first_graph(self.reference)
            self.sizing = Sizing.of(self.reference, self.signature, self._graph, self.largest)
            self._variant = self._digest_of_inputs()
            self.entry = cache(self._entry)
            first_entry = self.entry(self.reference.dtype)
            self.operator = operator_for(
                first_entry, self.reference, self._graph, self.sizing, self._refusal
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return Declaration, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def name(self) -> str:
        return self._loaded.name

    @property
    def problem(self) -> Problem | None:
        return self._loaded.source if isinstance(self._loaded.source, Problem) else None

    @property
    def can_be_followed(self) -> bool:
        return self._refusal is None

    @property
    def has_unreachable_parameters(self) -> bool:
        """Whether the reference reads parameters from a closure, and the user has not kept them."""
        return self.reference.convention.reads_outside_parameters and not self.text.keeps_all

    def kernel(self, target: str) -> KernelFactory:
        """`target` names the kernel, unless that was given itself."""
        convention = replace(self.reference.convention, signature=self.signature)
        is_named = isinstance(self.target, str) and not self.problem
        reference = self.target if is_named else self._loaded.source
        function = target if self.given_kernel is None else self.given_kernel
        return KernelFactory(function, reference, convention, self.folder)

    def spec(self, dtypes: Sequence[str]) -> Spec:
        """An entry for each dtype. The digest changes with the reference's steps and inputs."""
        entries = tuple(map(self.entry, dict.fromkeys(dtypes or [self.signature.dtype])))
        steps = [node.op for node in self._graph.nodes] if self._graph else []
        digest = hashlib.sha256(repr((entries, steps)).encode()).hexdigest()
        return Spec(f"reference:{self.name}", digest, entries)

    def _inspected(self) -> tuple[Signature, Reference]:
        """Only a call shows which buffers must be inputs, so a module may be inspected twice."""
        get_examples = self._loaded.get_inputs if self.given is None else lambda: self.given or ()

        def inspected_with(extra_state: Collection[str]) -> tuple[Signature, Reference]:
            source = self._loaded.source
            tested, traced = signatures_for(source, self.text, get_examples, extra_state)
            return tested, Reference(source, traced, self.dtype or traced.dtype, self.backward)

        signature, reference = inspected_with(())
        extra_state = reference.extra_state()
        return inspected_with(extra_state) if extra_state else (signature, reference)

    def _digest_of_inputs(self) -> str:
        """It ends the name of each entry, to tell apart two checks against one reference."""
        terms: list[object] = [self.signature.identity, self.backward]
        if self.given_kernel is not None:
            terms += [identity_of(self.target), identity_of(self.given_kernel)]
        return hashlib.sha256(repr(tuple(terms)).encode()).hexdigest()[:6]

    def _entry(self, dtype: str) -> Entry:
        return entry_for(self.reference, dtype, self.name, f"{self.name}_{dtype}_{self._variant}")


class _LoadedReference(NamedTuple):
    source: Function | Problem
    name: str
    #: The function of that name in the reference's file. It returns example arguments.
    get_inputs: Callable[[], Sequence[Any]] | None = None


def _load(target: Function | str, folder: Path) -> _LoadedReference:
    if not isinstance(target, str):
        return _LoadedReference(uncompiled(callable_of(target, "it")), name_of_function(target))
    if target.endswith(".py"):
        path = folder / Path(target).expanduser()
        if not path.is_file():
            raise InputError(f"there is no file {path}")
        problem = Problem(path)
        return _LoadedReference(problem, problem.name)
    function, module = find_function(target, folder)
    name = target.rpartition(":")[2]
    return _LoadedReference(uncompiled(function), name, vars(module).get("get_inputs"))


def _first_graph(reference: Reference) -> tuple[Graph | None, str | None]:
    """The reference's steps at its first sizes, and why no case can be judged, if none can."""
    try:
        graph = reference.graph_at(reference.start)
    except CannotFollow as error:
        return None, f"opcert cannot follow {error}"
    if reference.is_repeatable(graph):
        return graph, None
    advice = "keep its state in buffers"
    return graph, f"the reference gives other results when it is called again; {advice}"
