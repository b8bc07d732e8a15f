"""What the contractions share: the shapes of matrices, HF32, and the inputs that go unused.

The main shape of a matrix product is (batch axes..., m, k, n). HF32 is a mode of Ascend's matrix
unit which, like TF32, drops the low digits of float32 operands.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from opcert.reference import Attr, Data, Draw, Form, Real, Shapes, dimensions
from opcert.reference.domain.forms import OFF_AXIS
from opcert.reference.operators.contractions.aims import AsRows
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import Array, Shape
from opcert.specs.entry import Entry

#: An attribute that transposes an operand: False by default, and also tested as True.
TRANSPOSE = Attr(False, True)


def transposed(x: Any, transpose: bool) -> Any:
    return x.swapaxes(-1, -2) if transpose else x


def permuted(data: Any, axes: Sequence[int]) -> Data:
    """The description of an input (a `Data`), with its axes put in this order."""
    return Data(tuple(data.shape[a] for a in axes), tuple(data.along[a] for a in axes))


def transposable(shapes: Shapes, swaps_x1: str, swaps_x2: str) -> Shapes:
    """The family `shapes`, with two bool attributes that transpose its first and second input.

    `swaps_x1` and `swaps_x2` are the attributes' names. Where one is true, the last two axes of
    that input are swapped: x1 is then stored as (k, m).
    """

    def stored(operand: Any, transpose: bool) -> Any:
        if not transpose:
            return operand
        batch_axes = range(len(operand.shape) - 2)
        return permuted(operand, [*batch_axes, -1, -2])

    def form(shape: Shape, draw: Draw) -> Form:
        attrs = {name: draw.pick(name, [False, True]) for name in (swaps_x1, swaps_x2)}
        plain = shapes.form(shape, draw)
        x1, x2, *others = plain.inputs
        inputs = [stored(x1, attrs[swaps_x1]), stored(x2, attrs[swaps_x2]), *others]
        return Form(inputs, {**plain.attrs, **attrs})

    return replace(shapes, form=form)


def matrices(most_batch_axes: int) -> Shapes:
    """The shape family of two batches of matrices, whose batch axes broadcast."""
    shapes = dimensions("... m k, ... k n -> ... m n", broadcast=True)
    return replace(shapes, ranks=(3, 3 + most_batch_axes))


def batched_bias(shape: Shape) -> Data:
    """A bias of shape (batch axes..., 1, n): one row for each matrix of the output."""
    *batch, _, _, n = shape
    n_axis = len(shape) - 1
    return Data((*batch, 1, n), along=(*range(len(batch)), OFF_AXIS, n_axis))


def transposed_by(swaps_x1: str, swaps_x2: str) -> AsRows:
    """Make the `as_rows` of `contraction_aims`, which views x1 as (m, k) and x2 as (n, k).

    The arguments are the names of the attributes that transpose the operands.
    """

    def as_rows(x1: Array, x2: Array, **attrs: Any) -> tuple[Array, Array]:
        # Untransposed, x1 is (m, k) and has k last already, while x2 is (k, n).
        return transposed(x1, attrs[swaps_x1]), transposed(x2, not attrs[swaps_x2])

    return as_rows


def in_float32(value: Any, otherwise: Any) -> Callable[[Entry], Any]:
    """For `Attr`: `value` if the entry's operands are float32, and else `otherwise`."""
    return lambda entry: value if entry.dtypes[0] == "float32" else otherwise


ENABLE_HF32 = Attr(False, in_float32(True, otherwise=False))


def maybe_hf32(x: Real, asked: bool) -> Real:
    """x, marked so that a product with it may have TF32's error, if the call `asked` for HF32.

    TF32 keeps no more digits than HF32, so its bounds cover HF32. A product takes its precision
    from its first operand, so only that one needs the mark.
    """
    if not asked:
        return x
    allowances = x.precision.allowances | {Allowance.TF32}
    return Real(x.value, replace(x.precision, allowances=allowances))


def unused(*positions: int) -> Callable[[Entry], str | None]:
    """Make a `refuses=` function that refuses an entry which requires any of these inputs.

    CANN lists the inputs at these positions, but gives them no meaning. So an entry can be tested
    only if it omits them or marks them as optional.
    """

    def refuses(entry: Entry) -> str | None:
        for tensor in (entry.inputs[i] for i in positions):
            if tensor and not tensor.optional:
                return f"the input {tensor.name} has no meaning here"
        return None

    return refuses
