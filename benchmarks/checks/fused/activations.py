"""Activations, fused with a gate, a bias or a scale."""

import math

import torch
import torch.nn.functional as F

from opcert.reports.records import Severity

from . import Problem, faulty, sound
from .tiles import LOG2_E, blocks, rows


def swiglu(gate, up):
    return F.silu(gate) * up


SWIGLU = Problem(
    swiglu,
    "... n, ... n",
    lambda draw: [draw(4, 16, 1024), draw(4, 16, 1024)],
    "bfloat16",
    backward=True,
)


def _silu_slope(g, s):
    return s * (1 + g * (1 - s))


class _SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx, gate, up, sigmoid, slope):
        ctx.save_for_backward(gate, up)
        ctx.sigmoid, ctx.slope = sigmoid, slope
        g = gate.float()
        return (g * sigmoid(g) * up.float()).to(gate.dtype)

    @staticmethod
    def backward(ctx, dy):
        g, u = (saved.float() for saved in ctx.saved_tensors)
        s, d = ctx.sigmoid(g), dy.float()
        return (d * u * ctx.slope(g, s)).to(dy.dtype), (d * (g * s)).to(dy.dtype), None, None


@sound(SWIGLU)
def swiglu_rounded_once(gate, up):
    """Stays in float32 until the store, and recomputes the sigmoid going back."""
    return _SwiGLU.apply(gate, up, torch.sigmoid, _silu_slope)


@sound(SWIGLU)
def swiglu_exp2(gate, up):
    """Builds the sigmoid from exp2 and a reciprocal, and the slope from the SiLU itself."""
    return _SwiGLU.apply(
        gate,
        up,
        lambda g: (1 + torch.exp2(-LOG2_E * g)).reciprocal(),
        lambda g, s: g * s * (1 - s) + s,
    )


@faulty(SWIGLU)
def swiglu_overflowing_sigmoid(gate, up):
    """Takes the sigmoid as exp(g) / (1 + exp(g)), which is NaN past 88."""
    return _SwiGLU.apply(gate, up, lambda g: g.exp() / (1 + g.exp()), _silu_slope)


@faulty(SWIGLU)
def swiglu_gradient_lacks_term(gate, up):
    """Leaves the sigmoid's own slope out of the gate's gradient."""
    return _SwiGLU.apply(gate, up, torch.sigmoid, lambda g, s: s)


@faulty(SWIGLU)
def swiglu_vector_tail(gate, up):
    """Works on vectors of 8, and never writes the elements that are left over."""
    written = torch.arange(gate.numel()).reshape(gate.shape) < gate.numel() // 8 * 8
    return torch.where(written, _SwiGLU.apply(gate, up, torch.sigmoid, _silu_slope), 0.0)


def bias_gelu(x, bias):
    x = x + bias
    return x * 0.5 * (1.0 + torch.erf(x / math.sqrt(2.0)))


BIAS_GELU = Problem(
    bias_gelu,
    "... n, n",
    lambda draw: [draw(4, 32, 512), draw(512)],
    backward=True,
)


def _cdf(z):
    return 0.5 + 0.5 * torch.erf(z * math.sqrt(0.5))


def _pdf(z):
    return torch.exp(-0.5 * z * z) * (2 * math.pi) ** -0.5


class _BiasGelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, bias, cdf, pdf, save_sum):
        z = x + bias
        ctx.save_for_backward(z if save_sum else x)
        ctx.cdf, ctx.pdf = cdf, pdf
        return z * cdf(z)

    @staticmethod
    def backward(ctx, dy):
        (z,) = ctx.saved_tensors
        dx = dy * (ctx.cdf(z) + z * ctx.pdf(z))
        terms = rows(dx)
        return dx, sum(terms[block].sum(0) for block in blocks(len(terms), 32)), None, None, None


@sound(BIAS_GELU)
def bias_gelu_folded_constants(x, bias):
    """Multiplies by 1/√2, folds the half into the CDF, and sums the bias's gradient by tiles."""
    return _BiasGelu.apply(x, bias, _cdf, _pdf, True)


@sound(BIAS_GELU)
def bias_gelu_erfc(x, bias):
    """Takes the CDF from erfc, and the density from exp2."""
    return _BiasGelu.apply(
        x,
        bias,
        lambda z: 0.5 * torch.erfc(z * -math.sqrt(0.5)),
        lambda z: torch.exp2(z * z * (-0.5 * LOG2_E)) / math.sqrt(2 * math.pi),
        True,
    )


@faulty(BIAS_GELU, severity=Severity.SMALL)
def bias_gelu_tanh(x, bias):
    """Uses the tanh approximation for the exact GELU, and is off by up to 5e-4."""

    def cdf(z):
        return 0.5 + 0.5 * torch.tanh(math.sqrt(2 / math.pi) * (z + 0.044715 * z * z * z))

    return _BiasGelu.apply(x, bias, cdf, _pdf, True)


@faulty(BIAS_GELU)
def bias_gelu_gradient_without_bias(x, bias):
    """Takes the slope at x, and not at x plus the bias."""
    return _BiasGelu.apply(x, bias, _cdf, _pdf, False)


@faulty(BIAS_GELU, severity=Severity.SMALL)
def bias_gelu_short_constant(x, bias):
    """Writes 1/√(2π) as 0.399 in the backward pass."""
    return _BiasGelu.apply(x, bias, _cdf, lambda z: 0.399 * torch.exp(-0.5 * z * z), True)


def soft_cap(logits, cap=30.0):
    return cap * torch.tanh(logits / cap)


SOFT_CAP = Problem(soft_cap, "m n strided, cap=30.0|50.0", lambda draw: [draw(64, 1024)])


@sound(SOFT_CAP)
def soft_cap_reciprocal(logits, cap=30.0):
    """Makes the input contiguous, and multiplies by the reciprocal of the cap."""
    return torch.tanh(logits.contiguous() * (1 / cap)) * cap


@sound(SOFT_CAP)
def soft_cap_expm1(logits, cap=30.0):
    """Builds tanh from expm1 of a negative argument, and restores the sign."""
    e = torch.expm1(logits.abs() * (-2 / cap))
    return torch.copysign(e / (e + 2) * cap, logits)


@faulty(SOFT_CAP)
def soft_cap_overflowing_tanh(logits, cap=30.0):
    """Takes tanh as (exp(2z) - 1) / (exp(2z) + 1), which is NaN for large z."""
    e = torch.expm1(logits * (2 / cap))
    return cap * (e / (e + 2))


@faulty(SOFT_CAP)
def soft_cap_ignores_strides(logits, cap=30.0):
    """Reads the input's memory as if it were contiguous."""
    memory = logits.as_strided((logits.untyped_storage().nbytes() // 4,), (1,), 0)
    offsets = logits.storage_offset() + torch.arange(logits.numel())
    return cap * torch.tanh(memory[offsets % len(memory)].reshape(logits.shape) / cap)


@faulty(SOFT_CAP)
def soft_cap_baked_reciprocal(logits, cap=30.0):
    """Has the reciprocal of the default cap compiled in."""
    return cap * torch.tanh(logits * (1 / 30.0))
