"""The `triton` backend: opcert's own Triton kernels for the five bundled operators.

backend.py    the backend class
operators.py  launching the kernel for each operator
kernels.py    the kernels
"""

from opcert.backends.triton.backend import TritonBackend

__all__ = ["TritonBackend"]
