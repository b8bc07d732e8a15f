"""opcert's own Triton kernels: on a GPU where there is one, or else in Triton's interpreter."""

import os
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from math import ceil, prod
from typing import Any

import numpy as np
import torch

from opcert.backends.base import Backend
from opcert.backends.torch.margins import Allocation, check_margins
from opcert.backends.torch.tensors import DeviceInput, copy_back, to_numpy, torch_dtype
from opcert.specs.call import Call
from opcert.specs.entry import Entry

_FLOATS = {"float16", "bfloat16", "float32"}
_INTEGERS = {"int8", "uint8", "int16", "int32"}
_ARITHMETIC = {"Exp": _FLOATS, "Round": _FLOATS | _INTEGERS, "Addr": {*_FLOATS, *_INTEGERS, "bool"}}

_GPU_BLOCK = 1024
#: The interpreter runs one program at a time in Python, so it is given few and large ones.
_INTERPRETER_BLOCK = 1 << 15
#: The byte that fills an output before a call. Otherwise reused memory might still contain the last
#: right answer, and hide an unwritten element.
_POISON = 0xA5


class TritonBackend(Backend):
    name = "triton"
    strided = True

    def open(self, device: str | None, options: Mapping[str, str]) -> None:
        default = "cuda" if torch.cuda.is_available() else "cpu"
        self.device = torch.device(device or default)
        if self.device.type not in ("cpu", "cuda"):
            raise ValueError(f"the device must be cpu, cuda or cuda:N, not {device}")
        self._interpreted = self.device.type == "cpu"
        if not self._interpreted:
            torch.ones(1, device=self.device).cpu()  # a missing device fails here, once
            if self.device.index is not None:
                torch.cuda.set_device(self.device)  # Triton launches on the current device
        # Triton reads this as it decorates each kernel, so the kernels are imported only now.
        os.environ["TRITON_INTERPRET"] = str(int(self._interpreted))
        self._operators = import_module("opcert.backends.triton.operators").OPERATORS

    def describe(self) -> dict[str, str]:
        where = {"device": str(self.device), "mode": "interpreter"}
        if not self._interpreted:
            where |= {"mode": "compiled", "hardware": torch.cuda.get_device_name(self.device)}
        return {**where, "triton": import_module("triton").__version__, "torch": torch.__version__}

    def supports(self, entry: Entry) -> bool:
        if entry.op in _ARITHMETIC:
            return len(entry.dtypes) == 1 and entry.dtypes[0] in _ARITHMETIC[entry.op]
        return entry.op in self._operators

    def prepare(self, call: Call) -> None:
        if not self._interpreted:
            self._compute(call, compile_only=True)

    def run(self, call: Call) -> Any:
        with np.errstate(all="ignore"):  # the interpreter computes with NumPy
            return to_numpy(self._compute(call, compile_only=False))

    def _compute(self, call: Call, compile_only: bool) -> torch.Tensor:
        """Run the call's kernels, or with `compile_only` compile them, and return the output."""
        inputs = [DeviceInput(x, self.device, f"input {i}") for i, x in enumerate(call.inputs)]
        shape, dtype = call.outputs[0]
        block = Allocation("the output", prod(shape) * dtype.itemsize, _POISON, self.device)
        y = block.inside().view(torch_dtype(dtype)).view(shape)
        launch = partial(self._launch, compile_only)
        self._operators[call.op](launch, y, *(x.tensor for x in inputs), **call.attrs)
        if not compile_only:
            copy_back(inputs)
            check_margins([block])
        return y

    def _launch(
        self, compile_only: bool, kernel: Any, y: torch.Tensor, *arguments: Any, **flags: Any
    ) -> None:
        """Launch a kernel with one program for each block of the output `y`."""
        size = y.numel()
        if not size:
            return
        block = _GPU_BLOCK
        if self._interpreted:
            next_power_of_two = 1 << (size - 1).bit_length()
            block = min(next_power_of_two, _INTERPRETER_BLOCK)
        grid = (ceil(size / block),)
        kernel.run(y, size, *arguments, **flags, BLOCK=block, grid=grid, warmup=compile_only)
