"""The `numba` backend. kernels.py has opcert's own kernels for the five bundled operators."""

from opcert.backends.numba.backend import NumbaBackend

__all__ = ["NumbaBackend"]
