"""The `onnxruntime` backend. operators.py has the graphs, and waivers/ the known faults."""

from opcert.backends.onnxruntime.backend import OnnxRuntimeBackend

__all__ = ["OnnxRuntimeBackend"]
