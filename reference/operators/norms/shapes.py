"""The shapes and attributes of the norms that run over the last axes."""

from collections.abc import Callable

from opcert.reference import Attr, Data, Draw, Form, Shapes
from opcert.reference.domain.rows import filled
from opcert.reference.operators.shared.shapes import ANY_RANK
from opcert.specs.dtypes import Shape


def epsilons(default: float) -> Attr:
    """The attribute epsilon, with this default.

    It is also tested at 1e-12, which is 0 in float16, at 0.25, which is large enough to change any
    row's result, and at 0.
    """
    return Attr(default, 1e-12, 0.25, 0.0, magnitudes=(1e-12, 1), signed=False)


def x_and_row(shape: Shape, draw: Draw) -> tuple[Shape, Shape]:
    """Pick where a row begins. Returns x's shape, and its last sizes, which are a row's shape.

    A row is the elements that are normalised together. A size of 0 in it becomes 1.
    """
    first = draw.axis("first normalised axis", len(shape)) % len(shape)
    shape = filled(shape, range(first, len(shape)))
    return shape, shape[first:]


def over_rows(form: Callable[[Shape, Draw], Form]) -> Shapes:
    """A shape family for a norm, whose x needs at least one axis."""
    return Shapes(form, ranks=ANY_RANK)


def weighted_rows(addends: int) -> Shapes:
    """A shape family: `addends` inputs with the shape of x, then gamma with the shape of a row."""

    def form(shape: Shape, draw: Draw) -> Form:
        x, row = x_and_row(shape, draw)
        return Form([Data(x)] * addends + [Data(row)])

    return over_rows(form)
