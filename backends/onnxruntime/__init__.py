"""The `onnxruntime` backend. operators.py maps each operator to a graph; waivers/ has faults."""

from opcert.backends.onnxruntime.backend import OnnxRuntimeBackend

__all__ = ["OnnxRuntimeBackend"]
