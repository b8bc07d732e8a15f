"""Keeping a kernel that runs in the judge's own process from changing the verdict.

It may turn on flush-to-zero, which would make the reference's arithmetic agree with its own. So
kernels have a floating-point mode of their own. And it may exit with status 0, as if it had passed.
"""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NoReturn

_C = ctypes.CDLL(None)  # Python itself is linked to the C library and to libm
#: FE_DFL_ENV of <fenv.h>, and room for the fenv_t of any processor.
_DEFAULT_MODE, _MODE_BYTES = ctypes.c_void_p(-1), 256
_REAL_EXIT = os._exit
_EXITED_EARLY = b"opcert: a kernel ended the process, so nothing has passed\n"


def _current_mode() -> Any:
    mode = ctypes.create_string_buffer(_MODE_BYTES)
    _C.fegetenv(mode)
    return mode


_kernels_mode = _current_mode()
#: The process that may not exit now. One that a kernel forks may.
_guarded_pid: int | None = None


def reset_float_mode() -> None:
    """Round to nearest and keep subnormals, as the reference's arithmetic assumes."""
    _C.fesetenv(_DEFAULT_MODE)


@contextmanager
def as_the_judge() -> Iterator[None]:
    """For a check inside a user's program. Kernels get the program's mode, which is kept."""
    callers_mode = _current_mode()
    _C.fegetenv(_kernels_mode)
    reset_float_mode()
    try:
        with _no_exit():
            yield
    finally:
        _C.fesetenv(callers_mode)


@contextmanager
def as_the_kernel() -> Iterator[None]:
    """What a kernel does to the mode holds for its later calls, but not outside them."""
    judges_mode = _current_mode()
    _C.fesetenv(_kernels_mode)
    try:
        with _no_exit():
            yield
    finally:
        _C.fegetenv(_kernels_mode)
        _C.fesetenv(judges_mode)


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
    modules = (one for one in list(sys.modules.values()) if type(one) is ModuleType)
    holders = [vars(one) for one in modules if vars(one).get("_exit") is _REAL_EXIT]
    for names in holders:
        names["_exit"] = _raising_exit
    _C["__cxa_atexit"](_at_c_exit, None, _at_c_exit)  # the last is a key for removing it
    _guarded_pid = os.getpid()
    try:
        yield
    finally:
        _guarded_pid = None
        _C["__cxa_finalize"](_at_c_exit)
        for names in holders:
            names["_exit"] = _REAL_EXIT
