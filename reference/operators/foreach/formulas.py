"""The elementwise formulas that only Foreach operators have.

A `Formula` says what is done to one tensor, and table.py makes operators of it. `as_declared` gives
the formula of an operator that is declared elsewhere, such as Add.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Real, either, sigmoid
from opcert.reference.arithmetic.precision import FLOAT32, Precision
from opcert.reference.operators.binary import arithmetic, division
from opcert.reference.operators.foreach.wrapper import Formula, as_declared, with_dtypes
from opcert.reference.operators.shared.operands import NUMBERS, plain
from opcert.reference.operators.shared.values import SMALL, both_signs, range_limits, uniform
from opcert.reference.operators.unary import log
from opcert.reference.primitives import elementary
from opcert.specs.dtypes import Array, DType, limits


def may_saturate(formula: Formula) -> Formula:
    """The formula, changed so that an 8-bit or 16-bit integer result may either wrap or saturate.

    CANN's definitions do not say which. Its kernels compute such integers as floats, and the cast
    back saturates.
    """

    def function(*operands: Any) -> Any:
        dtype = plain(operands[0]).dtype
        if dtype.kind == "f" or dtype.itemsize >= 4:
            return formula.function(*operands)
        # Compute exactly in int64, and accept both the wrapped result and the clipped one.
        y = np.asarray(formula.function(*(x.astype(np.int64) for x in operands)))
        info = np.iinfo(dtype)
        return either(Real(y.astype(dtype), Precision()), y.clip(info.min, info.max))

    text = f"{formula.text}. Integers of 8 and 16 bits may also saturate"
    return replace(formula, function=function, text=text)


def _scaled_sum(sign: str, function: Callable[..., Any]) -> Formula:
    """x1 ± alpha·x2, with an aim in which the two terms cancel."""

    def cancelled(rng: Generator, x1: Array, x2: Array, alpha: Array) -> dict[str, Array]:
        return {"x1": -function(0, x2, alpha)}

    text = f"x1 {sign} alpha·x2, where each step may round. Integers wrap"
    return may_saturate(Formula(function, text, NUMBERS, aims={"cancellation": cancelled}))


ADD_SCALED = _scaled_sum("+", lambda x1, x2, alpha: x1 + alpha * x2)
SUB_SCALED = _scaled_sum("-", lambda x1, x2, alpha: x1 - alpha * x2)

#: The formulas of ForeachBinaryOp. Its attribute `op_code` is a position in this list.
_CODED = [as_declared(f) for f in (arithmetic.add, arithmetic.sub, arithmetic.mul, division.div)]
_DIVIDE = 3


def _coded(x1: Any, x2: Any, op_code: int) -> Any:
    """ForeachBinaryOp on one pair of tensors: the operator that `op_code` selects."""
    if op_code == _DIVIDE and not isinstance(x1, Real):
        return division.div_no_nan(x1, x2)
    return _CODED[op_code].function(x1, x2)


def _hard_pairs(rng: Generator, x1: Array, x2: Array, op_code: int, dtypes: Sequence[DType]) -> Any:
    """One of the aims of the operator that `op_code` selects."""
    aims = list(_CODED[op_code].aims.values())
    return with_dtypes(aims[rng.integers(len(aims))], dtypes)(rng, x1, x2)


BY_CODE = Formula(
    _coded,
    "Add, Sub, Mul or Div, for an op_code of 0 to 3. Integers divide as in DivNoNan",
    NUMBERS,
    attrs={"op_code": Attr(0, 1, 2, 3)},
    aims={"hard pairs": _hard_pairs},
    valid=lambda x1, x2, op_code: division.no_overflow(x1, x2) if op_code == _DIVIDE else {},
)


def _exponential_marks(dtype: DType) -> list[float]:
    """The landmarks of sinh, cosh and sigmoid.

    They are where e^±x or e^x / 2 leaves the range, and where e^-x becomes too small to change its
    sum with 1 or with e^x.
    """
    ends = np.log(range_limits(dtype))
    ends_of_half = ends + math.log(2)
    lost_beside_one = np.array([limits(dtype).digits, limits(FLOAT32).digits]) * math.log(2)
    lost_beside_exp = lost_beside_one / 2
    return both_signs(0, 1, *ends, *ends_of_half, *lost_beside_one, *lost_beside_exp, *SMALL)


def _exponential(function: Callable[[Real], Real], text: str) -> Formula:
    """The formula of a function built on e^x. At 104, e^-x underflows to 0 in float32."""
    aims = {"whole range": uniform(-104, 104), "small": uniform(-1, 1)}
    return Formula(function, text, landmarks=_exponential_marks, aims=aims)


SINH = _exponential(elementary.sinh, "sinh(x), within 4 ULP (OpenCL)")
COSH = _exponential(elementary.cosh, "cosh(x), within 4 ULP (OpenCL)")
SIGMOID = _exponential(sigmoid, "1 / (1 + e^-x), with the errors of Exp and Div")


ERFC = Formula(
    elementary.erfc,
    "1 - erf(x), within 16 ULP (OpenCL), however small it is",
    # It turns subnormal at 2.8 and 9.2 in float16 and float32, and vanishes at 3.9 and 10.1.
    landmarks=both_signs(0, 0.5, 1, 2.83, 3.92, 9.19, 10.05, *SMALL),
    aims={"whole range": uniform(-4, 11)},
)


def _logarithm(function: Callable[[Real], Real], base: int) -> Formula:
    """The formula of a logarithm to a fixed base.

    It has Log's landmarks and aims. Its bounds are tighter, since the base is a constant.
    """
    text = f"log{base}(x), within 3 ULP (OpenCL) and the two roundings of a change of base"
    return replace(as_declared(log.log, base=float(base)), function=function, text=text)


LOG2 = _logarithm(elementary.log2, base=2)
LOG10 = _logarithm(elementary.log10, base=10)
