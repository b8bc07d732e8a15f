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
from opcert.conformance.pairs.stand_in.gpu import StandIn
from opcert.reference.tracing.graph import CannotFollow, Graph
from opcert.specs.entry import Entry, Spec
from opcert.specs.errors import InputError


@dataclass(eq=False, repr=False)
class Declaration:
    """The fields are what the user gave. All else is found from them, by calling the reference."""

    #: The reference itself, or its name: `file.py:name`, `module:name`, or a KernelBench file.
    given_reference: Function | str
    #: The text of --inputs, such as "m k, k n; k<=4096".
    inputs: str
    #: The arguments of one call. If given, the tensors are inferred from them.
    examples: Sequence[Any] | None
    #: The first dtype to test. None for that of the examples or the module.
    dtype: str | None
    #: Whether gradients are checked too.
    backward: bool
    #: --max-elements: the largest cases have tensors of more elements than this. None for the
    #: default.
    max_elements: int | None
    #: Paths are relative to this.
    folder: Path
    #: The kernel itself, as `check_kernel` gets it. None if a name is given to `kernel` instead.
    given_kernel: Function | None = None

    def __post_init__(self) -> None:
        is_named = isinstance(self.given_reference, str)
        with explaining(f"reference {self.given_reference}" if is_named else "reference"):
            # The reference's file may hold the kernel too, whose imports may change how floats
            # round in this process. `as_the_kernel` keeps such a change away from the judge.
            # They may also ask for a GPU.
            with as_the_kernel(), StandIn().installed():
                self._loaded = _load(self.given_reference, self.folder)
            self.text = InputsText(self.inputs)
            # Every case is within `self.signature`. `self.reference.signature` may allow smaller
            # sizes too, at which the reference is quicker to trace.
            self.signature, self.reference = self._inspected()
            self._graph, self._why_unjudged = _first_graph(self.reference)
            self.sizing = Sizing.of(self.reference, self.signature, self._graph, self.max_elements)
            self._name_suffix = self._digest_of_inputs()
            #: Gives the entry for a dtype.
            self.entry = cache(self._entry)
            first_entry = self.entry(self.reference.dtype)
            self.operator = operator_for(
                first_entry, self.reference, self._graph, self.sizing, self._why_unjudged
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the fields are pickled. Another process works out the rest again."""
        return Declaration, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def name(self) -> str:
        return self._loaded.name

    @property
    def problem(self) -> Problem | None:
        """The KernelBench problem, if the reference is one."""
        return self._loaded.source if isinstance(self._loaded.source, Problem) else None

    @property
    def can_be_judged(self) -> bool:
        """Whether opcert has bounds for each step of the reference, and its results repeat."""
        return self._why_unjudged is None

    @property
    def has_unreachable_parameters(self) -> bool:
        """Whether the reference reads parameters that no case can vary, such as those in a closure,
        and the user has not accepted that with `keep *`.
        """
        return self.reference.convention.reads_outside_parameters and not self.text.keeps_all

    def kernel(self, name: str) -> KernelFactory:
        """The factory of the backend: for `given_kernel`, or else for the kernel of this name."""
        convention = replace(self.reference.convention, signature=self.signature)
        # A reference that has a name is passed by name, and the kernel's process imports it again.
        is_named = isinstance(self.given_reference, str) and not self.problem
        reference = self.given_reference if is_named else self._loaded.source
        function = name if self.given_kernel is None else self.given_kernel
        return KernelFactory(function, reference, convention, self.folder)

    def spec(self, dtypes: Sequence[str]) -> Spec:
        """A `Spec` with an entry for each dtype. Its digest changes with the steps and inputs."""
        entries = tuple(map(self.entry, dict.fromkeys(dtypes or [self.signature.dtype])))
        steps = [node.op for node in self._graph.nodes] if self._graph else []
        digest = hashlib.sha256(repr((entries, steps)).encode()).hexdigest()
        return Spec(f"reference:{self.name}", digest, entries)

    def _inspected(self) -> tuple[Signature, Reference]:
        """Finds the signature that the cases must meet, and builds the `Reference`.

        Only a call shows which of a module's buffers must be inputs too. If there are any, both are
        made again with those.
        """
        get_examples = (
            self._loaded.get_inputs if self.examples is None else lambda: self.examples or ()
        )

        def inspected_with(extra_state: Collection[str]) -> tuple[Signature, Reference]:
            source = self._loaded.source
            tested, traced = signatures_for(source, self.text, get_examples, extra_state)
            return tested, Reference(source, traced, self.dtype or traced.dtype, self.backward)

        signature, reference = inspected_with(())
        extra_state = reference.extra_state()
        return inspected_with(extra_state) if extra_state else (signature, reference)

    def _digest_of_inputs(self) -> str:
        """A short hash that ends each entry's name, to tell apart two checks of one reference."""
        terms: list[object] = [self.signature.identity, self.backward]
        if self.given_kernel is not None:
            terms += [identity_of(self.given_reference), identity_of(self.given_kernel)]
        return hashlib.sha256(repr(tuple(terms)).encode()).hexdigest()[:6]

    def _entry(self, dtype: str) -> Entry:
        return entry_for(
            self.reference, dtype, self.name, f"{self.name}_{dtype}_{self._name_suffix}"
        )


class _LoadedReference(NamedTuple):
    source: Function | Problem
    name: str
    #: `get_inputs` in the reference's file, if it has one. It returns example arguments.
    get_inputs: Callable[[], Sequence[Any]] | None = None


def _load(given: Function | str, folder: Path) -> _LoadedReference:
    """Imports the reference if it is given by name. A bare `file.py` is a KernelBench problem."""
    if not isinstance(given, str):
        return _LoadedReference(uncompiled(callable_of(given, name="it")), name_of_function(given))
    if given.endswith(".py"):
        path = folder / Path(given).expanduser()
        if not path.is_file():
            raise InputError(f"there is no file {path}")
        problem = Problem(path)
        return _LoadedReference(problem, problem.name)
    function, module = find_function(given, folder)
    name = given.rpartition(":")[2]
    return _LoadedReference(uncompiled(function), name, vars(module).get("get_inputs"))


def _first_graph(reference: Reference) -> tuple[Graph | None, str | None]:
    """The reference's steps at its start, and a reason if no case can be judged.

    The graph is None if the steps cannot be recorded. The reason is None if all is well.
    """
    try:
        graph = reference.graph_at(reference.start)
    except CannotFollow as error:
        return None, f"opcert cannot follow {error}"
    if reference.is_repeatable(graph):
        return graph, None
    advice = "keep its state in buffers"
    return graph, f"the reference gives other results when it is called again; {advice}"
