"""Triton's interpreter, patched so that it computes as a GPU does, and more quickly."""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from types import MethodType, ModuleType, SimpleNamespace
from typing import Any

from opcert.backends.triton import arithmetic, backports, libdevice, syntax
from opcert.backends.triton.internals import Patch, Private, language, patched, require_interpreter


def mended_interpreter() -> AbstractContextManager[None]:
    """Inside, kernels can be interpreted, and not compiled. Raises Unsupported if they cannot."""
    return patched(_patches())


@cache
def _patches() -> list[Patch]:
    require_interpreter()
    # By default the interpreter does each sum and product of integers again in 64 bits, for an
    # assertion that is off.
    options = replace(Private.OPTIONS.get(), sanitize_overflow=False)
    mends = [
        Private.OPTIONS.replaced_by(options),
        *_calls_between_kernels(),
        *arithmetic.patches(),
        *backports.patches(),
        *libdevice.patches(),
        *syntax.patches(),
    ]
    with patched(mends):
        patches = [*mends, *_language_patches()]
    syntax.replacements |= {
        id(getattr(owner, name)): replacement
        for owner, name, replacement in patches
        if isinstance(owner, ModuleType) and owner.__name__.startswith("triton.language")
    }
    return patches


def _language_patches() -> list[Patch]:
    """The interpreter's own patches of Triton's language, worked out once.

    It would make them anew for each launch, and for each call from one kernel to another. That
    takes a millisecond. The latter it would never undo, and no kernel would compile after it.
    """
    tl = language()
    scope = Private.PATCH_LANGUAGE.get()(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    patches = [Patch(owner, name, getattr(owner, name)) for owner, name, _ in scope._changes]
    scope.restore()  # which leaves it empty
    return [*patches, Private.PATCH_LANGUAGE.replaced_by(lambda function: scope)]


@cache
def interpreted(function: Any) -> Any:
    """The interpreter's kernel for a Python function."""
    return Private.INTERPRETED_KERNEL.get()(function)


def _calls_between_kernels() -> list[Patch]:
    """Patches that let an interpreted kernel call one that was defined for the compiler."""
    kernel_class = Private.COMPILED_KERNEL.get()
    return [Patch(kernel_class, "__call__", _call), Patch(kernel_class, "__get__", _bind)]


def _call(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    return interpreted(kernel.fn)(*args, **kwargs)


def _bind(kernel: Any, tensor: Any, owner: Any = None) -> Any:
    """Bind a kernel to a tensor. Some of Triton's own are methods too, as in `x.sum()`."""
    return MethodType(kernel, tensor) if isinstance(tensor, language().tensor) else kernel
