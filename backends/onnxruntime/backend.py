"""ONNX Runtime's own kernels, each reached through a small model.

Each operator builds an expression (graph.py), which becomes a model. A *session* here is ONNX
Runtime's `InferenceSession`, which runs one model, and a *provider* is its name for a kind of
device.
"""

import ctypes
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidGraph, NotImplemented

from opcert.backends.base import Backend, Unsupported
from opcert.backends.onnxruntime.graph import OPSET, OnnxModel, element_type, traced
from opcert.backends.onnxruntime.operators import OPERATORS
from opcert.specs.call import Call
from opcert.specs.dtypes import Array
from opcert.specs.entry import Entry

_CPU = "CPUExecutionProvider"
#: How ONNX Runtime says that it has no kernel for a dtype, or that ONNX defines none.
_NO_KERNEL = re.compile(
    r"Could not find an implementation for (\w+)|Type Error: .* of operator \((\w+)\)"
)


class OnnxRuntimeBackend(Backend):
    name = "onnxruntime"

    def open(self, device: str | None, options: Mapping[str, str]) -> None:
        self._device = (device or "cpu").lower()
        kind, _, index = self._device.partition(":")
        available = {
            provider.removesuffix("ExecutionProvider").lower(): provider
            for provider in onnxruntime.get_available_providers()
        }
        if kind not in available:
            raise ValueError(f"this ONNX Runtime has no {kind} provider: {', '.join(available)}")
        self._provider = available[kind]
        self._provider_options = {"device_id": index} if index else {}
        #: Gives the session for a model. Calls with the same dtypes and attributes share one.
        self._session = lru_cache(maxsize=64)(self._build)

    def describe(self) -> dict[str, str]:
        return {
            "device": self._device,
            "provider": self._provider,
            "onnxruntime": onnxruntime.__version__,
            "opset": str(OPSET),
        }

    def supports(self, entry: Entry) -> bool:
        # ONNX Runtime has no complex tensors.
        return entry.op in OPERATORS and "complex64" not in entry.dtypes

    def prepare(self, call: Call) -> None:
        model, _ = _model_of(call)
        self._session(model)

    def run(self, call: Call) -> Any:
        model, feeds = _model_of(call)
        values = {name: _to_value(array) for name, array in feeds.items()}
        results = self._session(model).run_with_ort_values(list(model.outputs), values)
        return [_to_numpy(result) for result in results]

    def _build(self, model: OnnxModel) -> Any:
        """A session for the model. Raises Unsupported if there is no kernel for its dtypes."""
        settings = onnxruntime.SessionOptions()
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if self._provider != _CPU:  # or else the CPU's kernels would pass in the device's name
            settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        providers = [(self._provider, self._provider_options)]
        try:
            session = onnxruntime.InferenceSession(
                model.serialised(), settings, providers, enable_fallback=False
            )
        except (InvalidGraph, NotImplemented) as error:
            if lacking := _NO_KERNEL.search(str(error)):
                op_type = lacking[1] or lacking[2]
                raise Unsupported(f"ONNX Runtime has no {op_type} for this dtype") from None
            raise
        if self._provider not in session.get_providers():
            raise RuntimeError(f"{self._provider} did not load")
        return session


def _model_of(call: Call) -> tuple[OnnxModel, dict[str, Array]]:
    """The model that computes a call, and the array for each of its inputs, by name."""
    return traced(OPERATORS[call.op](*call.inputs, **call.attrs), len(call.outputs))


# ONNX Runtime's NumPy bridge knows neither bfloat16 nor float8, so every dtype crosses as bytes.
def _to_value(array: Array) -> Any:
    words = array.view(f"u{array.itemsize}")
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(words, element_type(array.dtype))


def _to_numpy(value: Any) -> Array:
    array = np.empty(value.shape(), onnx.helper.tensor_dtype_to_np_dtype(value.element_type()))
    if array.size:
        ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array
