"""All that a check needs of PyTorch's private names, which any release may change.

Importing this module checks that they are there. It does not import PyTorch's compiler, which
takes seconds. What the inductor backend needs of that is in backends/inductor/internals.py.

A *mode* is PyTorch's way to intercept calls: a function mode sees calls of `torch` functions, and a
dispatch mode sees each ATen operator. An *overload* is one such operator, as in `aten.add.Tensor`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from types import FunctionType
from typing import Any
from unittest.mock import patch

import torch

from opcert.backends.outcome import BackendError

__all__ = ["OpOverload", "tree_leaves", "tree_map_only"]

#: The attribute in which a module from `torch.compile` holds the module that it was made from.
_ORIGINAL_MODULE = "_orig_mod"
#: More graphs than any check has shapes.
_UNLIMITED = 1 << 20
_OPERATORS_IMPORT_COMPILER = torch.__version__ < "2.10"


def _lacking(error: Exception) -> BackendError:
    return BackendError(
        f"PyTorch {torch.__version__} lacks a private part that a check needs ({error}); "
        "checks are tested with PyTorch 2.6 and 2.13"
    )


try:
    from torch._C import (
        DisableTorchFunction,
        DispatchKey,
        TensorBase,
        _current_graph_task_id,
        _dispatch_key_for_device,
        _get_mkldnn_enabled,
        _len_torch_dispatch_stack,
        _len_torch_function_stack,
        _set_deterministic_algorithms,
        _set_mkldnn_enabled,
        _VariableFunctions,
    )
    from torch._decomp import decomposition_table
    from torch._ops import OpOverload, OpOverloadPacket
    from torch.autograd.graph import _engine_run_backward
    from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
    from torch.utils._pytree import tree_leaves, tree_map_only

    # These are read now, so that a missing one is found at import.
    _USED = torch.ops.aten.neg.default._schema, OpOverload.decompose, OpOverload.redispatch
except (ImportError, AttributeError) as error:
    raise _lacking(error) from None


# Operators


def schema_of(overload: Any) -> Any:
    """The name and the arguments of an operator such as `aten.add.Tensor`."""
    return overload._schema


def is_composite(overload: Any) -> bool:
    """Whether PyTorch always runs the operator as a sequence of other operators."""
    return bool(overload.has_kernel_for_dispatch_key(DispatchKey.CompositeImplicitAutograd))


def decomposition_of(overload: Any) -> Any:
    """A function that computes the operator from others, or that returns NotImplemented."""
    return decomposition_table.get(overload) or getattr(overload, "impl_aten", overload.decompose)


def call_device_kernel(overload: Any, device: torch.device, args: Any, kwargs: Any) -> Any:
    """Call the operator's kernel for a device, past any dispatch mode that is on."""
    key = getattr(DispatchKey, _dispatch_key_for_device(device.type))
    return overload.redispatch(torch.DispatchKeySet(key), *args, **kwargs)


def is_custom_operator(function: Any) -> bool:
    """Whether it is an operator from `torch.ops`, or one of its overloads, that is not ATen's."""
    if isinstance(function, OpOverload):
        function = function.overloadpacket
    return isinstance(function, OpOverloadPacket) and not str(function).startswith("aten.")


def has_cuda_kernel(overload: Any) -> bool:
    return bool(overload.has_kernel_for_dispatch_key(DispatchKey.CUDA))


def builtin_function_names() -> list[str]:
    """The names of the functions in `torch` that are written in C++."""
    return [name for name in dir(_VariableFunctions) if name in vars(torch)]


def builtin_method_names() -> list[str]:
    """The names of the methods of a tensor that are written in C++."""
    return list(vars(TensorBase))


def is_in_backward_pass() -> bool:
    return _current_graph_task_id() != -1


# Modes


class EagerDispatchMode(TorchDispatchMode):
    """A dispatch mode for code that is never compiled."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        if _OPERATORS_IMPORT_COMPILER:
            import_compiler()  # some operators import it, which fails inside a mode

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else PyTorch imports its compiler


class CompilingDispatchMode(TorchDispatchMode):
    """A dispatch mode under which `torch.compile` still compiles, if `is_supported`."""

    #: Otherwise a compiled function runs eagerly under any dispatch mode.
    is_supported = hasattr(TorchDispatchMode, "ignore_compile_internals")
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True


def active_modes() -> int:
    """How many function modes and dispatch modes are on."""
    return _len_torch_function_stack() + _len_torch_dispatch_stack()


def without_dispatch_modes() -> AbstractContextManager[Any]:
    return _disable_current_modes()


def without_function_modes() -> AbstractContextManager[Any]:
    manager: AbstractContextManager[Any] = DisableTorchFunction()
    return manager


def backward_passes_inside(mode: AbstractContextManager[Any]) -> AbstractContextManager[Any]:
    """A context in which a function mode is on in backward passes too.

    PyTorch turns a mode off while that handles a call, and `torch.autograd.grad` is such a call.
    """

    def run_backward(*args: Any, **kwargs: Any) -> Any:
        with mode:
            return _engine_run_backward(*args, **kwargs)

    return patch.object(torch.autograd, "_engine_run_backward", run_backward)


# Global switches


def default_raw_stream() -> AbstractContextManager[Any]:
    """Inside, the private function by which launchers get CUDA's stream works with no GPU."""
    return patch.object(torch._C, "_cuda_getCurrentRawStream", lambda device: 0, create=True)


@contextmanager
def without_onednn() -> Iterator[None]:
    # The public switch raises once `torch.backends.disable_global_flags` has been called.
    was_enabled = _get_mkldnn_enabled()
    _set_mkldnn_enabled(False)
    try:
        yield
    finally:
        _set_mkldnn_enabled(was_enabled)


@contextmanager
def deterministic_mode() -> Iterator[None]:
    """Inside, `torch.empty` gives NaN or the largest integer, to C++ as well as to Python."""
    if torch.are_deterministic_algorithms_enabled():
        yield
        return
    # The public switch also imports Inductor, and changes its settings.
    _set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        _set_deterministic_algorithms(False)


# torch.compile


def import_compiler() -> None:
    try:
        import_module("torch._dynamo")
    except ImportError as error:
        raise _lacking(error) from None


def without_recompile_limit() -> AbstractContextManager[Any]:
    """Past its limit of 8 graphs a compiled function runs eagerly, so this lifts the limit.

    It does nothing if the compiler has not been imported.
    """
    config = sys.modules.get("torch._dynamo.config")
    if config is None:
        return nullcontext()
    limits = "cache_size_limit", "accumulated_cache_size_limit"
    try:
        for limit in limits:
            getattr(config, limit)
    except AttributeError as error:
        raise _lacking(error) from None
    lifted: AbstractContextManager[Any] = config.patch(dict.fromkeys(limits, _UNLIMITED))
    return lifted


def without_compiling() -> AbstractContextManager[Any]:
    """Inside, a function from `torch.compile` runs as it was written."""
    if "torch._dynamo" not in sys.modules:
        return nullcontext()
    stance: AbstractContextManager[Any] = torch.compiler.set_stance("force_eager")
    return stance


def graphs_compiled() -> int:
    """How many graphs `torch.compile` has compiled in this process."""
    utils = sys.modules.get("torch._dynamo.utils")
    return int(utils.counters["stats"]["unique_graphs"]) if utils else 0


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function or module that `torch.compile` was given, if it made this one."""
    original = getattr(function, _ORIGINAL_MODULE, None)
    if original is None and isinstance(function, FunctionType):
        original = getattr(function, "_torchdynamo_orig_callable", None)
    return function if original is None else original


def uncompiled_name(name: str) -> str:
    """A parameter's name, as it would be if no part of its module had been compiled."""
    return name.replace(f"{_ORIGINAL_MODULE}.", "")
