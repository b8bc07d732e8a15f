"""The `torch` backend, and what other code needs for PyTorch's tensors and devices.

backend.py    the backend
operators/    each operator as a call to PyTorch; composing.py helps where PyTorch has none
waivers/      the known faults of those operators
fallback.py   noticing that a device has handed an operator to the CPU
tensors.py    arrays to tensors and back, on any device
margins.py    memory on a device that reveals a stray write
internals.py  the private names of PyTorch that a check needs
"""

from opcert.backends.torch.backend import TorchBackend

__all__ = ["TorchBackend"]
