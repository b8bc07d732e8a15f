"""Results that have the right shape, dtype and strides, and no values.

An *outline* is the graph of a call whose values are never computed. So it costs little time and
no memory, however large the call is.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from opcert.backends.torch.internals import tree_map_only

#: As in a pointwise step, each size of their results is 1, or a size of an operand.
_KEEPING_SIZES = frozenset(
    """
    mm bmm mv dot addmm baddbmm addmv sum mean amax amin max min argmax argmin linalg_vector_norm
    logsumexp _softmax _safe_softmax _log_softmax _softmax_backward_data cumsum tril triu
    """.split()  # noqa: SIM905
)
#: A step on no more elements than this is simply run.
_FEW = 1 << 13
#: Past this many, a step is left to PyTorch's `meta` device, whose first use takes a second.
_MANY = 1 << 25
#: A convolution is left to it sooner, since it does so much work for each element.
_MANY_IN_A_CONVOLUTION = 1 << 15

#: Runs a step with something else in place of each tensor.
Run = Callable[[Callable[[torch.Tensor], torch.Tensor]], Any]


def outlined(name: str, is_pointwise: bool, operands: Sequence[torch.Tensor], run: Run) -> Any:
    """What the step of this name gives, with unset values. Its operands' values are not read."""
    elements = max(x.numel() for x in operands)
    if elements > _FEW and (is_pointwise or name in _KEEPING_SIZES):
        return _from_short_axes(operands, run)
    if elements > (_MANY_IN_A_CONVOLUTION if name.startswith("convolution") else _MANY):
        return tree_map_only(torch.Tensor, _unset_like, run(lambda x: x.to("meta")))
    result = run(_placeholder_like)
    return tree_map_only(torch.Tensor, _unset_like, result) if elements > _FEW else result


def _placeholder_like(x: torch.Tensor) -> torch.Tensor:
    """An integer may be an index, or else a divisor."""
    return torch.ones_like(x) if x.is_floating_point() else torch.zeros_like(x)


def _unset_like(x: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype)


def _from_short_axes(operands: Sequence[torch.Tensor], run: Run) -> Any:
    """Runs the step with a short size in place of each size. Those that differed still do."""
    sizes = sorted({0, 1}.union(*(x.shape for x in operands)))

    def shortened(x: torch.Tensor) -> torch.Tensor:
        corner = x.as_strided([sizes.index(size) for size in x.shape], x.stride())
        return corner if x.is_floating_point() else torch.ones_like(corner)

    def lengthened(y: torch.Tensor) -> torch.Tensor:
        order = sorted(range(y.ndim), key=lambda axis: (-y.stride()[axis], -y.shape[axis]))
        return torch.empty_permuted([sizes[size] for size in y.shape], order, dtype=y.dtype)

    return tree_map_only(torch.Tensor, lengthened, run(shortened))
