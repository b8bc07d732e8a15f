"""Results that have the right shape, dtype and strides, and no values.

An *outline* is the graph of a call whose values are never computed. So it costs little time and
no memory, however large the call is. recorder.py calls `outlined` for each step of one.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from opcert.backends.torch.internals import tree_map_only

#: Operators for which each axis of the result has size 1, or the size of an axis of an operand. So
#: a run on tiny tensors shows the shape of the result.
_KEEPING_SIZES = frozenset(
    """
    mm bmm mv dot addmm baddbmm addmv sum mean amax amin max min argmax argmin linalg_vector_norm
    logsumexp _softmax _safe_softmax _log_softmax _softmax_backward_data cumsum tril triu
    """.split()  # noqa: SIM905
)
#: A step whose operands have at most this many elements is simply run, on placeholder values.
_FEW = 1 << 13
#: Above this many, a step runs on PyTorch's `meta` device, which computes only shapes. That is not
#: the default, because its first use takes a second.
_MANY = 1 << 25
#: The same limit for a convolution, which does far more work for each element.
_MANY_IN_A_CONVOLUTION = 1 << 15

#: Runs the step. Its argument is a function that gives a substitute for each tensor operand.
Run = Callable[[Callable[[torch.Tensor], torch.Tensor]], Any]


def outlined(name: str, is_pointwise: bool, operands: Sequence[torch.Tensor], run: Run) -> Any:
    """The result of the operator `name`, with the right shape, dtype and strides.

    The operands' values are not read, and the result's values mean nothing.
    """
    elements = max(x.numel() for x in operands)
    if elements > _FEW and (is_pointwise or name in _KEEPING_SIZES):
        return _from_short_axes(operands, run)
    if elements > (_MANY_IN_A_CONVOLUTION if name.startswith("convolution") else _MANY):
        return tree_map_only(torch.Tensor, _unset_like, run(lambda x: x.to("meta")))
    result = run(_placeholder_like)
    return tree_map_only(torch.Tensor, _unset_like, result) if elements > _FEW else result


def _placeholder_like(x: torch.Tensor) -> torch.Tensor:
    """Ones for floats, which are safe to divide by. Zeros for integers, which may be indices."""
    return torch.ones_like(x) if x.is_floating_point() else torch.zeros_like(x)


def _unset_like(x: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype)


def _from_short_axes(operands: Sequence[torch.Tensor], run: Run) -> Any:
    """Finds the result's shape by running the step on tiny tensors.

    Each size is replaced by its index among all the sizes, with 0 and 1 kept. For the shapes
    (500, 64) @ (64, 900), `sizes` is [0, 1, 64, 500, 900]. So the step runs as (3, 2) @ (2, 4), and
    its result of shape (3, 4) is translated back to (500, 900).
    """
    sizes = sorted({0, 1}.union(*(x.shape for x in operands)))

    def shortened(x: torch.Tensor) -> torch.Tensor:
        corner = x.as_strided([sizes.index(size) for size in x.shape], x.stride())
        return corner if x.is_floating_point() else torch.ones_like(corner)

    def lengthened(y: torch.Tensor) -> torch.Tensor:
        # The large result keeps the order in which the small one's axes lie in memory.
        order = sorted(range(y.ndim), key=lambda axis: (-y.stride()[axis], -y.shape[axis]))
        return torch.empty_permuted([sizes[size] for size in y.shape], order, dtype=y.dtype)

    return tree_map_only(torch.Tensor, lengthened, run(shortened))
