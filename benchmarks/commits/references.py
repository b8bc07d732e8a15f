"""What each operator should compute, in plain PyTorch."""

import torch
from torch.nn import functional


def layer_norm(x, weight, bias, eps=1e-5):
    return functional.layer_norm(x, weight.shape, weight, bias, eps)


def instance_norm(x, weight, bias, eps=1e-5):
    return functional.instance_norm(x, weight=weight, bias=bias, eps=eps)


def rms_norm(x, weight, eps=1e-6):
    """Llama's form: the weight multiplies a row that is back in the dtype of the input."""
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype)


def rope(q, k, cos, sin):
    """`cos` and `sin` have one column for each pair of elements that is rotated."""
    cos, sin = cos.unsqueeze(1), sin.unsqueeze(1)

    def rotated(x):
        first, second = x.chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    return rotated(q), rotated(k)


def cross_entropy(x, target, reduction="mean", label_smoothing=0.0):
    return functional.cross_entropy(x, target, reduction=reduction, label_smoothing=label_smoothing)


def linear_cross_entropy(x, weight, bias, target, reduction="mean", label_smoothing=0.0):
    logits = functional.linear(x, weight, bias).float()
    return cross_entropy(logits, target, reduction, label_smoothing).to(x.dtype)


def linear_jsd(x, weight, teacher_x, teacher_weight, labels, beta=0.5, temperature=1.0):
    """The mean Jensen-Shannon divergence of the tokens that are not ignored, or 0 if all are."""
    log_q = (x @ weight.T / temperature).log_softmax(-1).float()
    log_p = (teacher_x @ teacher_weight.T / temperature).log_softmax(-1).float()
    p, q = log_p.exp(), log_q.exp()
    log_mix = (beta * p + (1 - beta) * q).log()
    losses = (beta * p * (log_p - log_mix) + (1 - beta) * q * (log_q - log_mix)).sum(-1)
    kept = labels != -100
    return (torch.where(kept, losses, 0).sum() / kept.sum().clamp(min=1)).to(x.dtype)


def kl_div(x, target, reduction="batchmean", log_target=False):
    return functional.kl_div(x, target, reduction=reduction, log_target=log_target)


def moe(x, gate_up, down, experts, scores):
    """Each token goes through the SwiGLU network of each of its experts."""
    gate, up = torch.einsum("th,tkih->tki", x, gate_up[experts]).chunk(2, -1)
    outputs = torch.einsum("tki,tkhi->tkh", functional.silu(gate) * up, down[experts])
    return (outputs * scores.unsqueeze(-1)).sum(1)


def largest(x):
    return x.max()


def total(x):
    return x.sum()


def cummin(x, dim=-1):
    return tuple(x.cummin(dim))


def cummax(x, dim=-1):
    return tuple(x.cummax(dim))


def renorm(x, p=2.0, dim=0, maxnorm=1.0):
    return x.renorm(p, dim, maxnorm)


def histc(x, bins=100, low=0, high=1):
    """Written out, because opcert cannot follow `torch.histc`."""
    values = x.float().reshape(-1, 1)
    places = ((values - low) * bins / (high - low)).floor().clamp(max=bins - 1)
    counted = (places == torch.arange(bins)) & (values >= low) & (values <= high)
    return counted.sum(0).to(x.dtype)


def conv2d(x, weight, bias, stride=1, padding=0, dilation=1):
    return functional.conv2d(x, weight, bias, stride, padding, dilation)


def slice_backward(x, dim=0, start=0, end=1, step=1):
    """A slice of `x` serves as the incoming gradient, since that has the right shape."""
    grad = torch.ops.aten.slice(x, dim, start, end, step)
    return torch.ops.aten.slice_backward(grad, x.shape, dim, start, end, step)
