"""The `onnxruntime` backend: ONNX Runtime's own kernels.

backend.py    the backend class
operators.py  each operator as a small ONNX graph
graph.py      building such graphs
waivers/      ONNX Runtime's known faults
"""

from opcert.backends.onnxruntime.backend import OnnxRuntimeBackend

__all__ = ["OnnxRuntimeBackend"]
