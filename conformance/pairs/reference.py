"""The reference function: which calls it takes, and the steps that it makes in each case.

A *graph* is the recorded steps of one call. There are three ways to get one, cheapest first:

outline_for  from the shapes alone. It fails if the reference looks at its inputs' values
graph_for    the outline, or if that fails, a call on placeholders. `graph_at` takes a `Point`
graph_of     as `graph_for`, but on the real values if the steps need them, or any is an integer

A `Point` is a size for each batch axis and dimension. `Reference.start` is one that is known to
work.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch

from opcert.backends.torch.internals import active_modes, without_onednn
from opcert.backends.torch.tensors import as_tensor, numpy_dtype, to_numpy, to_tensor
from opcert.conformance.pairs.calling.convention import ForwardPass, Tensors
from opcert.conformance.pairs.calling.functions import Function, summary_of
from opcert.conformance.pairs.calling.nesting import WrongNesting
from opcert.conformance.pairs.calling.plain import PlainCalls
from opcert.conformance.pairs.inference.outputs import find_convention, with_gradients
from opcert.conformance.pairs.inference.start import find_start
from opcert.conformance.pairs.inputs.signature import ScalarKey, Signature, TensorInput
from opcert.conformance.pairs.kernelbench.problem import Problem
from opcert.conformance.pairs.modules.state import awaits_checkpoint, state_of
from opcert.reference.domain.axes import Point
from opcert.reference.tracing.graph import UNSET, CannotFollow, Graph
from opcert.reference.tracing.recorder import record
from opcert.reference.tracing.threads import one_thread_if_small
from opcert.specs.dtypes import Array, DType, Shape, is_float


class Reference:
    """The reference, with all that calling it has shown.

    `scalars` below are the values of a call's arguments that are not tensors. An empty mapping
    means the first value of each.
    """

    def __init__(
        self, source: Function | Problem, signature: Signature, dtype: str, backward: bool
    ) -> None:
        """Calls the reference in `dtype`, to see what it takes and gives."""
        self.signature = signature
        self.dtype = dtype
        self._modes_at_first = active_modes()  # PyTorch's function and dispatch modes
        function_at = source.model if isinstance(source, Problem) else lambda sizes: source
        self.calls = PlainCalls(function_at, signature, dtype)
        #: Sizes that the reference takes, and the numbers of batch axes with which it takes them.
        self.start, self.batch_ranks = find_start(self.calls)
        self.convention = find_convention(self.calls, self.start)
        if backward:
            self.convention = with_gradients(self.convention, self.calls, self.start)
        #: Gives the dtype of each result, in a test of some dtype.
        self.result_dtypes = cache(self._result_dtypes)
        self._cached_gradient_shapes = lru_cache(maxsize=1 << 12)(self._gradient_shapes)
        self._cached_outline = lru_cache(maxsize=16)(self._outline)
        self._cached_graph = lru_cache(maxsize=16)(self._record_on_placeholders)

    @property
    def function(self) -> Function:
        """The function or module. That of a KernelBench problem is built for the first sizes."""
        return self.calls.function_for(self.signature.shapes(self.start))

    @property
    def inputs(self) -> list[TensorInput]:
        """The inputs of a case: the signature's tensors, and then the incoming gradients."""
        gradients = [
            TensorInput(f"gradient of {self.result_names[k]}", axes=(), strided=True)
            for k in self.convention.differentiated_results
        ]
        return [*self.signature.tensors, *gradients]

    @property
    def result_names(self) -> list[str]:
        assert self.convention.nesting
        return self.convention.nesting.names()

    def input_dtypes(self, dtype: str) -> list[DType]:
        """The dtype of each of `inputs`, in a test of `dtype`."""
        gradients = [self.result_dtypes(dtype)[k] for k in self.convention.differentiated_results]
        return self.calls.dtypes(dtype) + gradients

    def _result_dtypes(self, dtype: str) -> list[DType]:
        results = self.calls.results(
            self.convention, self.signature.shapes(self.start), dtype, scalars={}
        )
        return [numpy_dtype(x.dtype) for x in results]

    def input_shapes(self, point: Point, scalars: Mapping[str, Any]) -> list[Shape]:
        """The shape of each of `inputs`."""
        shapes = self.signature.shapes(point)
        return shapes + self.gradient_shapes(shapes, scalars)

    def gradient_shapes(self, shapes: Sequence[Shape], scalars: Mapping[str, Any]) -> list[Shape]:
        """The shapes of the incoming gradients, given the shapes of the signature's tensors."""
        if not self.convention.differentiated_results:
            return []
        return self._cached_gradient_shapes(tuple(shapes), self.signature.key_of(scalars))

    def _gradient_shapes(self, shapes: tuple[Shape, ...], key: ScalarKey) -> list[Shape]:
        positions = self.convention.differentiated_results
        with suppress(Exception):
            scalars = self.signature.scalars_of(key)
            results = self.calls.results(self.convention, shapes, self.dtype, scalars)
            return [tuple(results[k].shape) for k in positions]
        return [()] * len(positions)  # any will do, since the case will be found invalid

    def extra_state(self) -> list[str]:
        """The names of a module's tensors that are not inputs yet, but must be.

        They are those that a call changes, and those that seem to await a checkpoint's values.
        """
        state = state_of(self.function)
        awaiting = (name for name in self.convention.constants if awaits_checkpoint(state[name]))
        return [*self.convention.ignored, *awaiting]

    def forward(self, tensors: Tensors, scalars: Mapping[str, Any]) -> ForwardPass:
        """A call in plain PyTorch. It may change the tensors."""
        # oneDNN compiles for each shape, and its crash on a few would end the judge's process.
        with without_onednn(), one_thread_if_small(sum(x.numel() for x in tensors)):
            return self.calls.caller(self.convention, tensors).forward(tensors, scalars)

    def is_repeatable(self, graph: Graph) -> bool:
        """Whether two calls give the same results. They may not, if a module counts its calls."""
        if any(graph.of(UNSET)):
            return True  # it uses `torch.empty`, whose unwritten values differ and are not judged

        def results() -> list[bytes]:
            call = self.forward(self.calls.placeholders_at(self.start), scalars={})
            return [to_numpy(x.detach()).tobytes() for x in call.results]

        return results() == results()

    def why_invalid(
        self, arrays: Sequence[Array], dtypes: Sequence[DType], scalars: Mapping[str, Any]
    ) -> str | None:
        """What the reference raises on these values in plain PyTorch, if it does."""
        try:
            self.forward(_tensors(arrays, dtypes), scalars)
        except WrongNesting:
            return None
        except Exception as error:
            return f"the reference raises {summary_of(error)}"
        return None

    def graph_at(self, point: Point) -> Graph:
        """The steps at these sizes, with the first dtype and the first value of each scalar."""
        return self.graph_for(
            self.input_shapes(point, scalars={}), self.input_dtypes(self.dtype), scalars={}
        )

    def graph_for(
        self, shapes: Sequence[Shape], dtypes: Sequence[DType], scalars: Mapping[str, Any]
    ) -> Graph:
        """The steps on placeholders of these shapes."""
        return self._cached_graph(tuple(shapes), tuple(dtypes), self.signature.key_of(scalars))

    def outline_for(
        self, shapes: Sequence[Shape], dtypes: Sequence[DType], scalars: Mapping[str, Any]
    ) -> Graph | None:
        """The steps for inputs of these shapes, however large. None if that needs their values."""
        return self._cached_outline(tuple(shapes), tuple(dtypes), self.signature.key_of(scalars))

    def graph_of(
        self, arrays: Sequence[Array], dtypes: Sequence[DType], scalars: Mapping[str, Any]
    ) -> Graph:
        """The steps on these values."""
        # Placeholders cannot stand for integers, since the reference may refuse some as an index.
        if all(is_float(dtype) or dtype.kind == "b" for dtype in dtypes):
            graph = self.graph_for([array.shape for array in arrays], dtypes, scalars)
            if not graph.reads_values:
                return graph
        return self._record(_tensors(arrays, dtypes), scalars)

    def _record_on_placeholders(
        self, shapes: tuple[Shape, ...], dtypes: tuple[DType, ...], key: ScalarKey
    ) -> Graph:
        if outline := self._cached_outline(shapes, dtypes, key):
            return outline
        return self._record(self.calls.placeholders(shapes, dtypes), self.signature.scalars_of(key))

    def _outline(
        self, shapes: tuple[Shape, ...], dtypes: tuple[DType, ...], key: ScalarKey
    ) -> Graph | None:
        """Records the steps on tensors whose values are never read. None if that fails."""
        with suppress(Exception):  # recording a call with values says what is wrong
            unset = [as_tensor(np.empty(*pair)) for pair in zip(shapes, dtypes, strict=True)]
            return self._record(unset, self.signature.scalars_of(key), in_outline=True)
        return None

    def _record(
        self, tensors: Tensors, scalars: Mapping[str, Any], in_outline: bool = False
    ) -> Graph:
        """Calls the reference on these tensors, with any backward pass, and records its steps."""
        # If a kernel in this process left a PyTorch mode on, that mode could replace any function
        # that the reference calls. The recorded steps would then not be the reference's.
        if active_modes() != self._modes_at_first:
            raise CannotFollow("the reference, since a function or dispatch mode was left on")
        caller = self.calls.caller(self.convention, tensors)
        positions = range(len(self.signature.tensors))
        unchanged = [i for i in positions if i not in self.convention.changed]
        try:
            return record(
                lambda xs: caller.forward(xs, scalars).outputs(), tensors, unchanged, in_outline
            )
        except WrongNesting:
            raise CannotFollow("outputs whose number changes from case to case") from None


def _tensors(arrays: Sequence[Array], dtypes: Sequence[DType]) -> list[torch.Tensor]:
    return [to_tensor(x.astype(dtype)) for x, dtype in zip(arrays, dtypes, strict=True)]
