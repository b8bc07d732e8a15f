"""Gated linear units, which multiply one half of a tensor by an activation of the other half.

x is cut along `dim` into the halves a and b. The output has the shape of one half. A gradient has
x's shape again, so it joins the gradient of a to that of b.

A *slope* is an activation's derivative, kept as factors (primitives/slopes.py). For the sigmoid and
swish, the first factor is the sigmoid. `gated(x, s)` is x·s, which may be computed as a division.
"""

from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Data, Draw, Form, Real, Shapes, concatenate, either, operator
from opcert.reference.definition import NewValues
from opcert.reference.operators.activations.domain import (
    exponent_marks,
    gelu_marks,
    multipliers,
    over_the_curve,
)
from opcert.reference.operators.shared.shapes import ANY_RANK, resized
from opcert.reference.primitives.activations import gated, gelu, swish
from opcert.reference.primitives.elementary import sigmoid
from opcert.reference.primitives.elementwise import product
from opcert.reference.primitives.slopes import Slope, gelu_slope, sigmoid_slope, swish_slope
from opcert.specs.dtypes import Array, Shape

#: The formula of gelu, for each value of `approximate`.
_GELU_KINDS = {0: "none", 1: "tanh"}


def _in_halves(**halves_in: int) -> Shapes:
    """A shape family whose main shape is that of one half of x.

    Each argument is an input, and says how many halves long it is along `dim`. So `_in_halves(dy=1,
    x=2)` is two inputs, of which the second is twice as long as the first.
    """

    def form(shape: Shape, draw: Draw) -> Form:
        dim = draw.axis("dim", len(shape))
        inputs = [Data(resized(shape, dim, n * shape[dim])) for n in halves_in.values()]
        return Form(inputs, attrs={"dim": dim})

    return Shapes(form, ranks=ANY_RANK, cost=lambda shape: 2 * prod(shape))


def halves(x: Real, dim: int, swapped: bool = False) -> tuple[Real, Real]:
    """The first and second half of x along `dim`. With `swapped`, the second comes first."""
    first = x.moved(lambda x: np.split(x, 2, dim)[0])
    second = x.moved(lambda x: np.split(x, 2, dim)[1])
    return (second, first) if swapped else (first, second)


def over_the_gate(left: bool) -> dict[str, NewValues]:
    """For `aims=`: one aim, in which the activated half of x covers the activation's whole curve.

    All other values are factors of many magnitudes. `left` says whether the first half is the
    activated one. The attribute `activate_left`, if the operator has it, overrides that.
    """

    def aim(rng: Generator, *inputs: Array, dim: int, **attrs: Any) -> dict[int, Array]:
        values = [multipliers(rng, x.shape) for x in inputs]
        x = values[0] if len(inputs) == 1 else values[1]  # a gradient has dy first
        first, second = np.split(x, 2, dim)
        gate = first if attrs.get("activate_left", left) else second
        gate[...] = over_the_curve(rng, gate.shape)
        return dict(enumerate(values))

    return {"whole range": aim}


def stored_times(y: Real, other: Real) -> Real:
    """y·other. A kernel may first round y to the tensors' dtype, as separate operators do."""
    # One more rounding covers other orders of the steps, such as (a·b) / (1 + e^-a).
    return (y.maybe_stored(y.precision.storage) * other).within_roundings(1)


def joined(first: Real, second: Real, dim: int) -> Real:
    whole: Real = concatenate([first, second], dim)
    return whole


def times_slope(slope: Slope, dy: Real, other: Real) -> Real:
    """dy·other·slope. A kernel may first round dy·other to the tensors' dtype."""
    fused, storage = slope.times(dy, other), dy.precision.storage
    if storage == dy.precision.working:
        return fused
    return either(fused, slope.times((dy * other).maybe_stored(storage)))


# `@operator`, with the arguments that the sigmoid and swish units share, and then the gelu units.
_gated_unit = partial(operator, attrs={"dim": Attr(-1)}, landmarks=exponent_marks)
_gelu_unit = partial(
    operator,
    attrs={"dim": Attr(-1), "approximate": Attr(1, 0), "activate_left": Attr(False, True)},
    landmarks=gelu_marks,
    aims=over_the_gate(left=False),
)


@_gated_unit("GLU", shapes=_in_halves(x=2), aims=over_the_gate(left=False))
def glu(x: Real, dim: int) -> Real:
    """a·sigmoid(b), or a / (1 + e^-b), where a and b are the halves of x along dim."""
    a, b = halves(x, dim)
    return gated(a, sigmoid(b))


@_gated_unit("GLUGrad", shapes=_in_halves(dy=1, x=2), aims=over_the_gate(left=False))
def glu_grad(dy: Real, x: Real, dim: int) -> Real:
    """dy·s joined to dy·a·s·(1 - s), where s = sigmoid(b). Open: only some orders overflow."""
    a, b = halves(x, dim)
    slope = sigmoid_slope(b)
    sigmoid_of_b, _ = slope.factors
    return joined(gated(dy, sigmoid_of_b), slope.times(dy, a), dim)


@_gated_unit("SwiGlu", shapes=_in_halves(x=2), aims=over_the_gate(left=True))
def swi_glu(x: Real, dim: int) -> Real:
    """swish(a)·b, where a and b are the halves of x along dim. swish(a) may round to x's dtype."""
    a, b = halves(x, dim)
    return stored_times(swish(a), b)


@_gated_unit("SwiGluGrad", shapes=_in_halves(dy=1, x=2), aims=over_the_gate(left=True))
def swi_glu_grad(dy: Real, x: Real, dim: int) -> Real:
    """dy·b times the slope of swish at a, joined to dy·swish(a).

    dy·b and swish(a) may round to x's dtype. Open: only some orders of a product overflow.
    """
    a, b = halves(x, dim)
    slope = swish_slope(a)
    sigmoid_of_a, _ = slope.factors
    da = times_slope(slope, dy, b)
    db = either(stored_times(gated(a, sigmoid_of_a), dy), product(dy, a, sigmoid_of_a))
    return joined(da, db, dim)


@_gelu_unit("GeGluV2", shapes=_in_halves(x=2), outputs=2)
def ge_glu_v2(x: Real, dim: int, approximate: int, activate_left: bool) -> tuple[Real, Real]:
    """a·gelu(b) and gelu(b), where a and b are the halves of x along dim.

    activate_left swaps them. approximate is 1 for the tanh form, and 0 for erf. gelu(b) may round
    to x's dtype before the product.
    """
    a, b = halves(x, dim, swapped=activate_left)
    activated = gelu(b, _GELU_KINDS[approximate])
    return stored_times(activated, a), activated


@_gelu_unit("GeGluGradV2", shapes=_in_halves(dy=1, x=2, activated=1))
def ge_glu_grad_v2(
    dy: Real, x: Real, activated: Real, dim: int, approximate: int, activate_left: bool
) -> Real:
    """dy times the third input, joined to dy·a times the slope of gelu at b. As in GeGluV2.

    dy·a may round to x's dtype. Open: only some orders of a product overflow.
    """
    a, b = halves(x, dim, swapped=activate_left)
    da, db = dy * activated, times_slope(gelu_slope(b, _GELU_KINDS[approximate]), dy, a)
    return joined(db, da, dim) if activate_left else joined(da, db, dim)
