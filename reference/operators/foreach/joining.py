"""The tensors of a list as one, so that a formula or an aim is evaluated only once."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from opcert.reference import Real
from opcert.reference.arithmetic.subsets import Block, Interval, Subset
from opcert.reference.operators.foreach.lists import Role
from opcert.reference.operators.shared.operands import plain
from opcert.specs.dtypes import Array

#: Up to this mean size of a tensor, the cost of a NumPy call outweighs that of its elements.
_SMALL = 1 << 7


class Joint:
    """Where each tensor of a call's lists lies, when they are put end to end.

    `arguments` are the call's inputs, and `roles` says which of them are lists and which scalars.
    """

    def __init__(self, roles: Sequence[Role], arguments: Sequence[Any]) -> None:
        self._pairs = list(zip(roles, arguments, strict=True))
        self._tensors = arguments[roles.index(Role.LIST)]
        self._sizes = [tensor.size for tensor in self._tensors]
        self._spans = list(pairwise(accumulate(self._sizes, initial=0)))

    @property
    def saves_time(self) -> bool:
        count = len(self._sizes)
        return count > 1 and sum(self._sizes) <= _SMALL * count

    def apart(self) -> list[list[Any]]:
        """For each tensor, the operands that go with it."""

        def part(k: int, role: Role, argument: Any) -> Any:
            if role is Role.LIST:
                return argument[k]
            return argument[k, ...] if role is Role.SCALARS else _only(argument)

        return [[part(k, *pair) for pair in self._pairs] for k in range(len(self._sizes))]

    def joined(self) -> list[Any]:
        """One operand for each input, with its tensors end to end. A tensor's own scalar is
        repeated for each of its elements.
        """

        def whole(role: Role, argument: Any) -> Any:
            if role is Role.SCALAR:
                return _only(argument)
            if role is Role.SCALARS:
                like, values = argument, plain(argument).repeat(self._sizes)
            else:
                like, values = argument[0], np.concatenate([plain(x).ravel() for x in argument])
            return like.exactly(values) if isinstance(like, Real) else values

        return [whole(*pair) for pair in self._pairs]

    def as_input(self, position: int, values: Array) -> Any:
        """Undoes `joined` for one input: cuts new values into that input's shapes."""
        role, old = self._pairs[position]
        flat = np.ravel(values)
        if role is Role.LIST:
            size = sum(self._sizes)
            return self.cut(flat if flat.size == size else flat.repeat(size))
        if not flat.size:
            return old
        if role is Role.SCALARS:
            return flat.take([start for start, _ in self._spans], mode="clip")
        return [flat[:1]] * len(old) if isinstance(old, list) else flat[:1]

    def cut(self, whole: Real | Array) -> list[Any]:
        """A part of `whole` for each tensor. The bounds of all parts are computed together."""
        spans = zip(self._spans, self._tensors, strict=True)
        places = [(slice(*span), tensor.shape) for span, tensor in spans]
        if not isinstance(whole, Real):
            return [whole[at].reshape(shape) for at, shape in places]

        @cache
        def all_bounds() -> tuple[list[list[Array]], Array]:
            select = Block(whole.shape)
            ends = whole.intervals(select)
            return [[np.broadcast_to(e, whole.shape) for e in pair] for pair in ends], select.open

        def part(at: slice, shape: tuple[int, ...]) -> Real:
            def cut_out(values: Array) -> Array:
                return values[at].reshape(shape)

            def bounds(select: Subset) -> list[Interval]:
                ends, open_by_bounds = all_bounds()
                select.leave_open(select(cut_out(open_by_bounds)))
                return [(select(cut_out(lo)), select(cut_out(hi))) for lo, hi in ends]

            open = None if whole.open is None else cut_out(np.broadcast_to(whole.open, whole.shape))
            return Real(cut_out(whole.value), whole.precision, bounds, open)

        return [part(*place) for place in places]


def _only(scalar: Any) -> Any:
    """The number with no axes. A dynamic input repeats it for each tensor."""
    return (scalar[0] if isinstance(scalar, list) else scalar).reshape(())
