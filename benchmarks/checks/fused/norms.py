"""Normalisations, fused with what comes before or after them."""

import torch
import torch.nn.functional as F

from opcert.reports.records import Severity

from . import Problem, faulty, sound
from .tiles import blocks, lane_sum, rows


def add_rms_norm(x, residual, weight, eps=1e-6):
    residual = x + residual
    hidden = residual.float()
    hidden = hidden * torch.rsqrt(hidden.pow(2).mean(-1, keepdim=True) + eps)
    return weight * hidden.to(x.dtype), residual


ADD_RMS_NORM = Problem(
    add_rms_norm,
    "... n, ... n, n, eps=1e-6",
    lambda draw: [draw(4, 16, 1024), draw(4, 16, 1024), draw(1024)],
    "bfloat16",
)


@sound(ADD_RMS_NORM)
def add_rms_norm_rounded_once(x, residual, weight, eps=1e-6):
    """Stays in float32 from the addition to the store, with an accumulator to a lane."""
    h = x.float() + residual.float()
    scale = torch.rsqrt(lane_sum(h * h) * (1 / h.shape[-1]) + eps)
    return (h * scale * weight.float()).to(x.dtype), h.to(x.dtype)


@sound(ADD_RMS_NORM)
def add_rms_norm_two_passes(x, residual, weight, eps=1e-6):
    """Stores the sum, reads it back by tiles, and divides by the square root."""
    stored = x + residual
    h, n = stored.float(), x.shape[-1]
    squares = sum(h[..., block].square().sum(-1, keepdim=True) for block in blocks(n, 256))
    return (h / (squares / n + eps).sqrt() * weight.float()).to(x.dtype), stored


@faulty(ADD_RMS_NORM)
def add_rms_norm_eps_outside(x, residual, weight, eps=1e-6):
    """Adds epsilon after the square root."""
    h = x.float() + residual.float()
    rms = (lane_sum(h * h) / h.shape[-1]).sqrt() + eps
    return (h / rms * weight.float()).to(x.dtype), h.to(x.dtype)


@faulty(ADD_RMS_NORM)
def add_rms_norm_padded_count(x, residual, weight, eps=1e-6):
    """Divides the sum of squares by the padded length of the row."""
    h = x.float() + residual.float()
    scale = torch.rsqrt(lane_sum(h * h) / (h.shape[-1] + -h.shape[-1] % 64) + eps)
    return (h * scale * weight.float()).to(x.dtype), h.to(x.dtype)


@faulty(ADD_RMS_NORM)
def add_rms_norm_capped_block(x, residual, weight, eps=1e-6):
    """Caps the block at 4096 lanes, so the squares past it are not summed."""
    h = x.float() + residual.float()
    scale = torch.rsqrt(lane_sum(h[..., :4096].square()) / h.shape[-1] + eps)
    return (h * scale * weight.float()).to(x.dtype), h.to(x.dtype)


def layer_norm(x, weight, bias, eps=1e-5):
    return F.layer_norm(x, x.shape[-1:], weight, bias, eps)


LAYER_NORM = Problem(
    layer_norm,
    "... n in -10000..10000, n in -100..100, n in -100..100, eps=1e-5",
    lambda draw: [draw(4, 32, 512), draw(512), draw(512)],
    backward=True,
)


def _two_pass_moments(x):
    mean = lane_sum(x) / x.shape[-1]
    return mean, lane_sum((x - mean).square()) / x.shape[-1]


def _welford_moments(x):
    count, mean, squares = 0, 0.0, 0.0
    for block in blocks(x.shape[-1], 64):
        tile = x[..., block]
        size, tile_mean = tile.shape[-1], tile.mean(-1, keepdim=True)
        delta, share = tile_mean - mean, size / (count + size)
        squares = squares + (tile - tile_mean).square().sum(-1, keepdim=True)
        squares = squares + delta * delta * (count * share)
        count, mean = count + size, mean + delta * share
    return mean, squares / count


def _raw_moments(x):
    mean = lane_sum(x) / x.shape[-1]
    return mean, (lane_sum(x * x) / x.shape[-1] - mean * mean).clamp_min(0)


def _column_sums(x):
    return sum(x[block].sum(0) for block in blocks(len(x), 16))


class _LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, bias, eps, moments, column_sums, centre):
        mean, variance = moments(x)
        scale = torch.rsqrt(variance + eps)
        ctx.save_for_backward(x, weight, mean, scale)
        ctx.column_sums, ctx.centre = column_sums, centre
        return (x - mean) * scale * weight + bias

    @staticmethod
    def backward(ctx, dy):
        x, weight, mean, scale = ctx.saved_tensors
        unit, weighted, n = (x - mean) * scale, dy * weight, x.shape[-1]
        dx = weighted - unit * (lane_sum(unit * weighted) / n)
        if ctx.centre:
            dx = dx - lane_sum(weighted) / n
        dweight, dbias = ctx.column_sums(rows(dy * unit)), ctx.column_sums(rows(dy))
        return dx * scale, dweight, dbias, None, None, None, None


@sound(LAYER_NORM)
def layer_norm_two_passes(x, weight, bias, eps=1e-5):
    """Takes the mean, then the centred squares. Sums the weight's gradient by groups of rows."""
    return _LayerNorm.apply(x, weight, bias, eps, _two_pass_moments, _column_sums, True)


@sound(LAYER_NORM)
def layer_norm_welford(x, weight, bias, eps=1e-5):
    """Merges the moments of tiles by Welford's update."""
    return _LayerNorm.apply(x, weight, bias, eps, _welford_moments, _column_sums, True)


@faulty(LAYER_NORM, severity=Severity.SMALL)
def layer_norm_raw_moments(x, weight, bias, eps=1e-5):
    """Takes the variance as E[x²] - E[x]², which cancels when the mean is large."""
    return _LayerNorm.apply(x, weight, bias, eps, _raw_moments, _column_sums, True)


@faulty(LAYER_NORM)
def layer_norm_gradient_without_mean(x, weight, bias, eps=1e-5):
    """Has RMSNorm's backward pass, which lacks the term that comes from the mean."""
    return _LayerNorm.apply(x, weight, bias, eps, _two_pass_moments, _column_sums, False)


@faulty(LAYER_NORM)
def layer_norm_gradient_drops_rows(x, weight, bias, eps=1e-5):
    """Shares the rows among 64 programs by floor division: the parameters' gradients lose some."""

    def column_sums(terms):
        programs = min(64, len(terms))
        return _column_sums(terms[: len(terms) // programs * programs])

    return _LayerNorm.apply(x, weight, bias, eps, _two_pass_moments, column_sums, True)


def group_norm_silu(x, weight, bias, groups=4):
    return F.silu(F.group_norm(x, groups, weight, bias, eps=1e-5))


GROUP_NORM_SILU = Problem(
    group_norm_silu,
    "b c h w, c, c, groups=4; c%4==0, c>=8",
    lambda draw: [draw(2, 32, 32, 32), draw(32), draw(32)],
    "float16",
)


def _group_norm_silu(x, weight, bias, groups, moments):
    grouped = x.float().reshape(len(x), groups, -1)
    mean, variance = moments(grouped)
    unit = ((grouped - mean) * torch.rsqrt(variance + 1e-5)).reshape(x.shape)
    z = unit * weight.float()[:, None, None] + bias.float()[:, None, None]
    return (z * torch.sigmoid(z)).to(x.dtype)


@sound(GROUP_NORM_SILU)
def group_norm_silu_two_passes(x, weight, bias, groups=4):
    """Takes centred moments in float32, and does not round before the SiLU."""
    return _group_norm_silu(x, weight, bias, groups, _two_pass_moments)


@sound(GROUP_NORM_SILU)
def group_norm_silu_by_channel(x, weight, bias, groups=4):
    """Takes the moments of each channel, then merges the channels of a group."""

    def moments(grouped):
        means, variances = _two_pass_moments(grouped.unflatten(-1, (x.shape[1] // groups, -1)))
        mean = means.mean(-2, keepdim=True)
        return mean[..., 0], (variances + (means - mean).square()).mean(-2)

    return _group_norm_silu(x, weight, bias, groups, moments)


@faulty(GROUP_NORM_SILU)
def group_norm_silu_unbiased(x, weight, bias, groups=4):
    """Divides the variance by one less than the size of the group."""

    def moments(grouped):
        return grouped.mean(-1, keepdim=True), grouped.var(-1, keepdim=True)

    return _group_norm_silu(x, weight, bias, groups, moments)


@faulty(GROUP_NORM_SILU, severity=Severity.SPECIAL_VALUES)
def group_norm_silu_half_squares(x, weight, bias, groups=4):
    """Squares in float16, which overflows at 256 from the mean."""

    def moments(grouped):
        mean = grouped.mean(-1, keepdim=True)
        return mean, (grouped - mean).half().square().float().mean(-1, keepdim=True)

    return _group_norm_silu(x, weight, bias, groups, moments)


@faulty(GROUP_NORM_SILU)
def group_norm_silu_local_channel(x, weight, bias, groups=4):
    """Indexes the weight and the bias by the channel's place within its group."""
    local = torch.arange(x.shape[1]) % (x.shape[1] // groups)
    return _group_norm_silu(x, weight[local], bias[local], groups, _two_pass_moments)


def embed_and_norm(ids, table, weight):
    hidden = F.embedding(ids, table)
    return F.rms_norm(hidden, hidden.shape[-1:], eps=1e-6) * (1.0 + weight)


EMBED_AND_NORM = Problem(
    embed_and_norm,
    "b t index v, v d, d",
    lambda draw: [torch.randint(512, (4, 32)), draw(512, 128), draw(128)],
)


def _unit_rows(x):
    return x * torch.rsqrt(lane_sum(x * x, 32) / x.shape[-1] + 1e-6)


@sound(EMBED_AND_NORM)
def embed_and_norm_table_first(ids, table, weight):
    """Normalises the table, then gathers from it."""
    return (_unit_rows(table) * (weight + 1))[ids]


@sound(EMBED_AND_NORM)
def embed_and_norm_by_length(ids, table, weight):
    """Takes the root mean square from the row's length, and divides by it."""
    hidden = table[ids]
    rms = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True) * table.shape[1] ** -0.5
    return hidden / (rms * rms + 1e-6).sqrt() * (weight + 1)


@faulty(EMBED_AND_NORM)
def embed_and_norm_skips_zero(ids, table, weight):
    """Masks the load with `id > 0`, so token 0 reads as zeros."""
    return _unit_rows(torch.where(ids[..., None] > 0, table[ids], 0.0)) * (weight + 1)


@faulty(EMBED_AND_NORM)
def embed_and_norm_plain_weight(ids, table, weight):
    """Multiplies by the weight, and not by one plus the weight."""
    return _unit_rows(table[ids]) * weight
