"""All that is set up around a kernel's calls, for the Triton kernels that they may launch.

On the CPU, launches are *emulated*: compiled for a GPU, and run in Triton's interpreter. The code
around them sees a stand-in GPU. On any device, the case chooses an autotuned kernel's
configuration. backends/triton/ has the parts.
"""

import os
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import torch

from opcert.backends.base import Unsupported
from opcert.backends.outcome import Launches, Outcome, OutcomeKind, turn_of
from opcert.backends.triton.accesses import BadAccess
from opcert.backends.triton.autotuning import configurations_at
from opcert.backends.triton.compiling import in_one_line
from opcert.backends.triton.driver import once_triton_is_imported
from opcert.backends.triton.emulation import emulated_launches
from opcert.backends.triton.internals import is_triton_imported
from opcert.backends.triton.launches import Count, TooMuchWork, counted_launches
from opcert.backends.triton.references import References, references_of
from opcert.conformance.pairs.calling.functions import summary_of
from opcert.conformance.pairs.stand_in.gpu import StandIn, may_emulate
from opcert.specs.allowances import Allowance
from opcert.specs.call import Call

#: Matches the errors of Triton and of PyTorch when there is no GPU.
_NO_GPU = r"active drivers|cpu tensor\?|\bCUDA\b|\b_cuda_|NVIDIA driver"
#: Matches a kernel's own check for a GPU, in the line of code that raised.
_GUARD = r"\.is_cuda\b|\.type == .cuda"


class TritonCalls:
    """Makes the calls of one kernel on one device."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._may_emulate = device.type == "cpu" and may_emulate()
        #: Whether the kernel is known to have Triton code, and that is emulated.
        self.is_emulated = False
        #: What the kernel's code refers to: Triton kernels, CUDA source, and checks for a GPU.
        self._references = References(frozenset(), False, False, False)
        self._has_been_called = False
        #: Those of all calls so far. A library may launch compiled code again past Triton's `run`.
        self._shortcuts: set[Allowance] = set()

    def read(self, function: object) -> None:
        """Finds out what the kernel's code refers to, once it has been imported."""
        self._references = references_of(function)
        self.is_emulated |= self._may_emulate and self._references.has_kernels

    @contextmanager
    def stand_in(self) -> Iterator[None]:
        """Inside, code that has Triton kernels sees the stand-in GPU.

        Code that is not known to have any may turn out to, until its first call has returned. Code
        that could fall back from CUDA source must still do so, and is then reported as unchecked.
        """
        is_undecided = self._may_emulate and not self._has_been_called
        if self._references.may_skip_cuda or not (self.is_emulated or is_undecided):
            yield
            return
        stand_in = StandIn(is_for_all=self.is_emulated)
        try:
            with stand_in.installed():
                yield
        finally:
            self.is_emulated |= stand_in.was_seen

    def outcome(self, call: Call, observed: Callable[[Count], Outcome]) -> Outcome:
        """Gives `observed(count)`, with what its Triton kernels did added."""
        count, bad = Count(), BadAccess()
        try:
            with self.stand_in(), once_triton_is_imported(partial(self._patched, call, count, bad)):
                outcome = observed(count)
        except TooMuchWork as error:
            outcome = Outcome(OutcomeKind.DECLINED, message=str(error))
        except Exception as error:
            if not (bad.stray or bad.race):
                self._explain(error)
                raise
        finally:
            self._has_been_called = True
            self.is_emulated |= self._may_emulate and count.work > 0
        if bad.stray or bad.race:  # even if the kernel's code caught the error, and fell back
            outcome = Outcome(OutcomeKind.RETURNED, stray_access=bad.stray, race=bad.race)
        launches = self._launches(count)
        return replace(outcome, launches=launches, work=count.work, compiles=count.new_variants)

    @contextmanager
    def _patched(self, call: Call, count: Count, bad: BadAccess) -> Iterator[None]:
        with ExitStack() as stack:
            if not self._may_emulate:
                stack.enter_context(counted_launches(count))
            if self._may_emulate or os.environ.get("TRITON_INTERPRET", "0") != "0":
                stack.enter_context(emulated_launches(count, bad, has_gpu=not self._may_emulate))
            stack.enter_context(configurations_at(turn_of(call), count.tunings))
            yield

    def _explain(self, error: Exception) -> None:
        """Raises a clearer error if a kernel does not compile, or Unsupported if it needs a GPU."""
        if is_triton_imported() and (compile_error := in_one_line(error)):
            raise compile_error from error
        if self._device.type != "cpu":
            return
        line = traceback.extract_tb(error.__traceback__)[-1].line or ""
        if self.is_emulated and not self._references.may_skip_cuda:
            # On the stand-in, a line that checks for a GPU fails only for another reason.
            needs_gpu = None if line.startswith("assert ") else re.search(_NO_GPU, str(error))
        else:
            needs_gpu = re.search(f"{_NO_GPU}|{_GUARD}", f"{error}\n{line}")
        if needs_gpu:
            advice = "give a GPU as the device"
            raise Unsupported(f"it does not run on the CPU; {advice} ({summary_of(error)})")

    def _launches(self, count: Count) -> Launches | None:
        """The Triton kernels that a call launched, and what it may have skipped for lack of a GPU.

        None if its code shows no sign of either.
        """
        references = self._references
        is_off_gpu = self._device.type != "cuda"
        skips_cuda = is_off_gpu and references.may_skip_cuda
        if not (count.launched or references.has_kernels or skips_cuda):
            return None
        is_guarded = is_off_gpu and references.has_guard and not self.is_emulated
        self._shortcuts |= count.shortcuts
        return Launches(
            frozenset(count.launched),
            references.kernels if is_guarded else frozenset(),
            skips_cuda,
            frozenset(self._shortcuts),
            tuple(dict.fromkeys(count.tunings)),
        )
