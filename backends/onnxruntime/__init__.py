"""The `onnxruntime` backend.

backend.py  the backend, which runs a small model for each call
graph.py    writing such a model as an expression
operators/  each operator as such an expression
waivers/    the known faults of those operators
"""

from opcert.backends.onnxruntime.backend import OnnxRuntimeBackend

__all__ = ["OnnxRuntimeBackend"]
