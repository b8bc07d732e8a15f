"""ApplyAdamWV2: one step of the AdamW optimiser.

`var` has the weights, and m and v are the running means of the gradient and of its square:

    m   ← beta1·m + (1 - beta1)·grad
    v   ← beta2·v + (1 - beta2)·grad²
    var ← var·(1 - lr·weight_decay) - lr·m/(1 - beta1^t) / (√(v/(1 - beta2^t)) + eps)

t is the number of this step. The input `max_grad_norm` is not a norm, despite CANN's name for it.
It is the greatest v so far, which the variant AMSGrad uses in place of v.
"""

from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Data, Draw, Form, Real, Scalar, Shapes, either, operator, where
from opcert.reference.arithmetic.combining import also
from opcert.reference.operators.binary.powers import pow_
from opcert.reference.operators.binary.scaled import lerp
from opcert.reference.operators.shared.operands import plain
from opcert.reference.operators.shared.values import signs
from opcert.reference.primitives.elementary import sqrt
from opcert.reference.primitives.elementwise import maximum, product, quotient
from opcert.specs.dtypes import Array, Shape

#: The largest `step` that is tested. Up to here, float32 represents both step and step + 1 exactly.
_LAST_STEP = (1 << 24) - 1
#: The position of max_grad_norm among the inputs, and among the outputs.
_MAX_GRAD_NORM_INPUT, _MAX_GRAD_NORM_OUTPUT = 5, 3
#: Each element has four results and about forty steps, so it counts as this many elements when
#: opcert limits the size of a case.
_COST = 8


def states(shape: Shape, draw: Draw) -> Form:
    """var, m, v and grad have the main shape, and step is one number. AMSGrad needs max_grad_norm,
    so it is off in a case without that input.
    """
    inputs: list[Data | None] = [*[Data(shape)] * 4, Scalar((1,))]
    if draw.given(_MAX_GRAD_NORM_INPUT):
        return Form([*inputs, Data(shape)])
    return Form([*inputs, None], attrs={"amsgrad": False}, absent_outputs=(_MAX_GRAD_NORM_OUTPUT,))


def reachable_state(
    var: Array, m: Array, v: Array, grad: Array, step: Array, greatest_v: Array | None, **attrs: Any
) -> dict[str, Array]:
    """For `valid=`: make v and max_grad_norm non-negative, and `step` a whole number from 0 up."""
    changes = {"v": abs(v), "step": np.fmin(np.floor(abs(step.astype(float))), _LAST_STEP)}
    if greatest_v is not None:
        changes["max_grad_norm"] = abs(greatest_v)
    return changes


def state_of_size(rng: Generator, size: Any, like: Array, weight: Any) -> dict[str, Array]:
    """New values for all inputs, as they would be in training on gradients of magnitude `size`.

    var gets the magnitude `weight`. The arrays have the shape of `like`.
    """

    def near(value: Any) -> Array:
        return np.asarray(value * rng.uniform(0.5, 2, like.shape))

    sizes = {"var": weight, "m": size, "grad": size}
    signed = {name: near(value) * signs(rng, like) for name, value in sizes.items()}
    step = np.exp2(rng.uniform(0, 14, 1))  # by t = 2^14, 0.999^t has fallen to about 2^-24
    return signed | {"v": near(size * size), "step": step, "max_grad_norm": near(size * size)}


def in_training(rng: Generator, var: Array, *others: Any, lr: float, **attrs: Any) -> Any:
    """Ordinary gradients, and weights as small as one update (lr), so that they do not hide it."""
    return state_of_size(rng, 2 ** rng.uniform(-6, 6, var.shape), var, lr)


def near_eps(rng: Generator, var: Array, *others: Any, lr: float, eps: float, **attrs: Any) -> Any:
    """Gradients so small that it matters where eps is added."""
    return state_of_size(rng, eps * 2 ** rng.uniform(-4, 4, var.shape), var, lr)


def from_rest(rng: Generator, var: Array, *others: Any, lr: float, **attrs: Any) -> Any:
    """The first step: m and v are 0. Some squares of gradients overflow or underflow float16."""
    inputs = state_of_size(rng, 2 ** rng.uniform(-14, 14, var.shape), var, lr)
    zeros = np.zeros(var.shape, np.float32)
    return inputs | {"step": np.zeros(1), "m": zeros, "v": zeros, "max_grad_norm": zeros}


def _fraction(*values: float, least: float, most: float) -> Attr:
    """An attribute from 0 to 1, with the default 0.1, which is also tested at `values`.

    Random cases draw it from `least` to `most`.
    """
    return Attr(0.1, *values, magnitudes=(least, most), signed=False)


@operator(
    "ApplyAdamWV2",
    shapes=Shapes(states, ranks=(0, 4), cost=lambda shape: _COST * prod(shape)),
    attrs={
        "lr": _fraction(1e-3, 0.75, least=1e-8, most=0.99),
        "beta1": _fraction(0.9, 0.6, least=1e-3, most=0.999),
        "beta2": _fraction(0.999, 0.95, least=1e-3, most=0.9999),
        "weight_decay": _fraction(0.01, 0.6, least=1e-6, most=0.99),
        "eps": _fraction(1e-8, 1e-3, least=1e-15, most=0.99),
        "amsgrad": Attr(False, True),
        "maximize": Attr(False, True),
    },
    outputs=4,
    in_place={0: "var", 1: "m", 2: "v", 3: "max_grad_norm"},
    aims={"in training": in_training, "near eps": near_eps, "from rest": from_rest},
    valid=reachable_state,
)
def apply_adam_w_v2(
    var: Real,
    m: Real,
    v: Real,
    grad: Real,
    step: Real | Array,
    max_grad_norm: Real | None,
    lr: float,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
) -> tuple[Real, Real, Real, Real | None]:
    """One step of AdamW as in PyTorch, in place; `step` counts the steps before it. With amsgrad,
    max_grad_norm keeps the greatest v so far and takes its place. Each operation has the error of
    its own operator, and products may be in any order. Open: a step that may overflow."""
    # Makes a number into an exact `Real`, so that arithmetic on it allows for a kernel's rounding.
    as_real = var.exactly
    t = as_real(plain(step).reshape(()) + 1)
    grad = -grad if maximize else grad
    m = lerp(m, grad, 1 - as_real(beta1))
    v = beta2 * v + product(1 - as_real(beta2), grad, grad)
    mean_square = v
    if amsgrad:
        mean_square = max_grad_norm = maximum(max_grad_norm, v)
    mean_square = mean_square.clamp(low=0)
    correction1 = 1 - pow_(as_real(beta1), t)
    correction2 = 1 - pow_(as_real(beta2), t)
    # A kernel may divide by the bias correction after the square root, or before it.
    root = either(
        quotient(sqrt(mean_square), sqrt(correction2)), sqrt(quotient(mean_square, correction2))
    )
    update = product(quotient(lr, correction1), m, quotient(1, root + eps))
    return decayed(var, as_real(lr) * weight_decay, update), m, v, max_grad_norm


def decayed(var: Real, rate: Real, update: Real) -> Real:
    """var - rate·var - update, with bounds that allow any order of the steps."""
    y = var * (1 - rate) - update
    # Another order rounds up to three other intermediates, none larger than |var| + |update|. Each
    # errs by at most u times that, or by an underflow.
    u, underflow = var.precision.u, var.precision.underflow
    y = y.within(lambda var, update: 3 * (u * (abs(var) + abs(update)) + underflow), var, update)
    # If another order's intermediate overflows, accept the infinity of its sign too.
    for partial in var.value - update.value, -rate.value * var.value - update.value:
        y = also(y, var.precision.overflows(partial), partial * np.inf)
    infinite = np.isinf(var.value)  # then var - rate·var is NaN
    return either(y, where(infinite, np.nan, y)) if infinite.any() else y
