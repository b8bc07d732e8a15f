"""Running in the interpreter a kernel that was defined for the compiler.

Triton chooses between the two as each kernel is defined. A test module has usually imported its
kernels by the time that it calls `check_kernel`, so it is too late to set TRITON_INTERPRET.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import MethodType
from typing import Any


@cache
def _interpreted(function: Any) -> Any:
    return import_module("triton.runtime.interpreter").InterpretedFunction(function)


def _run(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    interpreted = _interpreted(kernel.fn)
    interpreted.pre_run_hooks = kernel.pre_run_hooks
    return interpreted.run(*args, **kwargs)


def _call(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _interpreted(kernel.fn)(*args, **kwargs)


def _bound(kernel: Any, tensor: Any, kind: Any = None) -> Any:
    """Some are methods of a tensor too, as in `x.sum()`. The compiler binds those itself."""
    is_method = isinstance(tensor, import_module("triton.language").tensor)
    return MethodType(kernel, tensor) if is_method else kernel


@contextmanager
def interpreting_every_kernel() -> Iterator[None]:
    kind = import_module("triton.runtime.jit").JITFunction
    run, call = kind.run, kind.__call__
    kind.run, kind.__call__, kind.__get__ = _run, _call, _bound
    try:
        yield
    finally:
        kind.run, kind.__call__ = run, call
        del kind.__get__
