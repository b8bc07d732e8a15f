"""The tensors of a list as one, so that a formula or an aim is evaluated only once.

A Foreach call may have 256 tensors of a few elements each. For x = [[1, 2], [3]] and scalars =
[10, 20], `joined` gives the operands [1, 2, 3] and [10, 10, 20]. The formula runs on those, and
`cut` makes its result a list again.
"""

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

#: Joining saves time if the tensors have at most this many elements on average. Then the overhead
#: of a NumPy call for each tensor costs more than the arithmetic.
_SMALL = 1 << 7


class Joint:
    """The inputs of one Foreach call, with the means to join their tensors and to cut them again.

    `arguments` are the call's inputs, and `roles` says which of them are lists and which scalars.
    """

    def __init__(self, roles: Sequence[Role], arguments: Sequence[Any]) -> None:
        self._inputs = list(zip(roles, arguments, strict=True))
        # All lists of a call have the same shapes, so the first stands for them all.
        self._tensors = arguments[roles.index(Role.LIST)]
        self._sizes = [tensor.size for tensor in self._tensors]
        # Each tensor's (start, stop) in the joined array.
        self._spans = list(pairwise(accumulate(self._sizes, initial=0)))

    @property
    def saves_time(self) -> bool:
        """Whether the tensors are several and small, so that `joined` is quicker than `apart`."""
        count = len(self._sizes)
        return count > 1 and sum(self._sizes) <= _SMALL * count

    def apart(self) -> list[list[Any]]:
        """The operands without joining: for each tensor, a list of its operands."""

        def for_tensor(k: int, role: Role, argument: Any) -> Any:
            if role is Role.LIST:
                return argument[k]
            return argument[k, ...] if role is Role.SCALARS else _only(argument)

        return [
            [for_tensor(k, role, argument) for role, argument in self._inputs]
            for k in range(len(self._tensors))
        ]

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

        return [whole(role, argument) for role, argument in self._inputs]

    def as_input(self, position: int, values: Array) -> Any:
        """Undo `joined` for the input at `position`: put new `values` into that input's shapes.

        An aim or a `valid` function gave the values: one for each joined element, or one for all.
        """
        role, old = self._inputs[position]
        flat = np.ravel(values)
        if role is Role.LIST:
            size = sum(self._sizes)
            return self.cut(flat if flat.size == size else flat.repeat(size))
        # The input is a scalar or scalars. If all tensors are empty, there is no new value for it.
        if not flat.size:
            return old
        if role is Role.SCALARS:  # each tensor gets the value at its first element
            return flat.take([start for start, _ in self._spans], mode="clip")
        return [flat[:1]] * len(old) if isinstance(old, list) else flat[:1]

    def cut(self, whole: Real | Array) -> list[Any]:
        """Cut a joined array into a list with the shapes of the tensors.

        The parts of a `Real` keep its bounds. Those are computed once for all parts, when first
        needed.
        """
        spans = zip(self._spans, self._tensors, strict=True)
        places = [(slice(*span), tensor.shape) for span, tensor in spans]
        if not isinstance(whole, Real):
            return [whole[at].reshape(shape) for at, shape in places]

        @cache
        def all_bounds() -> tuple[list[Interval], Array]:
            """The intervals of all of `whole`, and where it is open."""
            select = Block(whole.shape)
            intervals = [
                (np.broadcast_to(lo, whole.shape), np.broadcast_to(hi, whole.shape))
                for lo, hi in whole.intervals(select)
            ]
            return intervals, select.open

        def part(at: slice, shape: tuple[int, ...]) -> Real:
            """One tensor's part of `whole`. In `bounds`, `select` picks the elements asked for."""

            def cut_out(values: Array) -> Array:
                return values[at].reshape(shape)

            def bounds(select: Subset) -> list[Interval]:
                ends, open_by_bounds = all_bounds()
                select.leave_open(select(cut_out(open_by_bounds)))
                return [(select(cut_out(lo)), select(cut_out(hi))) for lo, hi in ends]

            open = None if whole.open is None else cut_out(np.broadcast_to(whole.open, whole.shape))
            return Real(cut_out(whole.value), whole.precision, bounds, open)

        return [part(at, shape) for at, shape in places]


def _only(scalar: Any) -> Any:
    """The one number of a scalar input, with no axes. A dynamic input is a list of copies of it."""
    return (scalar[0] if isinstance(scalar, list) else scalar).reshape(())
