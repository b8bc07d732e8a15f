"""Running a KernelBench solution and its problem on the problem's own inputs, with no bounds.

This is a *trial*. It runs in the kernel's process before the test, and gives no verdict. It shows
which sizes the solution was written for, and which parameters a case can vary. A
question is sent as a `Case` with no inputs, and its answer comes back as the only output.
"""

from collections.abc import Mapping
from enum import StrEnum
from math import inf, prod
from typing import Any

import numpy as np
import torch

from opcert.backends.base import Unsupported
from opcert.backends.outcome import Outcome, OutcomeKind
from opcert.backends.triton.launches import Count
from opcert.conformance.pairs.calling.convention import Caller, Convention, Tensors
from opcert.conformance.pairs.kernel.backend import KernelBackend
from opcert.conformance.pairs.kernelbench.problem import Problem
from opcert.conformance.pairs.modules.matching import unmatched_tensors
from opcert.conformance.pairs.modules.state import state_of
from opcert.conformance.pairs.sizes.capacity import free_bytes
from opcert.reference.domain.axes import NamedSizes, Point
from opcert.specs.call import Call, Case, Output
from opcert.specs.dtypes import DTYPES, Array
from opcert.specs.entry import Entry

#: A trial holds about this many float32 copies of its inputs at once.
_COPIES = 6


class Question(StrEnum):
    """What a `TrialBackend` answers. A call names one as its operator."""

    #: How far are the solution's results from the problem's?
    DISTANCE = "distance"
    #: Which parameters does the solution read only through a copy, which no case could vary?
    COPIED = "copied"

    def at(self, sizes: NamedSizes, dtype: str, answers: int) -> Case:
        """The case that asks this question at these sizes. Its output has `answers` numbers."""
        entry = Entry(op=self.value, bin_filename=self.value, inputs=(), outputs=(), attrs=())
        output = Output((answers,), DTYPES["double"])
        attrs = {"sizes": dict(sizes), "dtype": dtype}
        return Case(Call(entry, inputs=(), attrs=attrs, outputs=(output,)), layouts=(), counts=())


class TrialBackend(KernelBackend):
    """Loads the solution as its test will, but answers questions in place of running cases."""

    def _outcome(self, call: Call, count: Count) -> Outcome:
        answer = self.distance if Question(call.op) is Question.DISTANCE else self.copied
        return Outcome(OutcomeKind.RETURNED, (answer(**call.attrs),))

    def distance(self, sizes: NamedSizes, dtype: str) -> Array:
        """One number: the largest ‖solution - problem‖ / ‖problem‖ among the outputs."""
        reference, tensors = self._problem_at(sizes, dtype)
        got = self._outputs(self._kernel_at(sizes), tensors, self._names)
        right = self._outputs(reference, tensors, names={})
        if [x.shape for x in got] != [x.shape for x in right]:
            raise ValueError("the outputs have the wrong shapes")
        distances = [
            float(torch.dist(a.float(), b.float()) / b.float().norm().clamp(min=1e-30))
            for a, b in zip(got, right, strict=True)
        ]
        return np.array([np.nan_to_num(distances, nan=inf).max()])

    def copied(self, sizes: NamedSizes, dtype: str) -> Array:
        """For each parameter, 1 if the solution does not read it, but may read a copy of it.

        A solution may, for example, store a transposed weight in `__init__`. Varying the weight
        would then make a right solution fail. A tensor counts as read if changing it changes the
        outputs.
        """
        reference, tensors = self._problem_at(sizes, dtype)
        solution = self._kernel_at(sizes)
        first = self._outputs(solution, tensors, self._names)

        def changes_outputs(inputs: list[torch.Tensor]) -> bool:
            return not all(map(torch.equal, first, self._outputs(solution, inputs, self._names)))

        def is_read(unmatched: torch.Tensor) -> bool:
            values = unmatched.data
            unmatched.data = _other_values(values).to(values.dtype)
            try:
                return changes_outputs(tensors)
            finally:
                unmatched.data = values

        # A copy must lie in a tensor that the solution reads, and that matches no parameter. A
        # parameter with more elements than the largest such tensor cannot have been copied.
        holders = unmatched_tensors(reference, solution, self._names) if self._names else []
        largest_holder = max((x.numel() for x in holders if is_read(x)), default=0)

        def is_copied(k: int) -> bool:
            if tensors[k].numel() > largest_holder:
                return False
            return not changes_outputs([*tensors[:k], _other_values(tensors[k]), *tensors[k + 1 :]])

        parameters = range(len(self._signature.tensor_arguments), len(tensors))
        return np.array([is_copied(k) for k in parameters], float)

    def _problem_at(self, sizes: NamedSizes, dtype: str) -> tuple[Any, list[torch.Tensor]]:
        """The problem's module, and its inputs and parameters."""
        elements = sum(map(prod, self._signature.shapes(Point((), sizes))))
        if _COPIES * torch.float32.itemsize * elements > self._free_bytes():
            raise Unsupported("there is too little memory for these sizes")
        problem = self._factory.reference
        assert isinstance(problem, Problem)
        reference = problem.model(sizes)
        given = problem.arguments_on(self.device, sizes)
        state = state_of(reference)
        tensors = [x for x in given if isinstance(x, torch.Tensor)]
        tensors += [state[tensor.name].detach() for tensor in self._signature.parameters]
        return reference, [
            x.to(self.device, x.dtype if tensor.dtype else getattr(torch, dtype))
            for x, tensor in zip(tensors, self._signature.tensors, strict=True)
        ]

    def _outputs(
        self, module: Any, tensors: list[torch.Tensor], names: Mapping[str, str]
    ) -> Tensors:
        """The module is called on copies, since it may write over its inputs."""
        caller = Caller(Convention(self._signature), module, tensors, names)
        return caller.forward([x.clone() for x in tensors], scalars={}).results

    def _free_bytes(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.mem_get_info(self.device)[0] + torch.cuda.memory_reserved(self.device)
        return free_bytes()


def _other_values(x: torch.Tensor) -> torch.Tensor:
    return 2 * x + 1
