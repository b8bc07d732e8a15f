"""Erf."""

from opcert.reference import Real
from opcert.reference.declaration import pointwise
from opcert.reference.operators.shared.values import SMALL, both_signs, uniform
from opcert.reference.primitives import elementary


@pointwise(
    "Erf",
    # The result rounds to 1 from 2.2, 2.6 and 3.9 in bfloat16, float16 and float32.
    landmarks=both_signs(0, 0.5, 1, 2.19, 2.59, 3.92, 6, *SMALL),
    aims={"small": uniform(-1, 1)},
    monotonic=True,
)
def erf(x: Real) -> Real:
    """The error function, within 16 ULP (OpenCL), however small x is."""
    return elementary.erf(x)
