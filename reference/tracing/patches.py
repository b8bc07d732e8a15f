"""Refusing to follow a function of PyTorch's that other code has replaced.

A library of kernels may install itself, as in `F.silu = my_silu`. A reference that called it
would take the kernel's own steps for the right ones, and any fault would pass.
"""

import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from operator import is_
from pathlib import Path
from types import BuiltinFunctionType, FunctionType
from typing import Any, NoReturn

import torch

from opcert.reference.tracing.graph import CannotFollow

#: PyTorch's own folder, and by the same prefix those of its plugins for devices, such as torch_npu.
_TORCH = str(Path(torch.__file__).parent)
_LIBRARY, _PACKAGES = sysconfig.get_path("stdlib"), ("site-packages", "dist-packages")


@cache
def _places() -> list[tuple[Any, str]]:
    """The owner and the name of each function that a reference is likely to call."""
    modules = torch.nn.functional, torch.special, torch.linalg
    layers = [getattr(torch.nn, name) for name in torch.nn.modules.__all__]
    return [
        *((torch, name) for name in dir(torch._C._VariableFunctions) if name in vars(torch)),
        *((torch.Tensor, name) for name in vars(torch._C.TensorBase)),
        *((one, name) for one in modules for name in vars(one) if name.islower()),
        *((layer, "forward") for layer in layers if isinstance(layer, type)),
    ]


def _now() -> list[Any]:
    return [vars(owner).get(name) for owner, name in _places()]


class _Watch:
    """Looking at every function takes milliseconds, so it is done only when one has changed."""

    def __init__(self) -> None:
        self._first = _now()
        self._latest: list[Any] = []
        self._replaced: list[tuple[Any, str, Any]] = []

    def replaced(self) -> list[tuple[Any, str, Any]]:
        now = _now()
        if not (self._latest and all(map(is_, now, self._latest))):
            self._latest = now
            self._replaced = [
                (owner, name, value)
                for (owner, name), value, first in zip(_places(), now, self._first, strict=True)
                if _is_foreign(value) or (value is not first and not _wraps(value, name))
            ]
        return self._replaced


def _is_foreign(value: Any) -> bool:
    """For a function that was replaced before opcert was imported."""
    if isinstance(value, FunctionType):
        return not _is_own_code(value)
    is_instance = callable(value) and not isinstance(value, type | BuiltinFunctionType)
    package = type(value).__module__.partition(".")[0]
    is_library = package.startswith("torch") or package in ("builtins", "typing")
    return isinstance(value, torch.nn.Module) or (is_instance and not is_library)


def _wraps(value: Any, name: str) -> bool:
    """PyTorch and its plugins wrap some of its functions as they are imported."""
    return isinstance(value, FunctionType) and _is_own_code(value) and value.__name__ == name


def _is_own_code(function: FunctionType) -> bool:
    path = function.__code__.co_filename
    is_standard = path.startswith(_LIBRARY) and not any(part in path for part in _PACKAGES)
    return path.startswith((_TORCH, "<frozen")) or is_standard


_WATCH = _Watch()


def active_modes() -> int:
    """A function mode or a dispatch mode can replace any function, and leaves no other trace."""
    return torch._C._len_torch_function_stack() + torch._C._len_torch_dispatch_stack()


@contextmanager
def own_functions_only() -> Iterator[None]:
    """Inside, calling a replaced function raises CannotFollow."""
    replaced = _WATCH.replaced()
    try:
        for owner, name, _ in replaced:
            setattr(owner, name, _refusing(f"{owner.__name__}.{name}"))
        yield
    finally:
        for owner, name, value in replaced:
            setattr(owner, name, value)


def _refusing(name: str) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise CannotFollow(f"{name}, which has been replaced by code that may be the kernel's")

    return refuse
