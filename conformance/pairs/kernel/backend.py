"""A kernel, which is any function of torch tensors, as a backend.

Triton needs some set-up. With no GPU, its kernels run in its *interpreter*, which computes with
NumPy. opcert *mends* that interpreter: it patches the places where it differs from a GPU. On a GPU,
the case chooses an autotuned kernel's configuration. backends/triton/ does all of this.
"""

import os
import re
import sys
import traceback
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from opcert.backends.base import Unsupported
from opcert.backends.outcome import BackendError, Launches, Outcome, OutcomeKind
from opcert.backends.torch.backend import TorchBackend
from opcert.backends.torch.internals import import_compiler, uncompiled, without_recompile_limit
from opcert.backends.torch.tensors import HOST
from opcert.backends.triton.accesses import checked_accesses
from opcert.backends.triton.autotuning import configurations_by
from opcert.backends.triton.interpreter import (
    can_be_mended,
    has_kernels,
    is_in_use,
    mended_interpreter,
)
from opcert.backends.triton.launches import Count, TooMuchWork, counted_launches
from opcert.backends.triton.references import references_of
from opcert.backends.triton.uninterpreted import interpreting_every_kernel
from opcert.conformance.pairs.calling.convention import Convention
from opcert.conformance.pairs.calling.functions import (
    Function,
    find_function,
    name_of_function,
    summary_of,
)
from opcert.conformance.pairs.effects.observing import observed
from opcert.conformance.pairs.kernelbench.problem import Problem
from opcert.conformance.pairs.kernelbench.solution import Solution
from opcert.conformance.pairs.modules.matching import differing_buffers, matched
from opcert.reference.domain.axes import NamedSizes
from opcert.specs.call import Call
from opcert.specs.dtypes import Array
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
#: Matches Triton's error messages for tensors that are on the CPU.
_NO_DRIVER = r"active drivers|cpu tensor\?"
#: Matches a kernel's own check for a GPU, in the error message or in the line of code that raised.
_NOT_CUDA = r"\bCUDA\b|\.is_cuda\b|\.type == .cuda"
#: An input of up to this many elements is saved before a call that may have to be made again.
_CHEAP_TO_COPY = 1 << 16


def interpret_on_cpu(device: str | None) -> None:
    """Turns on Triton's interpreter if the device is the CPU, unless the user has chosen.

    Call this before the reference's file is imported, since that may import Triton.
    """
    if (device or _default_device()).partition(":")[0] == "cpu":
        os.environ.setdefault("TRITON_INTERPRET", "1")


def _default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def _fingerprint(call: Call) -> bytes:
    """Bytes that tell a case from others, even of one shape. They pick Triton's configuration."""
    return repr([(x.shape, x.flat[:16].tobytes()) for x in call.inputs]).encode()


def _inputs_to_save(call: Call) -> list[Array]:
    """The inputs to copy before a call that `run` may have to make again.

    A kernel may write to any input. A large one is saved only if the kernel is meant to.
    """
    return [
        array
        for i, array in enumerate(call.inputs)
        if array.size <= _CHEAP_TO_COPY or i in call.in_place.values()
    ]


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
        # Autograd passes views as incoming gradients, whatever the inputs were.
        self.strided = bool(factory.convention.differentiated_results)
        self.strided |= any(tensor.strided for tensor in self._signature.tensors)

    def open(self, device: str | None, options: Mapping[str, str]) -> None:
        # PyTorch's shortcuts, such as cuDNN's TF32, stay as the kernel's user has them.
        self._open_device(device or _default_device(), options)
        if self.device.type == "cuda" and self.device.index is not None:
            torch.cuda.set_device(self.device)  # Triton launches on the current device
        if isinstance(self._factory.function, str):
            interpret_on_cpu(self.device.type)
        self._function = self._loaded()
        # These two are imported now, so that they can be set up for the first call.
        if self.device != HOST:
            import_compiler()
        if self.device.type == "cuda" and find_spec("triton"):
            import_module("triton")
        function = self._function
        #: What the kernel's source code refers to: Triton kernels, and checks for a GPU.
        self._references = references_of(
            function.definition if isinstance(function, Solution) else function
        )
        # With no GPU, every Triton kernel goes to the interpreter, even one that was defined
        # without it. That leaves Triton patched, which does no harm where nothing can be compiled.
        self._forces_interpreter = (
            self._references.has_kernels
            and self.device.type == "cpu"
            and not torch.cuda.is_available()
            and os.environ.get("TRITON_INTERPRET") != "0"
            and find_spec("triton") is not None
            and can_be_mended()
        )
        #: Whether the kernel is known to use Triton's interpreter.
        self._interprets = self._forces_interpreter or has_kernels()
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
        if self._interprets:
            description[MODE] = INTERPRETER
        unmatched = [x.name for x in self._signature.parameters if x.name not in self._names]
        if unmatched:
            description[UNMATCHED] = ", ".join(unmatched)
        if self._differing:
            description[DIFFERING] = ", ".join(self._differing)
        return description

    def supports(self, entry: Entry) -> bool:
        return True

    def run(self, call: Call) -> Any:
        """Runs the call. Runs it again if it turns out to have imported interpreted Triton kernels.

        A kernel may import Triton inside its function. That first call ran before the interpreter
        could be mended, so its result or error is discarded, and its inputs are restored.
        """
        was_in_use = self._interprets or is_in_use()
        overwritten = [] if was_in_use else _inputs_to_save(call)
        before = [array.copy() for array in overwritten]

        def imported_kernels() -> bool:
            return not was_in_use and is_in_use() and has_kernels()

        try:
            result = self._run(call)
        except Exception:
            if not imported_kernels():
                raise
        else:
            if not imported_kernels():
                return result
        self._interprets = True
        for array, values in zip(overwritten, before, strict=True):
            array[...] = values
        return self._run(call)

    def _run(self, call: Call) -> Any:
        """One call, with all that Triton and `torch.compile` need to have set up around it."""
        is_mended = self._interprets or (is_in_use() and can_be_mended())
        with counted_launches() as count, np.errstate(all="ignore"):
            try:
                with (
                    mended_interpreter() if is_mended else nullcontext(),
                    interpreting_every_kernel() if self._forces_interpreter else nullcontext(),
                    configurations_by(_fingerprint(call)) if self.device != HOST else nullcontext(),
                    without_recompile_limit(),
                ):
                    if is_mended:
                        return self._checked_outcome(call, count)
                    return self._outcome(call, count)
            except TooMuchWork as error:
                return Outcome(OutcomeKind.DECLINED, message=str(error), work=count.work)
            except Exception as error:
                self._decline_without_gpu(error)
                raise

    def _decline_without_gpu(self, error: Exception) -> None:
        """Raises Unsupported if the kernel only asked for a GPU, which is no fault."""
        message = f"{error}\n{traceback.extract_tb(error.__traceback__)[-1].line}"
        if self.device.type != "cpu" or not re.search(f"{_NO_DRIVER}|{_NOT_CUDA}", message):
            return
        advice = "give a GPU as the device"
        if re.search(_NO_DRIVER, message) and not is_in_use():
            advice += ", or set TRITON_INTERPRET=1"
        raise Unsupported(f"it does not run on the CPU; {advice} ({summary_of(error)})")

    def _checked_outcome(self, call: Call, count: Count) -> Outcome:
        """As `_outcome`, unless an interpreted kernel makes a wrong access. That is then all."""
        with checked_accesses() as bad:
            try:
                outcome = self._outcome(call, count)
            except Exception:
                if not (bad.stray or bad.race):
                    raise
        if bad.stray or bad.race:
            return Outcome(
                OutcomeKind.RETURNED, stray_access=bad.stray, race=bad.race, work=count.work
            )
        return outcome

    def _outcome(self, call: Call, count: Count) -> Outcome:
        function = self._kernel_at(self._signature.sizes_in([array.shape for array in call.inputs]))
        outcome = observed(
            call, function, self._factory.convention, self._names, self.device, count
        )
        return replace(outcome, launches=self._launches(count), work=count.work)

    def _launches(self, count: Count) -> Launches | None:
        """The Triton kernels that a call launched, and what it may have skipped for lack of a GPU.

        None if its code shows no sign of either.
        """
        references = self._references
        is_off_gpu = self.device.type != "cuda"
        skips_cuda = is_off_gpu and references.may_skip_cuda
        if not (count.launched or references.has_kernels or skips_cuda):
            return None
        guarded = references.kernels if is_off_gpu and references.has_guard else frozenset()
        return Launches(frozenset(count.launched), guarded, skips_cuda)
