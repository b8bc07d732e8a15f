"""A stand-in GPU, so that code around a Triton kernel runs unedited on the CPU.

The tensors are on the CPU, but they say that they are on `cuda:0`, and a request for a GPU gives
the CPU. `torch.cuda` and Triton's driver describe an H100. So a guard such as `if x.is_cuda` leads
to the kernel, and not to a fallback.

Only the user's code *sees* the stand-in. PyTorch, Triton and opcert are told the truth.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from opcert.backends.torch import h100
from opcert.backends.torch.internals import (
    EagerDispatchMode,
    OpOverload,
    backward_passes_inside,
    call_device_kernel,
    default_raw_stream,
    has_cuda_kernel,
    is_custom_operator,
    tree_leaves,
    without_compiling,
)
from opcert.backends.torch.tensors import HOST
from opcert.backends.triton.driver import once_triton_is_imported, stand_in_driver
from opcert.backends.triton.internals import Patch, patched
from opcert.conformance.pairs.calling.on_the_host import OnTheHost

_TOLD_THE_TRUTH = {"torch", "triton", "opcert", *sys.stdlib_module_names}
#: What a tensor on the stand-in says, by the function through which PyTorch asks a mode.
_TENSOR_ANSWERS: dict[Any, Any] = {
    torch.Tensor.is_cuda.__get__: True,  # type: ignore[attr-defined]
    torch.Tensor.is_cpu.__get__: False,  # type: ignore[attr-defined]
    torch.Tensor.device.__get__: h100.DEVICE,
    torch.Tensor.get_device: h100.DEVICE.index,
}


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
        mode = _OnTheStandIn(self)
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
        is_seen = not _is_told_the_truth(frame) and self.is_in_use(frame)
        self.was_seen |= is_seen
        return is_seen

    def is_in_use(self, frame: FrameType) -> bool:
        """Whether this frame's requests for a GPU go to the stand-in. It may be a library's."""
        return self._is_for_all or (any(map(_has_triton, _outward(frame))) and self._is_wanted)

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


class _OnTheStandIn(OnTheHost):
    """Sees each call of a torch function, and each question to a tensor."""

    def __init__(self, stand_in: StandIn) -> None:
        super().__init__()
        self._stand_in = stand_in
        #: The tensors that the user's code has put on the host. Any other counts as on the GPU.
        self._on_the_host = WeakIdKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_compiling():
            return func(*args, **kwargs)
        if func in _TENSOR_ANSWERS:
            may_be_on_gpu = args[0].is_cpu and args[0] not in self._on_the_host
            if may_be_on_gpu and self._stand_in.is_seen_from(_caller()):
                return _TENSOR_ANSWERS[func]
            return func(*args, **kwargs)
        if not self._stand_in.is_in_use(_caller()):
            return func(*args, **kwargs)
        if is_custom_operator(func):
            with _CudaKernels(self):
                return func(*args, **kwargs)
        if func is torch.Tensor.pin_memory:
            return args[0]
        kwargs = {name: value for name, value in kwargs.items() if name != "pin_memory"}
        result = super().__torch_function__(func, types, args, kwargs)
        if not isinstance(result, torch.Tensor) or _is_told_the_truth(_caller()):
            return result
        return self._placed(result, _destination(func, args, kwargs), tree_leaves((args, kwargs)))

    def _placed(self, result: torch.Tensor, to_gpu: bool | None, operands: list[Any]) -> Any:
        """Notes whether a result is on the host. A move gives a copy, as between real devices."""
        tensors = [x for x in operands if isinstance(x, torch.Tensor)]
        is_on_the_host = (
            all(x in self._on_the_host for x in tensors) if to_gpu is None else not to_gpu
        )
        if any(result is x for x in tensors):
            if to_gpu is None or is_on_the_host == (result in self._on_the_host):
                return result
            result = result.clone()
        if is_on_the_host:
            self._on_the_host[result] = True
        return result


class _CudaKernels(EagerDispatchMode):  # type: ignore[no-untyped-call]
    """Runs a custom operator's CUDA kernel, if it has one, on the stand-in.

    PyTorch would run its CPU kernel, and with the mode off.
    """

    def __init__(self, mode: _OnTheStandIn) -> None:
        super().__init__()
        self._mode = mode

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not (isinstance(func, OpOverload) and is_custom_operator(func)):
            return func(*args, **kwargs)
        device = h100.DEVICE if has_cuda_kernel(func) else HOST
        with self._mode:
            return call_device_kernel(func, device, args, kwargs)


def _destination(func: Any, args: Any, kwargs: Any) -> bool | None:
    """True if a call asks for the GPU, False if it copies to the host, and else None.

    A tensor that is made with `device="cpu"` counts as on the GPU. Code that was imported before
    the check may have chosen that device for all its tensors.
    """
    moves_to = args[1:2] if func is torch.Tensor.to else ()
    if func is torch.Tensor.cpu:
        return False
    devices = (kwargs.get("device"), *moves_to)
    if func is torch.Tensor.cuda or any(isinstance(x, str | torch.device | int) for x in devices):
        return True
    return None


def _caller() -> FrameType:
    """From a mode's method, the frame that called PyTorch. Other modes may lie between."""
    frames = _outward(sys._getframe(1))
    return next(frame for frame in frames if frame.f_code.co_name != "__torch_function__")


def _outward(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _is_told_the_truth(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _TOLD_THE_TRUTH


def _has_triton(frame: FrameType) -> bool:
    """Whether a frame is the user's, and its file has imported Triton, or its code names it."""
    if _is_told_the_truth(frame):
        return False
    names = (name.partition(".")[0] for name in frame.f_code.co_names)
    return "triton" in frame.f_globals or "triton" in names
