"""A solution beside its KernelBench problem, in plain PyTorch and on the problem's own inputs.

It runs in the kernel's process, and only shows which cases the solution was written for.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf, prod
from typing import Any

import numpy as np
import torch

from opcert.backends.base import Unsupported
from opcert.conformance.pairs.calling.convention import Caller, Convention, Tensors
from opcert.conformance.pairs.inputs.signature import Signature, Sizes
from opcert.conformance.pairs.kernelbench.problem import Problem
from opcert.conformance.pairs.modules.matching import own_tensors
from opcert.conformance.pairs.modules.state import state_of
from opcert.conformance.pairs.sizes.room import free_bytes
from opcert.specs.dtypes import Array

#: The operators of the calls that ask for a trial.
DISTANCE, COPIED = "trial of sizes", "trial of parameters"
#: A trial holds about this many float32 copies of its inputs at once.
_COPIES = 6


@dataclass(frozen=True)
class Trial:
    problem: Problem
    signature: Signature
    #: Builds the solution.
    solution: Callable[[Sizes], Any]
    #: The solution's own name for each parameter.
    names: Mapping[str, str]
    device: torch.device

    def distance(self, sizes: Sizes, dtype: str) -> Array:
        """Between the two results, relative to the problem's."""
        reference, tensors = self._start(sizes, dtype)
        got = self._outputs(self.solution(sizes), tensors, self.names)
        right = self._outputs(reference, tensors, {})
        if [x.shape for x in got] != [x.shape for x in right]:
            raise ValueError("the outputs have the wrong shapes")
        distances = [
            float(torch.dist(a.float(), b.float()) / b.float().norm().clamp(min=1e-30))
            for a, b in zip(got, right, strict=True)
        ]
        return np.array([np.nan_to_num(distances, nan=inf).max()])

    def copied(self, sizes: Sizes, dtype: str) -> Array:
        """For each parameter, 1 if the solution does not read it, but may read a copy of it."""
        (reference, tensors), solution = self._start(sizes, dtype), self.solution(sizes)
        first = self._outputs(solution, tensors, self.names)
        own = own_tensors(reference, solution, self.names) if self.names else []
        room = max((x.numel() for x in own if self._reads(solution, x, tensors, first)), default=0)

        def is_copied(k: int) -> bool:
            if tensors[k].numel() > room:
                return False
            changed = [2 * x + 1 if i == k else x for i, x in enumerate(tensors)]
            return all(map(torch.equal, first, self._outputs(solution, changed, self.names)))

        return np.array(
            [*map(is_copied, range(self.signature.tensor_arguments, len(tensors)))], float
        )

    def _reads(
        self, solution: Any, own: torch.Tensor, tensors: list[torch.Tensor], first: Tensors
    ) -> bool:
        """Whether its outputs depend on what a tensor of its own holds before the call."""
        values = own.data
        own.data = (2 * values + 1).to(values.dtype)
        try:
            return not all(map(torch.equal, first, self._outputs(solution, tensors, self.names)))
        finally:
            own.data = values

    def _start(self, sizes: Sizes, dtype: str) -> tuple[Any, list[torch.Tensor]]:
        """The problem's module, and its inputs and parameters."""
        if _COPIES * 4 * sum(map(prod, self.signature.shapes((), sizes))) > self._free_bytes():
            raise Unsupported("there is too little memory for these sizes")
        reference, given = self.problem.model(sizes), self.problem.arguments_on(self.device, sizes)
        state = state_of(reference)
        tensors = [x for x in given if isinstance(x, torch.Tensor)]
        tensors += [state[one.name].detach() for one in self.signature.parameters]
        return reference, [
            x.to(self.device, x.dtype if one.dtype else getattr(torch, dtype))
            for x, one in zip(tensors, self.signature.tensors, strict=True)
        ]

    def _outputs(
        self, module: Any, tensors: list[torch.Tensor], names: Mapping[str, str]
    ) -> Tensors:
        """On copies, since a module may write over its inputs."""
        caller = Caller(Convention(self.signature), module, tensors, names)
        return caller.forward([x.clone() for x in tensors], {}).results

    def _free_bytes(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.mem_get_info(self.device)[0] + torch.cuda.memory_reserved(self.device)
        return free_bytes()
