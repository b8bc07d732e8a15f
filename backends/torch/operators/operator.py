"""How one of CANN's operators is said in PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Operator:
    #: Takes the inputs by position and the attributes by name. It may raise Unsupported.
    function: Callable[..., Any]
    #: The inputs that PyTorch wants as Python numbers or lists.
    on_host: tuple[int, ...] = ()
    #: PyTorch gives a view, which runs no kernel, so the result is copied on the device.
    view: bool = False
    #: The function also takes `out_dtype`.
    typed: bool = False

    def __call__(self, *arguments: Any, **attrs: Any) -> list[torch.Tensor]:
        result = self.function(*arguments, **attrs)
        results = [result] if isinstance(result, torch.Tensor) else list(result)
        if self.view:
            return [r.clone(memory_format=torch.contiguous_format) for r in results]
        return results
