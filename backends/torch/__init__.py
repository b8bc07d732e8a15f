"""The `torch` backend. operators/ maps each operator to PyTorch; waivers/ has its known faults."""

from opcert.backends.torch.backend import TorchBackend

__all__ = ["TorchBackend"]
