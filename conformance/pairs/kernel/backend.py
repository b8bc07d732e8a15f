"""A kernel, which is any function of torch tensors, as a backend."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from opcert.backends.outcome import BackendError, Outcome
from opcert.backends.torch.backend import TorchBackend
from opcert.backends.torch.internals import (
    graphs_compiled,
    import_compiler,
    uncompiled,
    without_recompile_limit,
)
from opcert.backends.torch.tensors import HOST, torch_dtype
from opcert.backends.triton.launches import Count
from opcert.conformance.pairs.calling.convention import Convention
from opcert.conformance.pairs.calling.functions import (
    Function,
    find_function,
    name_of_function,
)
from opcert.conformance.pairs.effects.observing import observed
from opcert.conformance.pairs.inputs.signature import ScalarKey
from opcert.conformance.pairs.kernel.reach import Reached, reached
from opcert.conformance.pairs.kernel.thin_call import ThinCall
from opcert.conformance.pairs.kernel.triton import TritonCalls
from opcert.conformance.pairs.kernelbench.problem import Problem
from opcert.conformance.pairs.kernelbench.solution import Solution
from opcert.conformance.pairs.modules.matching import differing_buffers, matched
from opcert.reference.domain.axes import BATCH_AXES, NamedSizes
from opcert.specs.call import Call
from opcert.specs.entry import Entry
from opcert.specs.errors import InputError

#: Keys in the result of `describe`, which the check reads. The first lists the reference's
#: parameters that have no match in the kernel's module. The second lists the buffers that have
#: other values there.
UNMATCHED = "unmatched parameters"
DIFFERING = "differing buffers"
MODE = "mode"
#: The mode in which Triton runs with no GPU.
INTERPRETER = "Triton's interpreter"


def _default_device() -> str:
    accelerator = (
        torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    )
    return accelerator.type if accelerator else "cpu"


@dataclass(frozen=True)
class KernelFactory:
    """All that a backend's process needs. Calling it makes the backend."""

    #: The kernel and the reference. Each is the object itself, or the text that names it.
    function: Function | str
    reference: Function | Problem | str
    convention: Convention
    folder: Path

    def __call__(self) -> "KernelBackend":
        return KernelBackend(self)


class KernelBackend(TorchBackend):
    """Runs the user's kernel on each case, and notes what it does besides giving outputs."""

    def __init__(self, factory: KernelFactory) -> None:
        self._factory = factory
        self._signature = factory.convention.signature
        function = factory.function
        if isinstance(function, str):
            self.name = function.rpartition(":")[2] if ":" in function else Path(function).stem
        else:
            self.name = name_of_function(function)
        self.strided = factory.convention.takes_views

    def open(self, device: str | None, options: Mapping[str, str]) -> None:
        # PyTorch's shortcuts, such as cuDNN's TF32, stay as the kernel's user has them.
        self._open_device(device or _default_device(), options)
        if self.device.type != "cpu" and self.device.index is not None:
            torch.accelerator.set_device_index(self.device)  # Triton launches on the current device
        # These two are imported now, so that they can be set up for the first call.
        if self.device != HOST:
            import_compiler()
        if self.device.type == "cuda" and find_spec("triton"):
            import_module("triton")
        self._triton = TritonCalls(self.device)
        with self._triton.stand_in():
            self._function = function = self._loaded()
        self._triton.read(function.definition if isinstance(function, Solution) else function)
        #: By a case's dtypes and scalars: the elements of the first such case, and what the kernel
        #: does with them at the largest sizes.
        self._reached: dict[tuple[str, ScalarKey], tuple[int, Reached]] = {}
        with self._triton.stand_in():
            self._match_state()

    def _match_state(self) -> None:
        """Pairs the parameters and buffers of the kernel's module with the reference's."""
        #: The kernel's name for each parameter of the signature that it has a match for.
        self._names: dict[str, str] = {}
        #: The buffers that are no inputs, and that have other values in the kernel.
        self._differing: list[str] = []
        constants = self._factory.convention.constants
        if constants or self._signature.parameters:
            sizes = self._signature.small_sizes()
            modules = self._reference_at(sizes), self._kernel_at(sizes)
            self._names = matched(*modules, self._signature.extra_state)
            self._differing = differing_buffers(*modules, constants)

    def _loaded(self) -> Function | Solution:
        """The kernel, which is imported here if it was given by name."""
        function, folder = self._factory.function, self._factory.folder
        if not isinstance(function, str):
            return function
        if isinstance(self._factory.reference, Problem):
            return Solution(self._factory.reference, function, folder)
        try:
            return find_function(function, folder)[0]
        except InputError as error:
            raise BackendError(str(error)) from None

    def _reference_at(self, sizes: NamedSizes) -> Any:
        """The reference. Only a KernelBench problem depends on the sizes."""
        reference = self._factory.reference
        if isinstance(reference, Problem):
            return reference.model(sizes)
        if isinstance(reference, str):
            reference = find_function(reference, self._factory.folder)[0]
        return uncompiled(reference)

    def _kernel_at(self, sizes: NamedSizes) -> Any:
        """The kernel. Only a KernelBench solution depends on the sizes."""
        return self._function.at(sizes) if isinstance(self._function, Solution) else self._function

    def describe(self) -> dict[str, str]:
        description = self._describe_device()
        if triton := sys.modules.get("triton"):
            description["triton"] = triton.__version__
        if self._triton.is_emulated:
            description[MODE] = INTERPRETER
        unmatched = [x.name for x in self._signature.parameters if x.name not in self._names]
        if unmatched:
            description[UNMATCHED] = ", ".join(unmatched)
        if self._differing:
            description[DIFFERING] = ", ".join(self._differing)
        return description

    def supports(self, entry: Entry) -> bool:
        return True

    def run(self, call: Call) -> Outcome:
        earlier_graphs = graphs_compiled()
        with np.errstate(all="ignore"), without_recompile_limit(), self._declining_fallbacks():
            outcome = self._triton.outcome(call, partial(self._outcome, call))
        if self._triton.is_emulated and outcome.outputs and outcome.launches:
            outcome = replace(outcome, **self._reach_for(call)._asdict())
        return replace(outcome, compiles=outcome.compiles + graphs_compiled() - earlier_graphs)

    def _outcome(self, call: Call, count: Count) -> Outcome:
        function = self._kernel_at(self._signature.sizes_in([array.shape for array in call.inputs]))
        return observed(call, function, self._factory.convention, self._names, self.device, count)

    def _reach_for(self, call: Call) -> Reached:
        """What the kernel does at the largest sizes, with this case's dtypes and scalars.

        Only the first such case is told, and any that is no larger. So a fault has few failing
        cases, and it shrinks and replays like any other. Scalars are varied one at a time.
        """
        scalars = self._signature.key_of(call.attrs)
        key, elements = (repr(call.entry.dtypes), scalars), sum(x.size for x in call.inputs)
        if key not in self._reached:
            if sum(map(bool, scalars)) > 1:
                return Reached()
            dtypes = [torch_dtype(x.dtype) for x in call.inputs]
            convention = self._factory.convention
            thin_call = ThinCall(self._kernel_at, convention, self._names, dtypes, call.attrs)
            batch = self._signature.batch_in([x.shape for x in call.inputs])
            rank = max(len(batch), any(BATCH_AXES in x.axes for x in self._signature.tensors))
            found = reached(self._signature, rank, thin_call, looks_beyond=not self._reached)
            self._reached[key] = elements, found
        first_elements, found = self._reached[key]
        return found if elements <= first_elements else Reached()
