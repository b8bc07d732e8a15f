"""PyTorch's own operators, on any device that PyTorch or one of its plugins knows.

A plugin may hand an operator that it lacks to the CPU. Such a *fallback* is declined, so that the
CPU's kernel does not pass in the device's name.
"""

import importlib.util
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from opcert.backends.base import Backend, Unsupported
from opcert.backends.mapping import Mapped, wanted
from opcert.backends.torch.fallback import FallbackWatch, watch_fallbacks
from opcert.backends.torch.operators import OPERATORS
from opcert.backends.torch.tensors import (
    HOST,
    DeviceInput,
    as_tensor,
    copy_back,
    to_numpy,
    torch_dtype,
)
from opcert.specs.call import Call
from opcert.specs.entry import Entry

#: How PyTorch's dispatch macros say that an operator has no kernel for a dtype, and torch_npu too.
_NO_KERNEL = re.compile(r"not implemented for ('\w+'|DT_\w+)")


class TorchBackend(Backend):
    name = "torch"
    strided = True
    device = torch.device("cpu")
    _fallbacks: FallbackWatch | None = None

    def open(self, device: str | None, options: Mapping[str, str]) -> None:
        self._open_device(device, options)
        if self.device.type == "cuda":
            _take_no_shortcuts()

    def _open_device(self, device: str | None, options: Mapping[str, str]) -> None:
        kind = (device or "cpu").partition(":")[0]
        if plugin := options.get("plugin"):
            importlib.import_module(plugin)
        elif not hasattr(torch, kind) and importlib.util.find_spec(f"torch_{kind}"):
            importlib.import_module(f"torch_{kind}")  # torch_npu, torch_mlu, torch_musa
        self.device = torch.device(device or "cpu")
        torch.ones(1, device=self.device).cpu()  # a missing device fails here, once
        if self.device.type != "cpu":
            self._fallbacks = watch_fallbacks(self.device.type)

    def describe(self) -> dict[str, str]:
        shortcuts = {"TF32 and 16-bit sums": "off"} if self.device.type == "cuda" else {}
        return self._describe_device() | shortcuts

    def _describe_device(self) -> dict[str, str]:
        module = getattr(torch, self.device.type, None)
        if self.device.type == "cpu":
            hardware = torch.backends.cpu.get_cpu_capability()
        elif module and hasattr(module, "get_device_name"):
            hardware = module.get_device_name(self.device)
        else:
            hardware = "unknown"
        return {"device": str(self.device), "hardware": hardware, "torch": torch.__version__}

    def supports(self, entry: Entry) -> bool:
        return entry.op in OPERATORS

    def run(self, call: Call) -> Any:
        operator = OPERATORS[call.op]
        inputs: list[DeviceInput] = []

        def on_device(array: Any) -> torch.Tensor:
            """An input as a tensor. On a device it is a copy, kept in `inputs` for checking."""
            if self.device == HOST:
                return as_tensor(array)
            place = next(i for i, other in enumerate(call.inputs) if other is array)
            inputs.append(DeviceInput(array, self.device, f"input {place}"))
            return inputs[-1].tensor

        arguments = operator.arguments(call, on_device)
        attrs = operator.keywords(call, torch_dtype)
        try:
            with self._declining_fallbacks():
                results = self._compute(operator, arguments, attrs)
        except RuntimeError as error:  # NotImplementedError is one
            if _NO_KERNEL.search(str(error)):
                raise Unsupported(f"PyTorch: {str(error).splitlines()[0]}") from None
            raise
        if inputs:
            copy_back(inputs)
        return [to_numpy(result) for result in wanted(call, results)]

    @contextmanager
    def _declining_fallbacks(self) -> Iterator[None]:
        """Raises Unsupported if the block has had the CPU run an operator for the device."""
        earlier_fallbacks = self._fallbacks.count if self._fallbacks else 0
        yield
        if self._fallbacks and self._fallbacks.count > earlier_fallbacks:
            raise Unsupported(f"{self.device.type} has no kernel, and falls back to the CPU")

    def _compute(
        self, operator: Mapped, arguments: list[Any], attrs: dict[str, Any]
    ) -> list[torch.Tensor]:
        """Run the operator. The inductor backend overrides this to compile it."""
        return apply(operator, arguments, attrs)


def _take_no_shortcuts() -> None:
    """Turn off cuDNN's rounding of float32 operands to TF32, and cuBLAS's 16-bit partial sums."""
    matmul = torch.backends.cuda.matmul
    torch.backends.cudnn.allow_tf32 = matmul.allow_tf32 = False
    matmul.allow_fp16_reduced_precision_reduction = False
    matmul.allow_bf16_reduced_precision_reduction = False


def apply(operator: Mapped, arguments: list[Any], attrs: dict[str, Any]) -> list[torch.Tensor]:
    """An operator's results. A view is copied, so that some kernel does run."""
    result = operator.function(*arguments, **attrs)
    results = [result] if isinstance(result, torch.Tensor) else list(result)
    if operator.view:
        return [view.clone(memory_format=torch.contiguous_format) for view in results]
    return results
