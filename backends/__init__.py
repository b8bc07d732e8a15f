"""The interface through which opcert calls kernels, and the backends that come with it.

The interface:
base.py        `Backend`, the class that a vendor extends, and its `Capabilities`
opcert.h       the same interface for a shared library
outcome.py     `Outcome`: what came back from one call
memory.py      the buffers in which a backend gets its inputs
float_mode.py  keeping a kernel's floating-point mode apart from opcert's

Running a backend:
session/       `Session`: opcert's handle on a running backend
process/       the sessions whose backend is in a child process, or behind a command
protocol/      the messages to and from such a backend, and the loop that serves it
runners/       the two programs that a command can start on the far side
native/        running a shared library, between guard pages

The built-in backends:
builtin.py     the list of them: numpy.py, torch/, inductor/, numba/, triton/, jax/ and onnxruntime/
mapping.py     how one of them maps an operator to a function of its framework
spellings.py   CANN's attributes in the forms that frameworks take
windows.py     the same for a convolution's attributes

CANN is Huawei's toolkit for its NPUs. opcert's operators have CANN's names and attributes.
"""

from opcert.backends.base import Backend, Unsupported
from opcert.specs.call import Call

__all__ = ["Backend", "Call", "Unsupported"]
