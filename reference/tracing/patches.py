"""Refusing to follow a function of PyTorch's that other code has replaced.

A library of kernels may install itself, as in `F.silu = my_silu`. A reference that called it
would compare the kernel with itself, and any fault would pass. A function that has been replaced
in this way is a *patch*.
"""

import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from operator import is_
from pathlib import Path
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple, NoReturn

import torch

from opcert.backends.torch.internals import builtin_function_names, builtin_method_names
from opcert.reference.tracing.graph import CannotFollow

#: PyTorch's own folder, and by the same prefix those of its plugins for devices, such as torch_npu.
_TORCH = str(Path(torch.__file__).parent)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
#: The folders of installed packages, which may lie inside the standard library's folder.
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")


@cache
def _names() -> dict[Any, list[str]]:
    """The names of the functions that a reference is likely to call, by their module or class."""
    names = {torch: builtin_function_names(), torch.Tensor: builtin_method_names()}
    for module in torch.nn.functional, torch.special, torch.linalg:
        names[module] = [name for name in vars(module) if name.islower()]
    layers = [getattr(torch.nn, name) for name in torch.nn.modules.__all__]
    return names | {layer: ["forward"] for layer in layers if isinstance(layer, type)}


def _current_functions() -> list[Any]:
    """What each name in `_names` refers to now, in that order."""
    functions: list[Any] = []
    for owner, names in _names().items():
        functions += map(vars(owner).get, names)
    return functions


def _snapshot() -> list[Any]:
    """Changes whenever `_current_functions` does, and is far quicker to take."""
    values: list[Any] = []
    for owner, names in _names().items():
        namespace = vars(owner)
        is_a_layer = names == ["forward"]
        values += [namespace.get("forward")] if is_a_layer else namespace.values()
    return values


class _Patch(NamedTuple):
    owner: Any
    name: str
    replacement: Any


class _PatchFinder:
    """Finds the patches. That is slow, so the result is kept until a function changes."""

    def __init__(self) -> None:
        #: The functions as they were when this module was imported.
        self._originals = _current_functions()
        #: The `_snapshot` from when `_patches` was last computed.
        self._examined: list[Any] = []
        self._patches: list[_Patch] = []

    def patches(self) -> list[_Patch]:
        now = _snapshot()
        if len(now) == len(self._examined) and all(map(is_, now, self._examined)):
            return self._patches
        self._examined, current = now, _current_functions()
        self._patches = []
        places = [(owner, name) for owner, names in _names().items() for name in names]
        for (owner, name), value, original in zip(places, current, self._originals, strict=True):
            if _is_foreign(value) or (value is not original and not _is_wrapper(value, name)):
                self._patches.append(_Patch(owner, name, value))
        return self._patches


def _is_foreign(value: Any) -> bool:
    """Whether a function or a callable object comes from outside PyTorch.

    This also finds patches that were made before this module was imported.
    """
    if isinstance(value, FunctionType):
        return not _is_trusted(value)
    is_instance = callable(value) and not isinstance(value, type | BuiltinFunctionType)
    package = type(value).__module__.partition(".")[0]
    is_library = package.startswith("torch") or package in ("builtins", "typing")
    return isinstance(value, torch.nn.Module) or (is_instance and not is_library)


def _is_wrapper(value: Any, name: str) -> bool:
    """Whether this is a harmless wrapper, which PyTorch or a plugin adds as it is imported."""
    return isinstance(value, FunctionType) and _is_trusted(value) and value.__name__ == name


def _is_trusted(function: FunctionType) -> bool:
    """Whether its code is PyTorch's, a device plugin's, or the standard library's."""
    path = function.__code__.co_filename
    is_standard = path.startswith(_STANDARD_LIBRARY) and not any(
        part in path for part in _PACKAGE_FOLDERS
    )
    return path.startswith((_TORCH, "<frozen")) or is_standard


_FINDER = _PatchFinder()


@contextmanager
def refusing_patched_functions() -> Iterator[None]:
    """Inside, calling a replaced function raises CannotFollow."""
    patches = _FINDER.patches()
    try:
        for owner, name, _ in patches:
            setattr(owner, name, _refusing(f"{owner.__name__}.{name}"))
        yield
    finally:
        for owner, name, replacement in patches:
            setattr(owner, name, replacement)


def _refusing(name: str) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise CannotFollow(f"{name}, which has been replaced by code that may be the kernel's")

    return refuse
