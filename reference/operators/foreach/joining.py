"""The tensors of a list as one, so that a formula or an aim is evaluated only once."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from opcert.reference import Real
from opcert.reference.arithmetic.subsets import Block, Interval, Subset
from opcert.reference.operators.foreach.lists import Operand
from opcert.reference.operators.shared.operands import plain
from opcert.specs.dtypes import Array

#: Up to this mean size of a tensor, the cost of a NumPy call outweighs that of its elements.
_SMALL = 1 << 7


class Joint:
    """Where each tensor of a call's lists lies, when they are put end to end."""

    def __init__(self, operands: Sequence[Operand], arguments: Sequence[Any]) -> None:
        self._pairs = list(zip(operands, arguments, strict=True))
        self._tensors = arguments[operands.index(Operand.LIST)]
        self._sizes = [tensor.size for tensor in self._tensors]
        self._spans = list(pairwise(accumulate(self._sizes, initial=0)))

    @property
    def saves_time(self) -> bool:
        count = len(self._sizes)
        return count > 1 and sum(self._sizes) <= _SMALL * count

    def apart(self) -> list[list[Any]]:
        """The operands of each tensor."""

        def part(k: int, operand: Operand, argument: Any) -> Any:
            if operand is Operand.LIST:
                return argument[k]
            return argument[k, ...] if operand is Operand.SCALARS else _only(argument)

        return [[part(k, *pair) for pair in self._pairs] for k in range(len(self._sizes))]

    def joined(self) -> list[Any]:
        """The operands of all tensors. A tensor's own scalar is repeated for each element."""

        def whole(operand: Operand, argument: Any) -> Any:
            if operand is Operand.SCALAR:
                return _only(argument)
            if operand is Operand.SCALARS:
                like, values = argument, plain(argument).repeat(self._sizes)
            else:
                like, values = argument[0], np.concatenate([plain(x).ravel() for x in argument])
            return like.exactly(values) if isinstance(like, Real) else values

        return [whole(*pair) for pair in self._pairs]

    def as_input(self, position: int, values: Array) -> Any:
        """New values for one of `joined`, in its own shapes. A scalar takes the first of them."""
        (operand, old), flat = self._pairs[position], np.ravel(values)
        if operand is Operand.LIST:
            size = sum(self._sizes)
            return self.cut(flat if flat.size == size else flat.repeat(size))
        if not flat.size:
            return old
        if operand is Operand.SCALARS:
            return flat.take([start for start, _ in self._spans], mode="clip")
        return [flat[:1]] * len(old) if isinstance(old, list) else flat[:1]

    def cut(self, whole: Real | Array) -> list[Any]:
        """One for each tensor. If any is asked for its bounds, all are computed together."""
        places = [
            (slice(*span), x.shape) for span, x in zip(self._spans, self._tensors, strict=True)
        ]
        if not isinstance(whole, Real):
            return [whole[at].reshape(shape) for at, shape in places]

        @cache
        def all_bounds() -> tuple[list[list[Array]], Array]:
            select = Block(whole.shape)
            ends = whole.intervals(select)
            return [[np.broadcast_to(e, whole.shape) for e in pair] for pair in ends], select.open

        def part(at: slice, shape: tuple[int, ...]) -> Real:
            def own(values: Array) -> Array:
                return values[at].reshape(shape)

            def bounds(select: Subset) -> list[Interval]:
                ends, late = all_bounds()
                select.leave_open(select(own(late)))
                return [(select(own(lo)), select(own(hi))) for lo, hi in ends]

            open = None if whole.open is None else own(np.broadcast_to(whole.open, whole.shape))
            return Real(own(whole.value), whole.precision, bounds, open)

        return [part(*place) for place in places]


def _only(scalar: Any) -> Any:
    return (scalar[0] if isinstance(scalar, list) else scalar).reshape(())
