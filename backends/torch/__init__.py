"""The `torch` backend: PyTorch's own operators.

backend.py   the backend class
operators/   each operator as a call to PyTorch
tensors.py   NumPy arrays to tensors and back
waivers/     PyTorch's known faults
"""

from opcert.backends.torch.backend import TorchBackend

__all__ = ["TorchBackend"]
