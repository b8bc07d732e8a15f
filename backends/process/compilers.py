"""Telling from a process's stack whether it is waiting for a compiler.

A kernel may compile in any call: its first, or that of a new shape. Nothing announces this.
"""

#: Code that runs only while a kernel is being built.
_PLACES = (
    "/torch/utils/cpp_extension.py",
    "/torch/_dynamo/convert_frame.py",
    "/torch/_inductor/compile_fx.py",
    "/torch/_inductor/async_compile.py",
    "/torch/_inductor/codecache.py",
    "/triton/compiler/",
    "/triton/runtime/build.py",
    "/numba/core/compiler",
    "/cupy/cuda/compiler.py",
    "/jax/_src/compiler.py",
)


def is_compiling(stack: str) -> bool:
    """`stack` is as faulthandler prints it."""
    return any(place in stack for place in _PLACES)
