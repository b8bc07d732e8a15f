"""Loading a shared library that implements opcert.h, and calling its functions.

A library may change the floating-point mode, for example by flushing subnormals to zero. Its mode
is kept separate, so that it cannot affect opcert's own arithmetic.
"""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from opcert.backends.float_mode import FloatMode
from opcert.backends.native import abi
from opcert.backends.outcome import BackendError


class ReturnStatus(NamedTuple):
    code: int
    message: str

    def failure(self, function: str) -> str:
        what = "failed" if self.code == abi.FAILED else f"returned status {self.code}"
        return f"{function} {what}: {self.message}" if self.message else f"{function} {what}"


class Library:
    """A loaded library. All of its code runs in a floating-point mode of its own."""

    def __init__(self, path: Path) -> None:
        self._float_mode = FloatMode()
        try:
            with self._float_mode.in_force():
                handle = ctypes.CDLL(str(path))
        except OSError as error:
            raise BackendError(_why_not_loaded(path, error)) from None
        self._functions = {name: getattr(handle, name, None) for name in abi.FUNCTIONS}
        for name, (result, *parameters) in abi.FUNCTIONS.items():
            if function := self._functions[name]:
                function.restype, function.argtypes = result, parameters
        self._require("opcert_abi_version")
        if (version := self.call("opcert_abi_version")) != abi.VERSION:
            raise BackendError(
                f"it implements version {version} of opcert.h, and this opcert has version "
                f"{abi.VERSION}; build it with the header that `opcert header` names"
            )
        self._require("opcert_run")

    def has(self, name: str) -> bool:
        return self._functions[name] is not None

    def call(self, name: str, *arguments: Any) -> Any:
        """What a function returns, or None if the library leaves that function out."""
        function = self._functions[name]
        if not function:
            return None
        with self._float_mode.in_force():
            return function(*arguments)

    def status(self, name: str, *arguments: Any) -> ReturnStatus:
        """Call a function that returns a status, adding a message buffer as its last argument.

        A function that the library does not define counts as returning OK.
        """
        message = ctypes.create_string_buffer(abi.MESSAGE_SIZE)
        code = self.call(name, *arguments, message) or abi.OK
        return ReturnStatus(code, abi.decoded(message.value))

    def _require(self, name: str) -> None:
        if not self.has(name):
            raise BackendError(
                f"it does not export {name}; define that function in a file that includes opcert.h "
                "(`opcert header` says where it is)"
            )


@cache
def library_at(path: Path) -> Library:
    """A file is loaded only once, since a second dlopen would not run its constructors again."""
    return Library(path)


def _why_not_loaded(path: Path, error: OSError) -> str:
    try:
        with path.open("rb") as file:
            is_elf = file.read(4) == b"\x7fELF"
    except OSError as unreadable:
        return f"{path}: {unreadable.strerror}"
    if is_elf:
        return str(error)  # the loader names the missing symbol or dependency
    return f"{path} is not a shared library; build one with cc -shared -fPIC"
