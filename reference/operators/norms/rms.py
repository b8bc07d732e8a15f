"""RmsNorm, GemmaRmsNorm and AddRmsNorm.

Each divides the *rows* of x, which are its last axes, by their root mean square, and multiplies by
the weight gamma. rstd is the reciprocal of that root. primitives/norms.py has the bounds.
"""

from collections.abc import Callable

from opcert.reference import Real, operator
from opcert.reference.declaration import F
from opcert.reference.operators.norms.aims import FILLER, axes_of_gamma, hard_rows
from opcert.reference.operators.norms.shapes import epsilons, weighted_rows
from opcert.reference.primitives.norms import inverse_rms, last_axes, rms_normalised, scaled
from opcert.specs.dtypes import DType


def _rms_operator(name: str, addends: int = 1) -> Callable[[F], F]:
    """`@operator` for a norm whose inputs are x, or two addends that make x, and then gamma."""
    gamma = addends  # its position
    return operator(
        name,
        shapes=weighted_rows(addends),
        attrs={"epsilon": epsilons(1e-6)},
        outputs=1 + addends,
        aims=hard_rows(axes_of_gamma(gamma), addends, weights=[gamma]),
        filler=FILLER,
    )


@_rms_operator("RmsNorm")
def rms_norm(x: Real, gamma: Real, epsilon: float, in_dtype: DType) -> tuple[Real, Real]:
    """x·rstd·gamma, and rstd = 1/√(mean(x²) + epsilon) over the last axes, which are gamma's. The
    sum and the product may be in any order, and x·rstd may be rounded to x's dtype. If the squares
    overflow float32, rstd may be as low as 0.
    """
    return rms_normalised([x], gamma, epsilon, in_dtype)[:2]


@_rms_operator("GemmaRmsNorm")
def gemma_rms_norm(x: Real, gamma: Real, epsilon: float) -> tuple[Real, Real]:
    """As RmsNorm with a weight of 1 + gamma, but nothing is rounded to 16 bits before the end."""
    rstd = inverse_rms(x, last_axes(gamma.ndim), epsilon)
    return scaled(x, rstd, 1 + gamma), rstd


@_rms_operator("AddRmsNorm", addends=2)
def add_rms_norm(
    x1: Real, x2: Real, gamma: Real, epsilon: float, in_dtype: DType
) -> tuple[Real, Real, Real]:
    """RmsNorm of x1 + x2, and that sum. It may be rounded to its dtype before it is normalised."""
    return rms_normalised([x1, x2], gamma, epsilon, in_dtype)
