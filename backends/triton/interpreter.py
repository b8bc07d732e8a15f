"""Running kernels in Triton's interpreter, patched so that they run as on a GPU."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from opcert.backends.base import Unsupported
from opcert.backends.triton import arithmetic, autotuning, backports, libdevice, syntax
from opcert.backends.triton.internals import (
    Patch,
    Private,
    is_interpreter_imported,
    patched,
    require_interpreter,
)

#: Words of the errors that mean that the interpreter, and not the kernel, is at fault.
_GAPS = (
    "not supported in interpreter",  # libdevice and inline assembly
    "'InterpreterBuilder' object has no",  # an operation that this version lacks
    "outside of JIT",  # a builtin that it does not reach, such as those of CUDA's libdevice
    "fail to convert fp8",  # a kind of float8 that this version lacks
    "All-NaN slice",  # tl.argmax of nothing but NaN
)


def is_in_use() -> bool:
    """Whether Triton has been imported, and is set to interpret."""
    return is_interpreter_imported() and os.environ.get("TRITON_INTERPRET", "0") != "0"


def can_be_mended() -> bool:
    """Whether this version of the interpreter has all that is patched."""
    try:
        _patches()
    except Unsupported:
        return False
    return True


def has_kernels() -> bool:
    """Whether a kernel has been defined for the interpreter, besides Triton's and PyTorch's.

    The search is slow, and misses kernels from before a `gc.freeze()`.
    """
    if not is_interpreter_imported():
        return False
    kernel_class = Private.INTERPRETED_KERNEL.get()
    kernels = (item for item in gc.get_referrers(kernel_class) if type(item) is kernel_class)
    packages = {str(kernel.fn.__module__).partition(".")[0] for kernel in kernels}
    return bool(packages - {"triton", "torch"})


@contextmanager
def mended_interpreter() -> Iterator[None]:
    """Inside, a kernel runs as on a GPU, and what still cannot run raises `Unsupported`."""
    try:
        with patched(_patches()):
            yield
    except Exception as error:
        cause = _unwrapped(error)
        # The error did not come from inside a kernel.
        if cause is error:
            raise
        if isinstance(cause, Unsupported):
            raise cause from None
        if any(gap in str(cause) for gap in _GAPS):
            raise Unsupported(f"Triton's interpreter cannot run this kernel: {cause}") from error
        raise


def _unwrapped(error: BaseException) -> BaseException:
    """The original error. The interpreter wraps it once for each Triton function that it leaves."""
    while type(error).__name__ == "InterpreterError" and error.__cause__:
        error = error.__cause__
    return error


@cache
def _patches() -> list[Patch]:
    require_interpreter()
    return [
        *arithmetic.patches(),
        *autotuning.patches(),
        *backports.patches(),
        *libdevice.patches(),
        *syntax.patches(),
    ]
