"""ForeachRoundOffNumber, whose second input says how to round."""

from typing import Any

import numpy as np

from opcert.reference import Draw, Form, Index, Real, Shapes, operator
from opcert.reference.operators.foreach.lists import RANKS, Role, tensors
from opcert.reference.operators.foreach.wrapper import as_declared, on_lists
from opcert.reference.operators.shared.operands import NUMBERS
from opcert.reference.operators.unary.round import rint
from opcert.specs.dtypes import Array, Shape


def half_away(x: Array) -> Array:
    """x rounded to the nearest whole number, with ties away from zero."""
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


#: By the value of `roundMode`.
_MODES: dict[int, Any] = {1: np.rint, 2: np.floor, 3: np.ceil, 4: half_away, 5: np.trunc}
#: Rint's formula, whose landmarks and aim are used here too.
_RINT = as_declared(rint)


def with_a_mode(shape: Shape, draw: Draw) -> Form:
    """The shape family: a list of tensors, and one of the modes."""
    return Form([tensors(shape, draw), Index([draw.pick("roundMode", list(_MODES))])])


def halves(rng: np.random.Generator, x: Array, mode: Array) -> Any:
    """Rint's aim: whole numbers and ties."""
    return _RINT.aims["halves"](rng, x)


@operator(
    "ForeachRoundOffNumber",
    shapes=Shapes(with_a_mode, ranks=RANKS),
    dtypes=NUMBERS,
    landmarks=_RINT.landmarks,
    aims={"halves": on_lists([Role.LIST, Role.SCALAR], halves)},
)
def round_off_number(x: list[Any], roundMode: Array) -> list[Any]:
    """Each tensor of a list as whole numbers, exactly. Modes 1 to 5 round to nearest even, down,
    up, to nearest with ties away from zero, and toward zero. Integers stay as they are."""
    rounding = _MODES[roundMode.item()]
    return [tensor.apply(rounding) if isinstance(tensor, Real) else tensor for tensor in x]
