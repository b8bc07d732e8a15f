"""Putting the stand-in GPU in place, and deciding who sees it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

import torch

from opcert.backends.torch import h100
from opcert.backends.torch.internals import (
    backward_passes_inside,
    default_raw_stream,
    without_compiling,
)
from opcert.backends.triton.driver import once_triton_is_imported, stand_in_driver
from opcert.backends.triton.internals import Patch, patched
from opcert.conformance.pairs.stand_in.frames import has_triton, is_told_the_truth, outward
from opcert.conformance.pairs.stand_in.tensors import OnTheStandIn


def may_emulate() -> bool:
    """False if the user has turned Triton's interpreter off, as for a Triton that targets CPUs."""
    return os.environ.get("TRITON_INTERPRET") != "0"


class StandIn:
    """The stand-in GPU, which `installed` puts in place."""

    def __init__(self, is_for_all: bool = False) -> None:
        """Unless it `is_for_all`, only code that a file with Triton has called or imported sees it.

        That is for code that is not yet known to have Triton kernels. It must find no GPU that
        would lead it to build CUDA source, or to leave a path that is meant for the CPU.
        """
        self._is_for_all = is_for_all
        #: Whether any code has seen it.
        self.was_seen = False

    @contextmanager
    def installed(self) -> Iterator[None]:
        modules = {torch.cuda: h100.CUDA, torch.version: h100.VERSION}
        modules[torch.accelerator] = h100.ACCELERATOR
        classes = [Patch(one, "__class__", self._answering(modules[one])) for one in modules]
        mode = OnTheStandIn(self.is_seen_from, self.is_in_use)
        with (
            patched(classes),
            once_triton_is_imported(self._driver),
            # Inductor would compile for the CPU, and cannot launch a Triton kernel there.
            without_compiling() if self._is_for_all else nullcontext(),
            backward_passes_inside(mode),
            mode,
        ):
            yield

    def is_seen_from(self, frame: FrameType) -> bool:
        """Whether the code of this frame sees the stand-in."""
        is_seen = not is_told_the_truth(frame) and self.is_in_use(frame)
        self.was_seen |= is_seen
        return is_seen

    def is_in_use(self, frame: FrameType) -> bool:
        """Whether this frame's requests for a GPU go to the stand-in. It may be a library's."""
        return self._is_for_all or (any(map(has_triton, outward(frame))) and self._is_wanted)

    @cached_property
    def _is_wanted(self) -> bool:
        """Whether the machine has no real accelerator. This opens none."""
        accelerator = torch.accelerator.current_accelerator()
        has_another_kind = accelerator is not None and accelerator.type not in ("cpu", "cuda")
        return may_emulate() and not has_another_kind and not torch.cuda.device_count()

    @contextmanager
    def _driver(self) -> Iterator[None]:
        if self._is_for_all or self._is_wanted:
            on_use = partial(setattr, self, "was_seen", True)
            with stand_in_driver(on_use), default_raw_stream(), patched(self._methods()):
                yield
        else:
            yield

    def _methods(self) -> list[Patch]:
        """Patches for the calls that PyTorch does not show to a mode."""
        init_autocast = torch.autocast.__init__

        def init_on_the_cpu(
            autocast: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any
        ) -> None:
            if device_type == "cuda" and self.is_in_use(sys._getframe(1)):
                device_type, dtype = "cpu", dtype or torch.get_autocast_dtype("cuda")
            init_autocast(autocast, device_type, dtype, *args, **kwargs)

        return [
            Patch(torch.autocast, "__init__", init_on_the_cpu),
            Patch(torch.Tensor, "record_stream", lambda tensor, stream: None),
        ]

    def _answering(self, answers: SimpleNamespace) -> type[ModuleType]:
        """A class for a module, which gives these answers in place of its own attributes."""
        is_seen_from, names = self.is_seen_from, vars(answers)

        class Answering(ModuleType):
            def __getattribute__(self, name: str) -> Any:
                if name in names and is_seen_from(sys._getframe(1)):
                    return names[name]
                return super().__getattribute__(name)

        return Answering
