"""Keeping a kernel that runs in opcert's own process, the *judge*, from changing the verdict.

There are two dangers. A kernel may turn on flush-to-zero, which would make the reference's
arithmetic agree with its own, so kernels get a separate floating-point mode. And a kernel may exit
with status 0, as if it had passed, so exits are intercepted.
"""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import NoReturn

from opcert.backends.float_mode import FloatMode

_C = ctypes.CDLL(None)
_FE_DFL_ENV = ctypes.c_void_p(-1)  # <fenv.h>
_REAL_EXIT = os._exit
_EXITED_EARLY = b"opcert: a kernel ended the process, so nothing has passed\n"

_kernels_mode = FloatMode()
#: The process that may not exit now. A process that a kernel forks still may.
_guarded_pid: int | None = None


def reset_float_mode() -> None:
    """Round to nearest and keep subnormals, as the reference's arithmetic assumes."""
    _C.fesetenv(_FE_DFL_ENV)


@contextmanager
def as_the_judge() -> Iterator[None]:
    """Run a check inside a user's program, in the default floating-point mode.

    Kernels run in the mode that the program had, and the program gets that mode back afterwards.
    """
    programs_mode = FloatMode()
    _kernels_mode.capture()
    reset_float_mode()
    try:
        with _no_exit():
            yield
    finally:
        programs_mode.apply()


@contextmanager
def as_the_kernel() -> Iterator[None]:
    """Run a block in the kernels' floating-point mode, with exits intercepted.

    If a kernel changes the mode, that applies to its later calls, but not to the code between them.
    """
    with _kernels_mode.in_force(), _no_exit():
        yield


def _raising_exit(status: int) -> NoReturn:
    """Stands in for `os._exit`."""
    if os.getpid() == _guarded_pid:
        raise SystemExit(f"os._exit({status}) was called")
    _REAL_EXIT(status)


@ctypes.CFUNCTYPE(None, ctypes.c_void_p)  # type: ignore[untyped-decorator]
def _at_c_exit(_: object) -> None:
    """A handler for C's `exit`, which replaces the exit status with 1."""
    if os.getpid() == _guarded_pid:
        os.write(2, _EXITED_EARLY)
        _REAL_EXIT(1)


@contextmanager
def _no_exit() -> Iterator[None]:
    """Inside, `os._exit` raises SystemExit, and C's `exit` ends the process with status 1."""
    global _guarded_pid
    if _guarded_pid == os.getpid():
        yield
        return
    # Replace `_exit` in `os`, in `posix`, and in any module that did `from os import _exit`.
    namespaces = [
        vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType
    ]
    holders = [namespace for namespace in namespaces if namespace.get("_exit") is _REAL_EXIT]
    for namespace in holders:
        namespace["_exit"] = _raising_exit
    _C["__cxa_atexit"](_at_c_exit, None, _at_c_exit)  # the last is a key for removing it
    _guarded_pid = os.getpid()
    try:
        yield
    finally:
        _guarded_pid = None
        _C["__cxa_finalize"](_at_c_exit)
        for namespace in holders:
            namespace["_exit"] = _REAL_EXIT
