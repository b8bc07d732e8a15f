"""PyTorch's operators through torch.compile. A result counts only if generated code made it.

`prepare` and `run` take the same path. In `prepare` the graph is compiled, and `_Compiled` stops
the call just before the graph would run. So compiling counts against the longer time limit.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import torch

from opcert.backends.base import Unsupported
from opcert.backends.inductor.internals import (
    compile_fx,
    dynamo_config,
    inductor_config,
    metrics,
    shapes_config,
    tree_map_only,
)
from opcert.backends.mapping import Mapped
from opcert.backends.spellings import log_of_base
from opcert.backends.torch.backend import TorchBackend, apply
from opcert.backends.torch.operators import OPERATORS
from opcert.specs.call import Call

#: The limit on recompilations, set high enough that PyTorch never gives up compiling.
_MOST_GRAPHS = 1 << 20


class _Compiled(Exception):
    """Stops a call where its compiled graph would start."""


class InductorBackend(TorchBackend):
    name = "inductor"
    #: Identifies the entry and dtypes of the latest call. Compiled graphs are dropped when it
    #: changes.
    _kernel: object = None
    _preparing = False
    #: How many generated kernels are in the graphs that the latest call has run.
    _kernels_run = 0

    def open(self, device: str | None, options: Mapping[str, str]) -> None:
        super().open(device, options)
        self.shape_pool = int(options.get("shape_pool", 6))  # a graph takes a second or two
        dynamo_config.cache_size_limit = dynamo_config.accumulated_cache_size_limit = _MOST_GRAPHS
        inductor_config.compile_threads = 1  # a graph has one kernel, so a pool would only idle
        shapes_config.use_duck_shape = False  # sizes that happen to be equal get no extra graph
        # Without fullgraph, whatever cannot be compiled silently runs in eager mode.
        self._compiled = torch.compile(apply, backend=self._compile, fullgraph=True, dynamic=True)

    def describe(self) -> dict[str, str]:
        return {**super().describe(), "mode": "torch.compile(fullgraph=True, dynamic=True)"}

    def prepare(self, call: Call) -> None:
        if call.entry.kernel != self._kernel:
            self._kernel = call.entry.kernel
            torch.compiler.reset()  # each call would otherwise try the guards of earlier entries
        self._preparing = True
        try:
            with suppress(_Compiled):
                self.run(call)
        finally:
            self._preparing = False

    def _compile(self, graph: torch.fx.GraphModule, inputs: list[Any]) -> Callable[..., Any]:
        """Compile a graph with Inductor. Running the result adds its kernels to `_kernels_run`."""
        before = metrics.generated_kernel_count  # a hit in Inductor's cache adds to it as well
        compiled: Any = compile_fx(graph, inputs)
        kernels = metrics.generated_kernel_count - before

        def counted(*arguments: Any) -> Any:
            if self._preparing:
                raise _Compiled
            self._kernels_run += kernels
            return compiled(*arguments)

        return counted

    def _compute(
        self, operator: Mapped, arguments: list[Any], attrs: dict[str, Any]
    ) -> list[torch.Tensor]:
        if operator is OPERATORS["Exp"] and attrs != {"base": -1, "scale": 1, "shift": 0}:
            # As Python numbers, each set of factors would need a graph of its own.
            operator = _SCALED_EXP
            arguments = _with_factors(*arguments, **attrs)
            attrs = {}
        if self._preparing:
            _raise_if_declined(operator, arguments, attrs)
        self._kernels_run = 0
        results = self._compiled(operator, arguments, attrs)
        if not self._kernels_run and any(r is not None and r.numel() for r in results):
            raise Unsupported("Inductor generates no kernel for this, and leaves it to eager mode")
        return results


def _scaled_exp(x: torch.Tensor, factors: torch.Tensor) -> torch.Tensor:
    """Exp as the torch backend composes it, but with its attributes in a tensor."""
    scale, shift, log_base = factors[0], factors[1], factors[2]
    return torch.exp((x.to(factors.dtype) * scale + shift) * log_base).to(x.dtype)


_SCALED_EXP = Mapped(_scaled_exp)


def _with_factors(x: torch.Tensor, base: float, scale: float, shift: float) -> list[torch.Tensor]:
    factors = [scale, shift, log_of_base(base)]
    return [x, x.new_tensor(factors, dtype=torch.promote_types(x.dtype, torch.float32))]


def _raise_if_declined(operator: Mapped, arguments: list[Any], attrs: dict[str, Any]) -> None:
    """Raise Unsupported if the operator declines this call, by trying it on meta tensors.

    Inside torch.compile, Unsupported would be turned into an error of PyTorch's own.
    """
    try:
        apply(operator, tree_map_only(torch.Tensor, lambda x: x.to("meta"), arguments), attrs)
    except Unsupported:
        raise
    except Exception:  # unless it is only for lack of data, the real call raises it too
        return
