"""Traces a step's operand back to the inputs, element by element.

aims.py and landmarks.py use this to find which input values give a later step a chosen value.
"""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from opcert.reference.tracing.graph import CONSTANT, COPIES, INPUT, VIEW, Node
from opcert.specs.dtypes import Array, is_float

#: The operators that count as squaring. A sum of their results is treated as a norm.
_SQUARES = ("pow", "abs", "hypot")


class Ancestor(NamedTuple):
    """An earlier node, from which only views and pointwise steps lead to a later one.

    For the operand of the sum in `(2 * x.T + 1).sum(0)`, x is an ancestor with gain 2 and offset 1.
    So a pattern that is meant for the rows of the sum can be written into x.
    """

    node: Node
    #: The steps between the two, the earliest first.
    steps: tuple[Node, ...] = ()
    #: The later node is gain·node + offset, counting only the steps that scale or shift by a plain
    #: number. All other steps are ignored.
    gain: float = 1.0
    offset: float = 0.0
    #: Whether the node is added to another tensor, as a residual or a bias is.
    added: bool = False

    @property
    def is_copy(self) -> bool:
        """Whether the steps between are only views, copies and casts."""
        return all(step.op in COPIES for step in self.steps)

    @property
    def is_squared(self) -> bool:
        return any(
            step.op in _SQUARES or (step.op == "mul" and step.first is step.args["other"])
            for step in self.steps
        )

    def places(self) -> Array:
        """An array in the later node's shape, with the flat index of each element's source here.

        If the later node is x.T, for an x of shape (2, 3), that is [[0, 3], [1, 4], [2, 5]].
        """
        places = np.arange(prod(self.node.shape), dtype=np.int32).reshape(self.node.shape)
        for step in self.steps:
            if step.op == "convolution":  # its bias runs along the channels
                places = places.reshape(-1, *[1] * (len(step.shape) - 2))
            places = step.function(places) if step.op == VIEW else places
            places = np.broadcast_to(places, step.shape)
        return places


def ancestors(node: Node) -> Iterator[Ancestor]:
    """The node itself, and then each earlier one once, depth first and first operands first."""
    waiting = [Ancestor(node)]
    seen = {node}
    while waiting:
        ancestor = waiting.pop()
        yield ancestor
        step = ancestor.node
        gain, offset = _gain_and_offset(step)
        earlier = []
        for k, operand in enumerate(_passed_on(step)):
            if operand in seen:
                continue
            seen.add(operand)
            earlier.append(
                Ancestor(
                    operand,
                    steps=(step, *ancestor.steps),
                    gain=ancestor.gain * gain,
                    offset=ancestor.offset + ancestor.gain * offset,
                    added=ancestor.added or (k > 0 and step.op in ("add", "sub")),
                )
            )
        waiting += reversed(earlier)


def sources(node: Node) -> list[Ancestor]:
    """The ancestors that are inputs, the largest first."""
    found = [ancestor for ancestor in ancestors(node) if ancestor.node.op == INPUT]
    return sorted(found, key=lambda ancestor: -prod(ancestor.node.shape))


def float_sources(node: Node) -> list[Ancestor]:
    return [ancestor for ancestor in sources(node) if is_float(ancestor.node.dtype)]


def _passed_on(step: Node) -> list[Node]:
    """The operands whose elements reach the result one for one. For a contraction, its bias."""
    if step.op in ("addmm", "baddbmm", "convolution"):
        bias = step.args.get("bias", step.first)
        return [bias] if bias else []
    return step.operands if step.pointwise or step.op in COPIES else []


def number_in(operand: Any) -> float | None:
    """A Python number, or a constant tensor with one element, as a float. Otherwise None."""
    if isinstance(operand, Node):
        is_number = operand.op == CONSTANT and operand.first.size == 1
        return float(operand.first.item()) if is_number else None
    return float(operand) if isinstance(operand, int | float) else None


def _gain_and_offset(step: Node) -> tuple[float, float]:
    """(gain, offset) of a step that scales or shifts by a number. (1, 0) for any other step."""
    number = number_in(step.args.get("other"))
    if not number or not np.isfinite(number):
        return 1, 0
    lines = {
        "mul": (number, 0.0),
        "div": (1 / number, 0.0),
        "add": (1.0, number),
        "sub": (1.0, -number),
        "rsub": (-1.0, number),
    }
    return lines.get(step.op, (1, 0))
