"""The reference function: how it is called, and the steps that it takes in each case."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from opcert.backends.torch.tensors import numpy_dtype, to_numpy, to_tensor
from opcert.conformance.pairs.calling.convention import Caller, Convention, Pass, Tensors
from opcert.conformance.pairs.calling.functions import Function, told_of
from opcert.conformance.pairs.calling.nesting import WrongNesting
from opcert.conformance.pairs.calling.on_the_host import OnTheHost
from opcert.conformance.pairs.inputs.signature import BATCH, Signature, Sizes, Tensor
from opcert.conformance.pairs.inputs.values import valid_values
from opcert.conformance.pairs.kernelbench.problem import Problem
from opcert.conformance.pairs.modules.state import awaits_values, state_of
from opcert.reference.tracing.graph import UNSET, CannotFollow, Graph
from opcert.reference.tracing.patches import active_modes
from opcert.reference.tracing.recorder import Accesses, accesses_of, record
from opcert.specs.dtypes import DTYPES, Array, DType, Shape, is_float
from opcert.specs.errors import ExplainedError, InputError

_MOST_BATCH_AXES = 3
#: The sizes from which a first valid call is sought.
_STARTS = (4, 8, 16, 64, 96, 256)


class Point(NamedTuple):
    """A size for each batch axis and each dimension."""

    batch: Shape
    sizes: Sizes


class Reference:
    def __init__(
        self, function: Function | Problem, signature: Signature, dtype: str, backward: bool
    ) -> None:
        """It is first called in `dtype`, to see what it takes and gives."""
        self.source, self.signature, self.dtype = function, signature, dtype
        self.convention, self._modes = Convention(signature), active_modes()
        self._module = lru_cache(maxsize=4)(self._built)
        self._recorded = lru_cache(maxsize=16)(self._on_placeholders)
        self.gradient_shapes = lru_cache(maxsize=1 << 12)(self._gradient_shapes)
        self.result_dtypes = cache(self._result_dtypes)
        #: Sizes that it takes, and the numbers of batch axes with which it takes them.
        self.start, self.batch_ranks = self._first_valid()
        self.convention = self._found_convention()
        if backward:
            self.convention = self._with_gradients()

    def _built(self, *sizes: tuple[str, int]) -> Any:
        return self.source.model(dict(sizes)) if isinstance(self.source, Problem) else self.source

    def module_for(self, shapes: Sequence[Shape]) -> Any:
        return self._module(*self.signature.sizes_in(shapes).items())

    def _caller(self, tensors: Tensors, convention: Convention | None = None) -> Caller:
        module = self.module_for([tuple(x.shape) for x in tensors])
        return Caller(convention or self.convention, module, tensors, around=OnTheHost)

    def forward(self, tensors: Tensors, scalars: Mapping[str, Any]) -> Pass:
        """In plain PyTorch. It may change the tensors."""
        with _without_onednn():
            return self._caller(tensors).forward(tensors, scalars)

    @property
    def inputs(self) -> list[Tensor]:
        """The signature's tensors, and then the incoming gradients."""
        names = self.result_names
        gradients = (f"gradient of {names[k]}" for k in self.convention.seeded)
        return [*self.signature.tensors, *(Tensor(name, (), strided=True) for name in gradients)]

    @property
    def result_names(self) -> list[str]:
        assert self.convention.nesting
        return self.convention.nesting.names()

    def dtypes(self, dtype: str) -> list[DType]:
        """Of the signature's tensors."""
        return [DTYPES[tensor.dtype or dtype] for tensor in self.signature.tensors]

    def input_dtypes(self, dtype: str) -> list[DType]:
        return self.dtypes(dtype) + [self.result_dtypes(dtype)[k] for k in self.convention.seeded]

    def _result_dtypes(self, dtype: str) -> list[DType]:
        results = self._results(self.signature.shapes(*self.start), dtype, {})
        return [numpy_dtype(x.dtype) for x in results]

    def _placeholders(self, shapes: Sequence[Shape], dtypes: Sequence[DType]) -> list[torch.Tensor]:
        sizes, tensors = self.signature.sizes_in(shapes), self.signature.tensors
        arrays = [np.full(s, d.kind not in "iu", d) for s, d in zip(shapes, dtypes, strict=True)]
        with np.errstate(all="ignore"):
            for i, tensor in enumerate(tensors):
                arrays[i] = np.asarray(valid_values(tensor, arrays[i], sizes)).astype(dtypes[i])
        return list(map(to_tensor, arrays))

    def _results(self, shapes: Sequence[Shape], dtype: str, scalars: Mapping[str, Any]) -> Tensors:
        """What it returns for plain values."""
        tensors = self._placeholders(shapes, self.dtypes(dtype))
        plain = replace(self.convention, seeded=(), derived=())
        return self._caller(tensors, plain).forward(tensors, scalars).results

    def _gradient_shapes(self, shapes: tuple[Shape, ...], places: tuple[int, ...]) -> list[Shape]:
        """Of the incoming gradients. If it raises, the case will be found invalid."""
        if not (seeded := self.convention.seeded):
            return []
        with suppress(Exception):
            results = self._results(shapes, self.dtype, self.signature.scalars_at(places))
            return [tuple(results[k].shape) for k in seeded]
        return [()] * len(seeded)

    def _first_valid(self) -> tuple[Point, list[int]]:
        signature, errors = self.signature, []
        ranks = range(_MOST_BATCH_AXES + 1 if BATCH in signature.sizes else 1)
        for least in _STARTS:
            sizes = {
                name: signature.sizes[name].at_least(max(least, 2 * signature.sizes[name].low))
                for name in signature.dimensions
            }
            valid = []
            for rank in sorted(ranks, key=lambda rank: rank == 0):
                try:
                    self._results(shapes := signature.shapes((2,) * rank, sizes), self.dtype, {})
                    valid.append(rank)
                except Exception as error:
                    errors.append((shapes, error))
            if valid:
                return Point((2,) * valid[0], sizes), sorted(valid)
            if max(map(np.prod, shapes)) > 1 << 20:
                break
        shapes, cause = errors[0]
        told = zip(signature.tensors, self.dtypes(self.dtype), shapes, strict=True)
        tensors = ", ".join(f"{tensor.name} {dtype}{list(shape)}" for tensor, dtype, shape in told)
        raise InputError(f"the reference raises on {tensors}, and on other sizes: {told_of(cause)}")

    def _at_start(self) -> list[torch.Tensor]:
        return self._placeholders(self.signature.shapes(*self.start), self.dtypes(self.dtype))

    def _found_convention(self) -> Convention:
        tensors = self._at_start()
        caller, count = self._caller(tensors), len(tensors)
        first, names = caller.forward(tensors, {}), list(caller.state)
        seen = list[Accesses]()
        for scalars in self.signature.scalar_choices:
            with suppress(Exception):  # its cases will say what it raises, or cannot be followed
                seen.append(self._accesses(scalars))
        changed = {i for accesses in seen for i in accesses.changed}
        self.reads_outside_parameters = any(accesses.reads_parameters for accesses in seen)
        inputs = tuple(sorted(i for i in changed if i < count))
        ignored = tuple(name for i, name in enumerate(names, count) if i in changed)
        if seen and not (first.results or inputs or ignored):
            raise InputError("the reference returns no tensor, and changes none")
        if not (seen or first.results):  # so that there is an output, on which to say why
            inputs = (0,)
        constants = tuple(name for name in names if name not in ignored)
        return Convention(self.signature, first.nesting, inputs, constants, ignored)

    def _accesses(self, scalars: Mapping[str, Any]) -> Accesses:
        """Positions are among the inputs, and then among a module's other tensors."""
        tensors = self._at_start()
        caller = self._caller(tensors)

        def afterwards() -> Tensors:
            return [*caller.forward(tensors, scalars).afterwards, *caller.state.values()]

        return accesses_of(afterwards, [*tensors, *caller.state.values()])

    def further_inputs(self) -> list[str]:
        """A module's tensors that are no inputs yet, but must be. Only a call can show some."""
        state = state_of(self.module_for(self.signature.shapes(*self.start)))
        awaiting = (name for name in self.convention.constants if awaits_values(state[name]))
        return [*self.convention.ignored, *awaiting]

    def why_unsteady(self, graph: Graph | None) -> str | None:
        """A count of calls in a Python attribute, say, would run ahead of the kernel's."""
        if graph is None or any(graph.of(UNSET)):
            return None
        first, second = (
            [to_numpy(x.detach()).tobytes() for x in self.forward(self._at_start(), {}).results]
            for _ in range(2)
        )
        if first == second:
            return None
        return (
            "the reference gives other results when it is called again; keep its state in buffers"
        )

    def _with_gradients(self) -> Convention:
        tensors = self._at_start()
        free = tuple(
            i
            for i, (tensor, x) in enumerate(zip(self.signature.tensors, tensors, strict=True))
            if x.is_floating_point() and not (tensor.mask or tensor.constant)
        )
        convention, seeded = replace(self.convention, derived=free), set[int]()
        reached = list[set[int]]()  # for each choice of scalars, the inputs that get a gradient
        for scalars in self.signature.scalar_choices:
            tensors = self._at_start()
            try:
                results = self._caller(tensors, convention).forward(tensors, scalars).results
            except Exception:
                if not scalars:
                    raise
                continue  # its cases will say what it raises
            seeded |= (ends := {k for k, result in enumerate(results) if result.requires_grad})
            if ends:
                reached.append(_reached([results[k] for k in ends], tensors, free))
        if not seeded:
            raise InputError("--backward: no output of the reference has a gradient")
        return replace(
            convention,
            seeded=tuple(sorted(seeded)),
            sometimes_derived=frozenset(free) - set.intersection(*reached),
        )

    def graph_at(self, point: Point, dtype: str) -> Graph:
        shapes = self.signature.shapes(*point)
        shapes += self.gradient_shapes(tuple(shapes), self.signature.places_of({}))
        return self.graph_for(shapes, self.input_dtypes(dtype), {})

    def graph_for(
        self, shapes: Sequence[Shape], dtypes: Sequence[DType], scalars: Mapping[str, Any]
    ) -> Graph:
        """The steps that it takes on plain values."""
        return self._recorded(tuple(shapes), tuple(dtypes), self.signature.places_of(scalars))

    def _on_placeholders(
        self, shapes: tuple[Shape, ...], dtypes: tuple[DType, ...], places: tuple[int, ...]
    ) -> Graph:
        return self._record(self._placeholders(shapes, dtypes), self.signature.scalars_at(places))

    def graph_of(
        self, arrays: Sequence[Array], dtypes: Sequence[DType], scalars: Mapping[str, Any]
    ) -> Graph:
        """The steps that it takes on these values. It may refuse some integers, as an index."""
        if all(is_float(dtype) or dtype.kind == "b" for dtype in dtypes):
            graph = self.graph_for([array.shape for array in arrays], dtypes, scalars)
            if not graph.reads_values:
                return graph
        return self._record(_tensors(arrays, dtypes), scalars)

    def why_invalid(
        self, arrays: Sequence[Array], dtypes: Sequence[DType], scalars: Mapping[str, Any]
    ) -> str | None:
        """What it raises on these values in plain PyTorch, where opcert has no part in it."""
        try:
            self.forward(_tensors(arrays, dtypes), scalars)
        except WrongNesting:
            return None
        except Exception as error:
            return f"the reference raises {told_of(error)}"
        return None

    def _record(self, tensors: Tensors, scalars: Mapping[str, Any]) -> Graph:
        if active_modes() != self._modes:
            raise CannotFollow("the reference, since a function or dispatch mode was left on")
        caller, count = self._caller(tensors), len(self.signature.tensors)
        steady = [i for i in range(count) if i not in self.convention.changed]
        try:
            return record(lambda own: caller.forward(own, scalars).outputs(), tensors, steady)
        except WrongNesting:
            raise CannotFollow("outputs whose number changes from case to case") from None


def _reached(ends: Tensors, tensors: Tensors, free: Sequence[int]) -> set[int]:
    seeds = list(map(torch.ones_like, ends))
    gradients = torch.autograd.grad(ends, [tensors[i] for i in free], seeds, allow_unused=True)
    return {i for i, gradient in zip(free, gradients, strict=True) if gradient is not None}


def _tensors(arrays: Sequence[Array], dtypes: Sequence[DType]) -> list[torch.Tensor]:
    return [to_tensor(x.astype(dtype)) for x, dtype in zip(arrays, dtypes, strict=True)]


@contextmanager
def _without_onednn() -> Iterator[None]:
    """It compiles for each shape, and its crash on a few would end the judge's process."""
    was_enabled = torch._C._get_mkldnn_enabled()
    torch._C._set_mkldnn_enabled(False)
    try:
        yield
    finally:
        torch._C._set_mkldnn_enabled(was_enabled)


@contextmanager
def explaining(what: str) -> Iterator[None]:
    try:
        yield
    except ExplainedError as error:
        if str(error).startswith("--"):
            raise
        raise InputError(f"{what}: {error}") from None
    except (Exception, SystemExit) as error:
        raise InputError(f"{what}: {told_of(error)}") from error
