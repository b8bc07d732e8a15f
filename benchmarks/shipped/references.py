"""What the shipped kernels should compute, in plain PyTorch."""

import torch
from torch.nn import functional


def add(x, y):
    return x + y


def asin(x):
    return x.asin()


def gelu(x, approximate):
    return functional.gelu(x, approximate=approximate)


def relu_squared(x):
    return x.relu().square()


def swiglu(gate, x):
    return functional.silu(gate) * x


def geglu(gate, x, approximate="tanh"):
    return functional.gelu(gate, approximate=approximate) * x


def rms_norm(x, weight, eps):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype)


def add_rms_norm(x, residual, weight, eps):
    total = x + residual
    return rms_norm(total, weight, eps), total


def layer_norm(x, weight, bias, eps):
    return functional.layer_norm(x, weight.shape, weight, bias, eps)


def skip_layer_norm(x, residual, weight, bias, eps):
    return layer_norm(x + residual, weight, bias, eps)


def group_norm(x, weight, bias, eps):
    """`weight` and `bias` have a row for each group, so that the number of groups can vary."""
    return functional.group_norm(x, len(weight), weight.flatten(), bias.flatten(), eps)


def softmax(x):
    return x.softmax(-1)


def log_softmax(x):
    return x.log_softmax(-1)


def logsumexp(x):
    return x.logsumexp(-1)


def cross_entropy(x, target):
    return functional.cross_entropy(x, target)


def token_cross_entropy(x, target):
    """The mean over a batch of sequences, in float32."""
    return functional.cross_entropy(x.flatten(0, 1).float(), target.flatten())


def matmul(a, b, activation=""):
    return functional.leaky_relu(a @ b, 0.01) if activation else a @ b


def attention(q, k, v, causal, scale):
    scores = q.float() @ k.float().mT * scale
    if causal:
        is_later = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).triu(1)
        scores = scores.masked_fill(is_later, -torch.inf)
    return scores.softmax(-1).to(v.dtype) @ v


def twice(half):
    return torch.cat([half, half], -1)


def rope(q, k, cos, sin):
    """`cos` and `sin` have one value for each pair of features."""

    def turned(x):
        first, second = x.chunk(2, -1)
        return x * twice(cos) + torch.cat([-second, first], -1) * twice(sin)

    return turned(q), turned(k)
