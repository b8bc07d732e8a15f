"""The `triton` backend, and all that `opcert check` needs for a user's Triton kernels.

backend.py        the backend
kernels.py        its kernels, which are opcert's own
operators.py      launching those

internals.py      Triton's private names, and patching them
emulation.py      a launch with no GPU, which is made of the next three
driver.py         a stand-in for Triton's driver
compiling.py      compiling a kernel for a GPU, and reading the compiled code
interpreter.py    running it in Triton's interpreter, with these patched in:
arithmetic.py       a GPU's arithmetic, above all in bfloat16
backports.py        fixes from later versions of the interpreter
syntax.py           the compiler's meaning of Python's syntax
libdevice.py        the commonest functions of libdevice
shortcuts.py        flushing and TF32, where the compiled code has them
accesses.py       checking each load, store and atomic of an interpreted kernel
races.py          which of those race with another program's
thinning.py       interpreting only a few programs, to find offsets that wrap
autotuning.py     choosing a configuration without timing any
launches.py       counting the kernels that a call launches
references.py     finding the kernels that a function's code refers to
"""

from opcert.backends.triton.backend import TritonBackend

__all__ = ["TritonBackend"]
