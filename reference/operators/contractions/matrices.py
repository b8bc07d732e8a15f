"""What the matrix products share: their shapes, their hard values and HF32."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Data, Draw, Form, Real, Shapes
from opcert.reference.arithmetic.precision import Allowance
from opcert.reference.domain.rows import Aim
from opcert.reference.operators.contractions import factors
from opcert.specs.dtypes import Array, DType, Shape
from opcert.specs.entry import Entry

TRANSPOSE = Attr(False, True)


def transposed(x: Any, transpose: bool) -> Any:
    return x.swapaxes(-1, -2) if transpose else x


def permuted(data: Any, axes: Sequence[int]) -> Data:
    return Data(tuple(data.shape[a] for a in axes), tuple(data.along[a] for a in axes))


def transposable(shapes: Shapes, *names: str) -> Shapes:
    """Each of the first inputs has an attribute, named here, that swaps its last two axes."""

    def form(shape: Shape, draw: Draw) -> Form:
        attrs = {name: draw.pick(name, [False, True]) for name in names}
        inputs: list[Any] = list(shapes.form(shape, draw).inputs)
        for i, name in enumerate(names):
            if attrs[name]:
                inputs[i] = permuted(inputs[i], [*range(len(inputs[i].shape) - 2), -1, -2])
        return Form(inputs, attrs)

    return replace(shapes, form=form)


def matrix_aims(as_rows: Callable[..., tuple[Array, Array]]) -> dict[str, Aim]:
    """`as_rows(x1, x2, **attrs)` gives views of both operands that are summed along the last axis.

    The third input is added to the product, and gets values like those of a factor.
    """

    def aim_at(pattern: factors.Factors) -> Aim:
        def aim(
            rng: Generator, *inputs: Any, dtypes: Sequence[DType], **attrs: Any
        ) -> dict[int, Any]:
            values = {i: np.ones(inputs[i].shape, np.float32) for i in (0, 1)}
            a, b = as_rows(*values.values(), **attrs)
            if a.size and b.size:
                k = a.shape[-1]
                rows, columns = pattern(rng, a.size // k, b.size // k, k, dtypes[0])
                a[...], b[...] = rows.reshape(a.shape), columns.reshape(b.shape)
            if inputs[2] is not None:
                values[2] = addend(rng, pattern, inputs[2].shape, dtypes[2])
            return {i: x.astype(dtypes[i]) for i, x in values.items()}

        return aim

    return {name: aim_at(pattern) for name, pattern in factors.FACTORS.items()}


def addend(rng: Generator, pattern: factors.Factors, shape: Shape, dtype: DType) -> Array:
    if pattern is factors.visible_terms:
        return factors.whole(rng, shape, factors.SMALL**2)
    return factors.full_width(rng, shape, dtype)


def transposed_by(first: str, second: str) -> Callable[..., tuple[Array, Array]]:
    return lambda x1, x2, **attrs: (transposed(x1, attrs[first]), transposed(x2, not attrs[second]))


def in_float32(value: Any, otherwise: Any) -> Callable[[Entry], Any]:
    """A value of an attribute that matters only to float32 operands."""
    return lambda entry: value if entry.dtypes[0] == "float32" else otherwise


ENABLE_HF32 = Attr(False, in_float32(True, False))


def maybe_hf32(x: Real, asked: bool) -> Real:
    """The first operand of a contraction. HF32 keeps no fewer digits of both than TF32 does."""
    allowances = x.precision.allowances | {Allowance.TF32}
    return Real(x.value, replace(x.precision, allowances=allowances)) if asked else x


def no_empty_tensor(x1: Array, x2: Array, *others: Any, **attrs: Any) -> str | None:
    return None if x1.size and x2.size else "a tensor is empty"


def without_offset_w(entry: Entry) -> str | None:
    offset = entry.inputs[3]
    return "offset_w has no meaning for floats" if offset and not offset.optional else None
