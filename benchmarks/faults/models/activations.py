"""Activation functions and their gradients, in the forms that kernels give them."""

import math
from functools import wraps

import numpy as np

from faults.hardware import F32, fma, in_tail, truncated
from faults.kernel import Fault, faulty, sound
from faults.simple.approximations import erf_from_two_polynomials as erf
from opcert.reports.records import Severity

ROOT_HALF, LOG2_E = F32(math.sqrt(0.5)), F32(math.log2(math.e))
BETA, KAPPA = F32(math.sqrt(2 / math.pi)), F32(0.044715)


def widened(kernel):
    """It computes in float32, and rounds once."""

    @wraps(kernel)
    def run(*inputs, **attrs):
        y = kernel(*(x if x is None else x.astype(F32) for x in inputs), **attrs)
        dtype = inputs[0].dtype
        return [one.astype(dtype) for one in y] if isinstance(y, list) else y.astype(dtype)

    return run


def logistic(x):
    return 1 / (1 + np.exp(-x))


def tanh_gelu(x, kappa=KAPPA, tanh=np.tanh):
    return F32(0.5) * x * (1 + tanh(BETA * (x + kappa * x * x * x)))


def gelu(x, approximate, erf=erf):
    return tanh_gelu(x) if approximate == "tanh" else F32(0.5) * x * (1 + erf(x * ROOT_HALF))


def gelu_slope(x, approximate, cubic=3 * KAPPA):
    if approximate == "tanh":
        t = np.tanh(BETA * (x + KAPPA * x * x * x))
        return F32(0.5) * (1 + t) + F32(0.5) * x * (1 - t * t) * BETA * (1 + cubic * x * x)
    return F32(0.5) * (1 + erf(x * ROOT_HALF)) + x * np.exp(F32(-0.5) * x * x) * (BETA / 2)


def silu_slope(x):
    s = logistic(x)
    return s * (1 + x * (1 - s))


@faulty("Relu", "float16 float32", Fault.NONFINITE)
def relu_drops_nan(x):
    return np.where(x > 0, x, np.zeros_like(x))


@faulty("ReluGrad", "bfloat16 int32", Fault.TIE)
def relu_grad_passes_at_zero_in_the_tail(dy, x):
    dy, x = np.broadcast_arrays(dy, x)
    return np.where(np.where(in_tail(x, 64), x >= 0, x > 0), dy, np.zeros_like(dy))


@faulty("LeakyRelu", "float16 float32", Fault.ATTRIBUTE)
@widened
def leaky_relu_as_a_maximum(x, negative_slope):
    return np.maximum(x, x * F32(negative_slope)) if negative_slope else np.maximum(x, 0)


@faulty("LeakyRelu", "float16 bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def leaky_relu_rounds_its_slope(x, negative_slope):
    return np.where(x > 0, x, x * x.dtype.type(negative_slope))


@faulty("HardSwishGradV2", "float16 float32", Fault.TIE)
@widened
def hard_swish_grad_bends_at_its_corners(dy, x):
    return dy * np.where(x < -3, 0, np.where(x <= 3, x / 3 + F32(0.5), 1))


@faulty("HardSwish", "float16 float32", Fault.NARROW)
@widened
def hard_swish_with_a_short_sixth(x):
    return x * np.clip(x * F32(0.166666) + F32(0.5), 0, 1)


@faulty("Sigmoid", "bfloat16 float32", Fault.OVERFLOW)
@widened
def sigmoid_clamps_its_argument(x):
    return logistic(np.clip(x, -80, 80))


@faulty("Elu", "float16 float32", Fault.OVERFLOW, severity=Severity.GROSS)
@widened
def elu_blends_by_multiplying(x, alpha, scale, input_scale):
    negative = F32(alpha * scale) * np.expm1(x * F32(input_scale))
    return np.where(np.isinf(x) & (x < 0), negative, (x > 0) * F32(scale) * x + (x <= 0) * negative)


@faulty("EluGradV2", "float16 float32", Fault.ATTRIBUTE)
@widened
def elu_grad_of_a_result_forgets_the_scale(dy, x, alpha, scale, input_scale, is_result):
    curve = x + F32(alpha) if is_result else F32(alpha * scale) * np.exp(x * F32(input_scale))
    return dy * np.where(x > 0, F32(scale), F32(input_scale) * curve)


@faulty("Softplus", "float16 float32", Fault.OVERFLOW, severity=Severity.GROSS)
@widened
def softplus_overflows_with_its_exponential(x):
    return np.log1p(np.exp(x))


@faulty("Softplus", "float32", Fault.NARROW)
@widened
def softplus_is_linear_from_ten(x):
    return np.where(x > 10, x, np.log1p(np.exp(x)))


@faulty("Mish", "bfloat16 float32", Fault.OVERFLOW, severity=Severity.GROSS)
@widened
def mish_cuts_over_after_its_square_overflows(x):
    n = np.exp(x) * (np.exp(x) + 2)
    return np.where(x > 45, x, x * (n / (n + 2)))


@faulty("Swish", "float16 bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def swish_rounds_its_sigmoid(x, scale):
    return x * logistic(x.astype(F32) * F32(scale)).astype(x.dtype)


@faulty("SiluGrad", "bfloat16 float32", Fault.NARROW)
@widened
def silu_grad_from_its_result_loses_the_one(dy, x):
    y = x * logistic(x)
    return dy * (y + logistic(x) * (1 - y))


@faulty("Gelu", "float32", Fault.NARROW)
@widened
def gelu_with_a_short_constant(x):
    return tanh_gelu(x, kappa=F32(0.0447))


@faulty("Gelu", "float16 float32", Fault.OVERFLOW)
@widened
def gelu_whose_tanh_never_reaches_one(x):
    return tanh_gelu(x, tanh=lambda t: np.tanh(np.clip(t, -7.9, 7.9)))


@faulty("GeluV2", "float16 bfloat16", Fault.ATTRIBUTE, severity=Severity.SMALL)
@widened
def gelu_always_approximates(x, approximate):
    return tanh_gelu(x)


@faulty("GeluV2", "bfloat16", Fault.TIE, severity=Severity.SMALL)
def gelu_truncates(x, approximate):
    return truncated(np.asarray(gelu(x.astype(F32), approximate)), x.dtype)


@faulty("GeluGradV2", "float32", Fault.NARROW)
@widened
def gelu_grad_with_a_short_constant(dy, x, approximate):
    return dy * gelu_slope(x, approximate, cubic=F32(0.1341))


@faulty("MishGrad", "float16", Fault.ATTRIBUTE)
@widened
def mish_grad_squares_another_tanh(dy, x, tanhx):
    own = np.tanh(np.logaddexp(F32(0), x))
    return dy * ((own if tanhx is None else tanhx) + x * logistic(x) * (1 - own * own))


@sound("Sigmoid", "float32")
@widened
def sigmoid_without_overflow_by_exp2(x):
    e = np.exp2(-abs(x) * LOG2_E)
    return np.where(x < 0, e, 1) * (1 / (1 + e))


@sound("HardSwish", "float32")
@widened
def hard_swish_by_a_fused_line(x):
    return np.maximum(x, -3) * np.clip(fma(x, F32(1 / 6), 0.5), 0, 1)


@sound("Elu", "float32")
@widened
def elu_subtracts_one(x, alpha, scale, input_scale):
    return np.where(x > 0, x, (np.exp(x * F32(input_scale)) - 1) * F32(alpha)) * F32(scale)


@sound("Softplus", "float32")
@widened
def softplus_from_both_halves(x):
    above, below = np.maximum(x, 0), np.minimum(x, 0)
    return np.log(1 + np.exp(-above)) + above + np.log(1 + np.exp(below)) - F32(math.log(2))


@sound("Mish", "float32")
@widened
def mish_as_a_ratio(x):
    e = np.exp(np.minimum(x, 20))
    n = e * (e + 2)
    return x * (n / (n + 2))


@sound("FastGelu", "bfloat16")
@widened
def fast_gelu_by_division(x):
    return x / (1 + np.exp2(x * F32(-1.702 * math.log2(math.e))))


@sound("Gelu", "float32")
@widened
def gelu_as_a_sigmoid(x):
    return x / (1 + np.exp(fma(x, 1 / KAPPA, x * x * x) * (-2 * BETA * KAPPA)))


@sound("GeluV2", "float32")
@widened
def gelu_with_an_erf_of_absolute_accuracy(x, approximate):
    def short_erf(t):
        """Abramowitz and Stegun, 7.1.26."""
        k = 1 / (1 + F32(0.3275911) * abs(t))
        terms = F32([1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0])
        return np.copysign(1 - np.polyval(terms, k) * np.exp(-t * t), t)

    return gelu(x, approximate, short_erf)


@sound("GeluGradV2", "float16")
@widened
def gelu_grad_as_it_is_written(dy, x, approximate):
    return dy * gelu_slope(x, approximate)


@sound("SwishGrad", "float32")
@widened
def swish_grad_multiplied_out(dy, x, y, scale):
    t = x * F32(scale)
    s = logistic(t)
    return dy * (s + t * (s * (1 - s)))
