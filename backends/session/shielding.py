"""Keeping a kernel that runs in the judge's own process from changing the verdict.

A kernel may turn on flush-to-zero, which would make the reference's arithmetic agree with its
own. So kernels have a separate floating-point mode. A kernel may also exit with status 0, as if it
had passed.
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
    """For a check inside a user's program. Kernels get the program's mode, which is kept."""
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
    """What a kernel does to the mode holds for its later calls, but not outside them."""
    with _kernels_mode.in_force(), _no_exit():
        yield


def _raising_exit(status: int) -> NoReturn:
    if os.getpid() == _guarded_pid:
        raise SystemExit(f"os._exit({status}) was called")
    _REAL_EXIT(status)


@ctypes.CFUNCTYPE(None, ctypes.c_void_p)  # type: ignore[untyped-decorator]
def _at_c_exit(_: object) -> None:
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
    # Besides `os` and `posix`, any module that has imported the function by its name.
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
