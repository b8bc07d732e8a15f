"""A stand-in for Triton's driver, through which kernels and their libraries ask about the GPU.

It describes an NVIDIA H100. That is also the target for which compiling.py compiles.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from opcert.backends.torch import h100
from opcert.backends.triton.internals import Private, is_triton_imported, patched


def target() -> Any:
    major, minor = h100.CAPABILITY
    return Private.TARGET.get()("cuda", 10 * major + minor, h100.PROPERTIES.warp_size)


def stand_in_driver(on_use: Callable[[], None]) -> AbstractContextManager[None]:
    """Inside, Triton has the stand-in as its driver. It calls `on_use` as it names a device."""
    return patched([Private.ACTIVE_DRIVER.replaced_by(_Driver(on_use))])


class _Driver:
    """The methods of Triton's CudaDriver that kernels use."""

    def __init__(self, on_use: Callable[[], None]) -> None:
        self._on_use = on_use
        self.utils = SimpleNamespace(get_device_properties=_device_properties)

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        return target()

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: int) -> None:
        pass

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return h100.CAPABILITY

    def get_active_torch_device(self) -> torch.device:
        self._on_use()
        return h100.DEVICE

    def get_device_interface(self) -> Any:
        return h100.CUDA

    def get_benchmarker(self) -> Callable[..., Any]:
        return _untimed


def _device_properties(device: int) -> dict[str, int]:
    gpu = h100.PROPERTIES
    return {
        "max_shared_mem": gpu.shared_memory_per_block_optin,
        "max_num_regs": gpu.regs_per_multiprocessor,
        "multiprocessor_count": gpu.multi_processor_count,
        "warpSize": gpu.warp_size,
        "sm_clock_rate": gpu.clock_rate,
        "mem_clock_rate": gpu.memory_clock_rate,
        "mem_bus_width": gpu.memory_bus_width,
    }


def _untimed(launch: Callable[[], None], quantiles: Sequence[float] = (), **_: Any) -> Any:
    """Runs a launch once, and says that it took a millisecond."""
    launch()
    return [1.0] * len(quantiles) if quantiles else 1.0


@contextmanager
def once_triton_is_imported(context: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
    """Enters `context()` now if Triton is imported, or else as soon as the block imports it.

    Importing Triton takes time, which a check of another kind of kernel should not pay.
    """
    with ExitStack() as stack:
        if is_triton_imported():
            stack.enter_context(context())
        else:
            finder = _ImportWatch(lambda: stack.enter_context(context()))
            sys.meta_path.insert(0, finder)
            stack.callback(sys.meta_path.remove, finder)
        yield


class _ImportWatch:
    """A finder and a loader for the import system, which calls `then` once Triton is imported."""

    def __init__(self, then: Callable[[], object]) -> None:
        self._then = then
        self._is_searching = False
        self._loader: Any = None

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "triton" or self._is_searching:
            return None
        self._is_searching = True  # so that the other finders are asked
        try:
            spec = find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            self._loader, spec.loader = spec.loader, self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._then()
