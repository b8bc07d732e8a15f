"""The PyTorch device `mock`, which computes on the CPU and has the hazards of a GPU.

It has a caching allocator of limited size, streams, errors that stick, and a CPU fallback. A
process can have only one such device and cannot drop it, so only commands import this.
"""

import weakref
from collections import defaultdict
from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
#: The device has no kernel for these, and hands them to the CPU.
LACKS = {aten.exp.default}
MOST_BYTES = 1 << 28

state = SimpleNamespace(error=None, pending_error=None, is_on_side_stream=False, queued=[])
freed = defaultdict(list)


def synchronize(device=None):
    wait_for_side_stream()
    state.error = state.error or state.pending_error
    if state.error:
        raise RuntimeError(state.error)


@contextmanager
def side_stream():
    """Inside, an operator that works in place runs only once something waits for it."""
    state.is_on_side_stream = True
    yield
    state.is_on_side_stream = False


def wait_for_side_stream():
    while state.queued:
        function, args = state.queued.pop(0)
        function(*args)


def launch_with_an_illegal_address():
    """As on a GPU, the error comes at the next synchronisation, and at all that follows it."""
    state.pending_error = "mock error: an illegal memory access was encountered"


def allocated(shape, strides, dtype):
    """Memory that was freed is handed out again, with what it held."""
    like = torch.empty_strided(shape, strides, dtype=dtype, device="meta")
    size = like.untyped_storage().nbytes()
    if size > MOST_BYTES:
        raise torch.OutOfMemoryError("mock out of memory")
    if not size:
        return torch.empty_strided(shape, strides, dtype=dtype)
    block = freed[size].pop() if freed[size] else torch.zeros(size, dtype=torch.uint8)
    memory = torch.from_numpy(block.numpy()).view(like.dtype)
    weakref.finalize(memory.untyped_storage(), freed[size].append, block)
    return memory.as_strided(shape, strides)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host):
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, host.shape, **layout, dtype=host.dtype, device="mock:0"
        )
        tensor.host = host
        return tensor

    def data_ptr(self):
        return self.host.data_ptr()

    def untyped_storage(self):
        return self.host.untyped_storage()

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        if state.error:
            raise RuntimeError(state.error)
        kwargs = dict(kwargs or {})
        if function in LACKS:
            key = torch.DispatchKeySet(torch.DispatchKey.PrivateUse1)
            aten._to_cpu.default.redispatch(key, list(args))
        goes_to_host = torch.device(kwargs.pop("device", None) or "mock").type == "cpu"
        operands = {id(x.host): x for x in tree_leaves((args, kwargs)) if isinstance(x, cls)}
        on_host, kwargs = tree_map_only(cls, lambda x: x.host, (args, kwargs))
        if state.is_on_side_stream and function._schema.is_mutable:
            state.queued.append((function, on_host))
            return args[0]
        result = function(*on_host, **kwargs)
        if goes_to_host or (function is aten.copy_.default and not isinstance(args[0], cls)):
            return result

        def on_device(x):
            if id(x) in operands:
                return operands[id(x)]
            if function.is_view:
                return cls(x)
            new = allocated(x.shape, x.stride(), x.dtype)
            return cls(new if "empty" in function.name() else new.copy_(x))

        return tree_map_only(torch.Tensor, on_device, result)


_setup_privateuseone_for_python_backend("mock")
torch.mock.synchronize = synchronize


@torch.library.impl("aten::empty_strided", "privateuseone")
def empty_strided(shape, strides, dtype=None, **_):
    return OnDevice(allocated(shape, strides, dtype))


@torch.library.impl("aten::empty.memory_format", "privateuseone")
def empty(shape, dtype=None, **_):
    return OnDevice(allocated(shape, torch.empty(shape, device="meta").stride(), dtype))
