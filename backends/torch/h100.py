"""What `torch.cuda` and its like would say on a machine with one NVIDIA H100.

Without a GPU, a check gives these answers to code that has Triton kernels. All work on this GPU is
done at once on the CPU, so its streams and events do nothing.
"""

from collections.abc import Callable
from contextlib import ContextDecorator
from types import SimpleNamespace
from typing import Any

import torch

DEVICE = torch.device("cuda", 0)
CAPABILITY = 9, 0
#: Those of the SXM5 card. Sizes are in bytes, and rates in kHz.
PROPERTIES = SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    major=CAPABILITY[0],
    minor=CAPABILITY[1],
    total_memory=80 << 30,
    multi_processor_count=132,
    warp_size=32,
    max_threads_per_block=1024,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=1 << 16,
    shared_memory_per_block=48 << 10,
    shared_memory_per_block_optin=227 << 10,
    shared_memory_per_multiprocessor=228 << 10,
    L2_cache_size=50 << 20,
    clock_rate=1_980_000,
    memory_clock_rate=2_619_000,
    memory_bus_width=5120,
    is_integrated=0,
    is_multi_gpu_board=0,
)


def _always(answer: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: answer


class _Idle:
    """A stream, an event, or a context that selects a device or a stream."""

    device = DEVICE
    idx = device_index = cuda_stream = 0
    record = wait = wait_event = wait_stream = synchronize = staticmethod(_always(None))
    query = staticmethod(_always(True))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def record_event(self, event: Any = None) -> Any:
        return event or _Idle()

    def __enter__(self) -> "_Idle":
        return self

    def __exit__(self, *error: object) -> None:
        pass


class _Marker(_Idle, ContextDecorator):
    """A range for a profiler."""


_NVTX_CALLS = "range_push", "range_pop", "range_start", "range_end", "mark"
_OF_ANY_ACCELERATOR = {
    "is_available": _always(True),
    "device_count": _always(1),
    "current_stream": _always(_Idle()),
    "set_stream": _always(None),
    "synchronize": _always(None),
}
#: In place of these names of `torch.cuda`.
CUDA = SimpleNamespace(
    **_OF_ANY_ACCELERATOR,
    **dict.fromkeys(["device", "device_of", "stream", "Stream", "Event"], _Idle),
    nvtx=SimpleNamespace(range=_Marker, **dict.fromkeys(_NVTX_CALLS, _always(0))),
    current_device=_always(0),
    set_device=_always(None),
    default_stream=_always(_Idle()),
    get_device_properties=_always(PROPERTIES),
    get_device_name=_always(PROPERTIES.name),
    get_device_capability=_always(CAPABILITY),
    is_bf16_supported=_always(True),
    is_current_stream_capturing=_always(False),
    mem_get_info=_always((PROPERTIES.total_memory, PROPERTIES.total_memory)),
)
#: In place of these names of `torch.accelerator`.
ACCELERATOR = SimpleNamespace(
    **_OF_ANY_ACCELERATOR,
    current_accelerator=_always(torch.device(DEVICE.type)),
    current_device_index=_always(0),
    set_device_index=_always(None),
    device_index=_Idle,
)
#: In place of these names of `torch.version`.
VERSION = SimpleNamespace(cuda=torch.version.cuda or "12.8", hip=None)
