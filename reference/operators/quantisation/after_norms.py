"""RMS norms whose result is quantised, once or twice, in the same kernel.

Each gives y1, quantised with scales1 and zero_points1. If the call has scales2, it also gives y2,
with scales2 and zero_points2. norm_domain.py has the shapes and the aims. `rms_normalised` takes a
list of addends, and returns the norm of their sum, its rstd, and that sum.
"""

from collections.abc import Callable, Sequence
from typing import Any

from opcert.reference import Attr, Real, operator
from opcert.reference.declaration import F
from opcert.reference.operators.norms.aims import FILLER
from opcert.reference.operators.norms.shapes import epsilons, over_rows
from opcert.reference.operators.quantisation import norm_domain as domain
from opcert.reference.operators.quantisation.formulas import divided, quantised
from opcert.reference.operators.quantisation.targets import target_code, wrong_target
from opcert.reference.operators.shared.operands import maybe_narrowed
from opcert.reference.primitives.norms import rms_normalised
from opcert.specs.dtypes import DType


def _twice_quantised(
    y: Real, parameters: Sequence[Any], in_dtype: DType, out_dtype: DType, div_mode: bool
) -> list[Real | None]:
    """The outputs [y1, y2]: y + beta, quantised with each set of scales and zero points.

    y2 is None if there is no scales2. A kernel may first round y, and then the sum, to `in_dtype`.
    """
    scales1, scales2, zero_points1, zero_points2, beta = parameters
    y = maybe_narrowed(y, in_dtype)
    if beta is not None:
        y = maybe_narrowed(y + beta, in_dtype)

    def quantised_by(scales: Real | None, zero_points: Any) -> Real | None:
        if scales is None:
            return None
        return quantised(divided(y, scales) if div_mode else y * scales, zero_points, out_dtype)

    return [quantised_by(scales1, zero_points1), quantised_by(scales2, zero_points2)]


def _quantising_norm(
    name: str, form: Any, addends: int, outputs: int, **attrs: Attr
) -> Callable[[F], F]:
    """`@operator` for these norms. `addends` is 1 if x is an input, and 2 if it is x1 + x2."""
    shared = {"epsilon": epsilons(1e-6), "div_mode": Attr(True, False)}
    return operator(
        name,
        shapes=over_rows(form),
        attrs={**shared, "dst_type": Attr(target_code), **attrs},
        outputs=outputs,
        aims=domain.aims(addends),
        filler=FILLER,
        valid=domain.mostly_finite(addends),
        refuses=wrong_target,
    )


@_quantising_norm("RmsNormQuantV2", domain.rms_form, addends=1, outputs=2)
def rms_norm_quant(
    x: Real,
    gamma: Real,
    scales1: Real,
    scales2: Any,
    zero_points1: Any,
    zero_points2: Any,
    beta: Any,
    in_dtype: DType,
    out_dtype: DType,
    **attrs: Any,
) -> list[Real | None]:
    """RmsNorm of x, plus beta, quantised as by Quantize with each set of scales and zero points.
    Without `div_mode` the scales multiply. The norm and its sum with beta may each be rounded to
    x's dtype first. With no scales2 there is no y2. NaN is open.
    """
    y, _, _ = rms_normalised([x], gamma, attrs["epsilon"], in_dtype)
    parameters = scales1, scales2, zero_points1, zero_points2, beta
    return _twice_quantised(y, parameters, in_dtype, out_dtype, attrs["div_mode"])


@_quantising_norm(
    "RmsNormQuantV3", domain.rms_form_with_rstd, addends=1, outputs=3, output_rstd=Attr(False)
)
def rms_norm_quant_with_rstd(
    x: Real,
    gamma: Real,
    scales1: Real,
    scales2: Any,
    zero_points1: Any,
    zero_points2: Any,
    beta: Any,
    in_dtype: DType,
    out_dtype: DType,
    **attrs: Any,
) -> list[Real | None]:
    """As RmsNormQuantV2, and with `output_rstd` also RmsNorm's rstd."""
    y, rstd, _ = rms_normalised([x], gamma, attrs["epsilon"], in_dtype)
    parameters = scales1, scales2, zero_points1, zero_points2, beta
    return [*_twice_quantised(y, parameters, in_dtype, out_dtype, attrs["div_mode"]), rstd]


@_quantising_norm("AddRmsNormQuant", domain.add_form, addends=2, outputs=3, axis=Attr(-1))
def add_rms_norm_quant(
    x1: Real,
    x2: Real,
    gamma: Real,
    scales1: Real,
    scales2: Any,
    zero_points1: Any,
    zero_points2: Any,
    beta: Any,
    in_dtype: DType,
    out_dtype: DType,
    **attrs: Any,
) -> list[Real | None]:
    """RmsNormQuantV2 of x1 + x2, and that sum, which may be rounded before it is normalised."""
    y, _, x = rms_normalised([x1, x2], gamma, attrs["epsilon"], in_dtype)
    parameters = scales1, scales2, zero_points1, zero_points2, beta
    return [*_twice_quantised(y, parameters, in_dtype, out_dtype, attrs["div_mode"]), x]


@_quantising_norm(
    "AddRmsNormQuantV2",
    domain.add_form_with_result,
    addends=2,
    outputs=4,
    axis=Attr(-1),
    output_res=Attr(False),
)
def add_rms_norm_quant_with_result(
    x1: Real,
    x2: Real,
    gamma: Real,
    scales1: Real,
    scales2: Any,
    zero_points1: Any,
    zero_points2: Any,
    bias: Any,
    in_dtype: DType,
    out_dtype: DType,
    **attrs: Any,
) -> list[Real | None]:
    """As AddRmsNormQuant, and with `output_res` also the norm before the bias is added."""
    y, _, x = rms_normalised([x1, x2], gamma, attrs["epsilon"], in_dtype)
    parameters = scales1, scales2, zero_points1, zero_points2, bias
    return [*_twice_quantised(y, parameters, in_dtype, out_dtype, attrs["div_mode"]), x, y]
