"""The processor's floating-point mode: how it rounds, and whether it flushes subnormals to zero.

A library that was linked with -ffast-math turns on flushing as it loads. That must hold for its
kernels, as it will for its users. If it reached the reference, a wrong kernel could pass.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

_LIBM = ctypes.CDLL(None)  # Python itself is linked to libm
_Environment = ctypes.c_uint64 * 32  # room for the fenv_t of any processor


class FloatMode:
    """A saved floating-point mode. It starts as a copy of this thread's present mode."""

    def __init__(self) -> None:
        self._environment = _Environment()
        self.capture()

    def capture(self) -> None:
        """Save this thread's present mode in this object."""
        _LIBM.fegetenv(self._environment)

    def apply(self) -> None:
        """Set this thread's mode to the saved one."""
        _LIBM.fesetenv(self._environment)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Run a block in the saved mode, and then restore the mode from before the block.

        If the block changes the mode, the change is saved, and so applies in the next such block.
        """
        outside = FloatMode()
        self.apply()
        try:
            yield
        finally:
            self.capture()
            outside.apply()
