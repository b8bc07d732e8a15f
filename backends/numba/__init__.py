"""The `numba` backend: opcert's own kernels for the five bundled operators, compiled by Numba.

backend.py  the backend class, which prepares the arrays for each kernel
kernels.py  the kernels
"""

from opcert.backends.numba.backend import NumbaBackend

__all__ = ["NumbaBackend"]
