"""The `triton` backend, and all that `opcert check` needs for a user's Triton kernels.

backend.py        the backend
kernels.py        its kernels, which are opcert's own
operators.py      launching those

internals.py      Triton's private names, and patching them
interpreter.py    running kernels in Triton's interpreter, with these four patched in:
arithmetic.py       a GPU's arithmetic, above all in bfloat16
backports.py        fixes from later versions of the interpreter
syntax.py           the compiler's meaning of Python's syntax
libdevice.py        the commonest functions of libdevice
uninterpreted.py  interpreting a kernel that was defined for the compiler
accesses.py       checking each load, store and atomic of an interpreted kernel
races.py          which of those race with another program's
autotuning.py     choosing a configuration without timing any
launches.py       counting the kernels that a call launches
references.py     finding the kernels that a function's code refers to
"""

from opcert.backends.triton.backend import TritonBackend

__all__ = ["TritonBackend"]
