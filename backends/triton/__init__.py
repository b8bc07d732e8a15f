"""The `triton` backend. kernels.py has opcert's own kernels, and operators.py launches them."""

from opcert.backends.triton.backend import TritonBackend

__all__ = ["TritonBackend"]
