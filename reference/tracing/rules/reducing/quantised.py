"""Matmul of float8, with a scale for each tensor, or for each row and column."""

from typing import Any

import numpy as np

from opcert.reference.arithmetic.combining import either
from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.contractions import contract
from opcert.reference.primitives.elementwise import product
from opcert.reference.tracing.graph import CannotFollow, Node
from opcert.reference.tracing.rules.step import Step, rule


@rule("_scaled_mm")
def scaled_matmul(
    step: Step, x: Node, mat2: Node, scale_a: Node, scale_b: Node, bias: Node | None, **others: Any
) -> Real:
    """(x·scale_a) @ (mat2·scale_b) + bias. A kernel may scale the operands, or the sums."""
    rows, columns = step.node.shape
    if others["scale_result"]:
        raise CannotFollow("aten._scaled_mm with a scale_result")
    for_a, for_b = _scale_shapes((rows, 1)), _scale_shapes((1, columns))
    if scale_a.shape not in for_a or scale_b.shape not in for_b:
        raise CannotFollow("aten._scaled_mm with a scale for each block")
    # Each is read in its own dtype. `step.real` would allow rounding the float32 scales into the
    # result's dtype, which PyTorch does not do here.
    a, b, left, right = (
        Step(node, step.precision, step.held).real(node) for node in (x, mat2, scale_a, scale_b)
    )
    plus = step.real(bias) if bias else None
    scaled_last: Real = product(contract(np.matmul, a, b), left, right)
    if plus:
        scaled_last = scaled_last + plus
    return either(scaled_last, contract(np.matmul, a * left, b * right, plus))


def _scale_shapes(shape: tuple[int, int]) -> list[tuple[int, ...]]:
    """The supported shapes of a scale: a single element, or `shape`, for each row or column."""
    return [(), (1,), (1, 1), shape]
