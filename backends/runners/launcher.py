"""opcert's Python runner. It serves a backend over its standard input and output:

    opcert run --backend "exec:python opcert_runner.py npu.py:Npu"

It needs Linux, Python 3.9 or later, NumPy 1.23 or later, and ml_dtypes. `opcert runner python`
made this file, and put into it the parts of opcert that a backend imports.
"""

from __future__ import annotations
import __future__

import builtins
import ctypes
import linecache
import os
import resource
import select
import signal
import struct
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, cast

IONBF = 2  # <stdio.h>
WATCH_MILLISECONDS = 20
#: The text of each module of opcert's that this file carries, by its path.
SOURCES: dict[str, str] = {}


class CarriedModules:
    """An import hook that loads opcert's modules from SOURCES, even if opcert is installed."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        for path, is_package in ((f"{stem}.py", False), (f"{stem}/__init__.py", True)):
            if path in SOURCES:
                return ModuleSpec(name, cast(Any, self), origin=path, is_package=is_package)
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        path = module.__file__ = str(module.__spec__.origin)
        if path.endswith("/__init__.py"):
            folder = path.removesuffix("/__init__.py")
            module.__path__ = [folder]
            sys.path_importer_cache[folder] = cast(Any, CarriedFolder(folder))
        source = SOURCES[path]
        # For tracebacks, and for compilers that read a kernel's source.
        linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
        if sys.version_info < (3, 10):  # noqa: UP036
            vars(module)["zip"] = zip_of_any_lengths  # Python 3.9's own has no `strict`
        # Annotations are not evaluated, since Python 3.9 could not evaluate `int | None`.
        flags = __future__.annotations.compiler_flag
        exec(compile(source, path, "exec", flags), vars(module))


class CarriedFolder:
    """Lets pkgutil list the modules of a package, as a backend does to find its operators."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def find_spec(self, *_: object) -> None:
        return None

    def iter_modules(self, prefix: str) -> Iterator[tuple[str, bool]]:
        for path in sorted(SOURCES):
            folder, _, name = path.rpartition("/")
            if folder == self._folder and name != "__init__.py":
                yield prefix + name.removesuffix(".py"), False


def zip_of_any_lengths(*iterables: Iterable[Any], strict: bool = False) -> Iterator[Any]:
    return builtins.zip(*iterables)  # noqa: B905


def main() -> None:
    """Greet opcert and fork. The child serves the backend, and the parent watches the child."""
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(f"usage: python {sys.argv[0]} BACKEND, such as npu.py:Npu. opcert starts this.")
    # From here on, whatever is printed goes to the log, and whatever is read is empty.
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    os.write(replies, b"opcert-runner 1\n")
    _, hard_limit = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, hard_limit))
    child = os.fork()
    if child:
        watch(child, requests, replies)
        return
    os.setpgid(0, 0)
    # So that what C code prints just before a crash is kept.
    libc = ctypes.CDLL(None)
    libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, IONBF, 0)
    from opcert.backends.protocol.serving import serve
    from opcert.backends.session.base import BackendSpec

    serve(BackendSpec(sys.argv[1]), requests, replies)


def watch(child: int, requests: int, replies: int) -> None:
    """Wait for the backend's process to end, and send opcert its exit code.

    If opcert closes the pipes first, the process is killed, since it may be hanging.
    """
    link = select.poll()
    link.register(requests, select.POLLRDHUP)
    link.register(replies, 0)
    ended = os.WEXITED | os.WNOHANG | os.WNOWAIT  # it stays a zombie, so its pid is not reused
    while not os.waitid(os.P_PID, child, ended) and not link.poll(WATCH_MILLISECONDS):
        pass
    os.kill(child, signal.SIGKILL)
    with suppress(ProcessLookupError):
        os.killpg(child, signal.SIGKILL)
    _, status = os.waitpid(child, 0)
    with suppress(OSError):
        os.write(replies, ended_frame(os.waitstatus_to_exitcode(status)))


def ended_frame(code: int) -> bytes:
    """The message ["ended", code]. It is made by hand, so that it needs no NumPy to be imported."""
    # In CBOR, 0x18 starts a number n of one byte, and 0x38 starts the number -1 - n.
    number = bytes([0x18, code]) if code >= 0 else bytes([0x38, -1 - code])
    body = b"\x82\x65ended" + number  # 0x82 starts an array of two, and 0x65 a text of five bytes
    return struct.pack("<Q", len(body)) + body + struct.pack("<I", zlib.crc32(body))


# multiprocessing imports this file under the second name, in a process that a backend spawns.
if __name__ in ("__main__", "__mp_main__"):
    if not find_spec("opcert"):
        sys.modules["opcert"] = package = ModuleType("opcert")
        package.__path__ = []
    sys.meta_path.insert(0, CarriedModules())
if __name__ == "__main__":
    main()
