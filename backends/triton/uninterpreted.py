"""Running in the interpreter a kernel that was defined for the compiler.

Triton chooses between the two as each kernel is defined. A test module has usually imported its
kernels by the time that it calls `check_kernel`, so it is too late to set TRITON_INTERPRET.
"""

from contextlib import AbstractContextManager
from functools import cache
from types import MethodType
from typing import Any

from opcert.backends.triton.internals import Patch, Private, language, patched


def interpreting_every_kernel() -> AbstractContextManager[None]:
    """Inside, launching or calling any `@triton.jit` function runs it in the interpreter."""
    kernel_class = Private.COMPILED_KERNEL.get()
    return patched(
        [
            Private.RUN_COMPILED.replaced_by(_launch),
            Patch(kernel_class, "__call__", _call),
            Patch(kernel_class, "__get__", _bind),
        ]
    )


@cache
def _interpreted(function: Any) -> Any:
    """The interpreter's kernel for a Python function."""
    return Private.INTERPRETED_KERNEL.get()(function)


def _launch(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    interpreted = _interpreted(kernel.fn)
    interpreted.pre_run_hooks = kernel.pre_run_hooks
    return interpreted.run(*args, **kwargs)


def _call(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call from inside another kernel."""
    return _interpreted(kernel.fn)(*args, **kwargs)


def _bind(kernel: Any, tensor: Any, owner: Any = None) -> Any:
    """Bind a kernel to a tensor. Some of Triton's own are methods too, as in `x.sum()`."""
    return MethodType(kernel, tensor) if isinstance(tensor, language().tensor) else kernel
