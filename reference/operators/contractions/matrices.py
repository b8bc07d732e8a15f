"""What the contractions share: the shapes of matrices, HF32, and the inputs that go unused."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from opcert.reference import Attr, Data, Draw, Form, Real, Shapes, dimensions
from opcert.reference.domain.forms import OFF_AXIS
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import Array, Shape
from opcert.specs.entry import Entry

TRANSPOSE = Attr(False, True)


def transposed(x: Any, transpose: bool) -> Any:
    return x.swapaxes(-1, -2) if transpose else x


def permuted(data: Any, axes: Sequence[int]) -> Data:
    """An input with its axes in this order."""
    return Data(tuple(data.shape[a] for a in axes), tuple(data.along[a] for a in axes))


def transposable(shapes: Shapes, *names: str) -> Shapes:
    """Each of the first inputs has an attribute, named here, that swaps its last two axes."""

    def form(shape: Shape, draw: Draw) -> Form:
        attrs = {name: draw.pick(name, [False, True]) for name in names}
        plain = shapes.form(shape, draw)
        inputs: list[Any] = list(plain.inputs)
        for i, name in enumerate(names):
            if attrs[name]:
                inputs[i] = permuted(inputs[i], [*range(len(inputs[i].shape) - 2), -1, -2])
        return Form(inputs, {**plain.attrs, **attrs})

    return replace(shapes, form=form)


def matrices(most_batch_axes: int) -> Shapes:
    """Two stacks of matrices, whose batch axes broadcast."""
    shapes = dimensions("... m k, ... k n -> ... m n", broadcast=True)
    return replace(shapes, ranks=(3, 3 + most_batch_axes))


def batched_bias(shape: Shape) -> Data:
    """One row for each matrix of the output."""
    *batch, _, _, n = shape
    return Data((*batch, 1, n), (*range(len(batch)), OFF_AXIS, len(shape) - 1))


def transposed_by(first: str, second: str) -> Callable[..., tuple[Array, Array]]:
    """Views both operands as rows along k, given the names of the attributes that swap them."""
    return lambda x1, x2, **attrs: (transposed(x1, attrs[first]), transposed(x2, not attrs[second]))


def in_float32(value: Any, otherwise: Any) -> Callable[[Entry], Any]:
    """A value of an attribute that matters only to float32 operands."""
    return lambda entry: value if entry.dtypes[0] == "float32" else otherwise


ENABLE_HF32 = Attr(False, in_float32(True, False))


def maybe_hf32(x: Real, asked: bool) -> Real:
    """The first operand, allowing TF32 for both if `asked`. HF32 keeps no fewer digits."""
    allowances = x.precision.allowances | {Allowance.TF32}
    return Real(x.value, replace(x.precision, allowances=allowances)) if asked else x


def unused(*positions: int) -> Callable[[Entry], str | None]:
    """Refuses an entry that requires one of these inputs, to which CANN gives no meaning."""

    def refuses(entry: Entry) -> str | None:
        for tensor in (entry.inputs[i] for i in positions):
            if tensor and not tensor.optional:
                return f"the input {tensor.name} has no meaning here"
        return None

    return refuses
