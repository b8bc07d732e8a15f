"""Catching a kernel at a guard page: a page next to a tensor that may not be touched.

To *open* a page is to allow access to it, with mprotect.

A handler for SIGSEGV notes the address, opens that one page and lets the kernel go on. It opens the
page for reading first. If the same thread faults there again, the access is a write: this tells
reads from writes without decoding any processor's registers.

The handler is Python, through ctypes, so opcert needs no compiler. That is sound because the fault
is synchronous, and a kernel runs without the interpreter's lock.
"""

import ctypes
import mmap
import os
import signal
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from opcert.backends.native.buffers import NO_ACCESS, PAGE, Buffer, Side, protect

#: A kernel that opens more than this many bytes of guards is left to crash.
_MOST_OPENED = 1 << 20
_SA_SIGINFO = 4  # <signal.h>


class _SignalInfo(ctypes.Structure):
    """The head of siginfo_t."""

    _fields_ = (
        ("signal", ctypes.c_int),
        ("errno", ctypes.c_int),
        ("code", ctypes.c_int),  # positive for a fault; otherwise someone sent the signal
        ("address", ctypes.c_size_t),
    )


_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(_SignalInfo), ctypes.c_void_p)


class _SignalAction(ctypes.Structure):
    """struct sigaction, as glibc and musl have it on x86-64, AArch64, POWER and RISC-V."""

    _fields_ = (
        ("handler", _Handler),
        ("mask", ctypes.c_uint64 * 16),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


_sigaction = ctypes.CDLL(None).sigaction


class Overrun(NamedTuple):
    """An access outside one end of one tensor's buffer."""

    buffer: Buffer
    side: Side
    wrote: bool
    #: The kernel went at least this many bytes outside the data.
    reach: int
    #: And at most this many, where that is known.
    most: int | None = None

    def __str__(self) -> str:
        if self.most is None:
            count = f"at least {self.reach:,}"
        elif self.most > self.reach:
            count = f"{self.reach:,} to {self.most:,}"
        else:
            count = f"{self.reach:,}"
        unit = "byte" if (self.most or self.reach) == 1 else "bytes"
        verb = "wrote" if self.wrote else "read"
        words = f"{verb} {count} {unit} {self.side} of {self.buffer.tensor.label}"
        if self.side is Side.END and not self.wrote and self.buffer.over_read:
            return f"{words}, with over_read = {self.buffer.over_read}"
        return words


class Overruns(dict[tuple[Buffer, Side], Overrun]):
    """The worst overrun at each end of each buffer. Any write is worse than any read."""

    def add(self, new: Overrun) -> None:
        known = self.get((new.buffer, new.side))
        if known is None or (new.wrote, new.reach) > (known.wrote, known.reach):
            self[new.buffer, new.side] = new

    def __str__(self) -> str:
        writes_first = sorted(self.values(), key=lambda overrun: not overrun.wrote)
        return "; ".join(map(str, writes_first))


class Trap:
    """The SIGSEGV handler, which is installed only while `watch` runs a kernel."""

    def __init__(self) -> None:
        self._our_action = _SignalAction(_Handler(self._handle), flags=_SA_SIGINFO)
        self._usual_action = _SignalAction()
        self._lock = threading.Lock()  # a kernel's threads may fault together

    def watch(
        self,
        run: Callable[[], Any],
        buffers: Sequence[Buffer],
        warn: Callable[[Overruns], None] | None,
    ) -> tuple[Any, Overruns]:
        """Call `run`, and return its result and the overruns into the guards of these buffers.

        `warn`, if given, is told of each fault at once, since the kernel may never return.
        """
        self._buffers = buffers
        self._warn = warn
        self._overruns = Overruns()
        #: For each open page, the threads that have faulted on it.
        self._opened: dict[int, set[int]] = {}
        _sigaction(signal.SIGSEGV, ctypes.byref(self._our_action), ctypes.byref(self._usual_action))
        try:
            return run(), self._overruns
        finally:
            self._restore_usual_action()
            for page in self._opened:
                protect(page, PAGE, NO_ACCESS)

    def _restore_usual_action(self) -> None:
        _sigaction(signal.SIGSEGV, ctypes.byref(self._usual_action), None)

    def _handle(self, number: int, info: Any, context: int) -> None:
        """The signal handler. A fault that is not in a guard goes on to the usual handler."""
        is_fault = info.contents.code > 0
        opened = False
        try:
            with self._lock:
                opened = is_fault and self._open(info.contents.address)
        finally:
            if not opened:  # the instruction will fault again, and meet the usual handler
                self._restore_usual_action()
            if not is_fault:  # someone sent the signal, so it does not come again by itself
                signal.pthread_kill(threading.get_ident(), number)

    def _open(self, address: int) -> bool:
        """Note an overrun, and open its page. False if the kernel is to be left to crash."""
        buffer = next((b for b in self._buffers if b.region.is_in_a_guard(address)), None)
        if buffer is None:
            if address:  # x86-64 gives 0 for any malformed pointer, so 0 says nothing
                os.write(2, b"The fault was at %#x, which is near no tensor.\n" % address)
            return False
        page = address - address % PAGE
        thread = threading.get_ident()
        threads = self._opened.setdefault(page, set())
        side, reach = buffer.reach_of(address)
        # The first fault makes the page readable, so a second by the same thread is a write.
        wrote = thread in threads
        self._overruns.add(Overrun(buffer, side, wrote, reach))
        if self._warn:
            self._warn(self._overruns)
        if len(self._opened) * PAGE > _MOST_OPENED:
            return False
        if wrote:
            protect(page, PAGE, mmap.PROT_READ | mmap.PROT_WRITE)
        elif not threads:
            protect(page, PAGE, mmap.PROT_READ)
        threads.add(thread)
        return True
