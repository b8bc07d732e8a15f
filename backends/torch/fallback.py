"""Noticing when a device's plugin runs an operator on the CPU, so that the CPU is not certified.

torch_npu and its like hand any operator that they lack to PyTorch's `cpu_fallback`, and warn once
at most. That function fetches the operands with `aten::_to_cpu`, which nothing else calls.
"""

from collections.abc import Sequence
from functools import cache

import torch


class FallbackWatch:
    def __init__(self, device_type: str) -> None:
        #: How many times operands have gone to the CPU.
        self.count = 0
        torch.library.impl("aten::_to_cpu", device_type, self._to_cpu)

    def _to_cpu(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        self.count += 1
        return [tensor.cpu() for tensor in tensors]


@cache
def watch_fallbacks(device_type: str) -> FallbackWatch:
    """There is one watch for each process, since PyTorch takes only one such registration."""
    return FallbackWatch(device_type)
