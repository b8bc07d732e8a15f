"""Matrix products and convolutions, fused with their epilogues."""

import itertools

import torch
import torch.nn.functional as F

from opcert.reports.records import Severity

from . import Problem, faulty, sound
from .tiles import blocks


def linear_relu(x, weight, bias):
    return F.relu(F.linear(x, weight, bias))


LINEAR_RELU = Problem(
    linear_relu,
    "m k, n k, n",
    lambda draw: [draw(64, 256), draw(128, 256), draw(128)],
    "float16",
)


def _partial_products(x, weight, size):
    for block in blocks(x.shape[1], size):
        yield x[:, block].float() @ weight[:, block].float().T


@sound(LINEAR_RELU)
def linear_relu_tiled(x, weight, bias):
    """Starts a float32 accumulator at the bias, and adds tiles of K to it."""
    return sum(_partial_products(x, weight, 32), bias.float()).clamp_min(0).to(x.dtype)


@sound(LINEAR_RELU)
def linear_relu_split_k(x, weight, bias):
    """Deals K among 4 splits in turn, sums them in float32, and takes the ReLU after rounding."""
    total = sum(x[:, i::4].float() @ weight[:, i::4].float().T for i in range(4))
    return (total + bias.float()).to(x.dtype).clamp_min(0)


@faulty(LINEAR_RELU, severity=Severity.SPECIAL_VALUES)
def linear_relu_half_accumulator(x, weight, bias):
    """Accumulates the tiles in float16, which loses small terms and can overflow on the way."""
    return (sum(part.half() for part in _partial_products(x, weight, 16)) + bias).clamp_min(0)


@faulty(LINEAR_RELU)
def linear_relu_drops_tail(x, weight, bias):
    """Counts the tiles of K by floor division, with at least one, and loses the partial tile."""
    k = max(x.shape[1] // 32, 1) * 32
    return linear_relu_tiled(x[:, :k], weight[:, :k], bias)


@faulty(LINEAR_RELU)
def linear_relu_bias_in_each_split(x, weight, bias):
    """Splits K when it is over 1024, and adds the bias in every split."""
    total = sum(part + bias.float() for part in _partial_products(x, weight, 1024))
    return total.clamp_min(0).to(x.dtype)


@faulty(LINEAR_RELU)
def linear_relu_single_row(x, weight, bias):
    """Has a matrix-vector path for a single row, which forgets the ReLU."""
    if len(x) == 1:
        return (weight.float() @ x[0].float() + bias.float())[None].to(x.dtype)
    return linear_relu_tiled(x, weight, bias)


def mlp(x, w1, b1, w2):
    hidden = torch.tanh(torch.einsum("mk,kh->mh", x, w1) + b1)
    return torch.einsum("mh,hn->mn", hidden, w2)


MLP = Problem(
    mlp,
    "m k in -100..100, k h in -10..10, h in -10..10, h n in -10..10",
    lambda draw: [draw(64, 128), draw(128, 256) / 128**0.5, draw(256), draw(256, 64) / 16],
)


@sound(MLP)
def mlp_hidden_tiles(x, w1, b1, w2):
    """Makes and uses one tile of the hidden layer at a time."""
    return sum(torch.addmm(b1[h], x, w1[:, h]).tanh() @ w2[h] for h in blocks(len(b1), 64))


@sound(MLP)
def mlp_transposed(x, w1, b1, w2):
    """Works on transposes, with the bias as one more row of the first weight."""
    hidden = torch.cat([b1[None], w1]).T @ F.pad(x, (1, 0), value=1.0).T
    return (w2.T @ hidden.tanh()).T.contiguous()


@faulty(MLP, severity=Severity.SMALL)
def mlp_half_hidden(x, w1, b1, w2):
    """Keeps the hidden layer of a float32 model in float16."""
    return torch.addmm(b1, x, w1).tanh().half().float() @ w2


@faulty(MLP)
def mlp_activation_in_loop(x, w1, b1, w2):
    """Applies the activation inside the loop over tiles of K, which shows when K is over 128."""
    hidden = b1
    for k in blocks(len(w1), 128):
        hidden = (hidden + x[:, k] @ w1[k]).tanh()
    return hidden @ w2


def conv_relu_pool(x, weight, bias):
    return F.max_pool2d(F.conv2d(x, weight, bias, padding=1).relu(), 2)


CONV_RELU_POOL = Problem(
    conv_relu_pool,
    "b c h w in -1000..1000, o c 3 3 in -10..10, o in -10..10; 2<=h<=128, 2<=w<=128",
    lambda draw: [draw(2, 8, 32, 32), draw(16, 8, 3, 3), draw(16)],
)


def _nine_taps(framed, weight, bias):
    h, w = framed.shape[2] - 2, framed.shape[3] - 2
    return bias[:, None, None] + sum(
        torch.einsum("bchw,oc->bohw", framed[:, :, i : i + h, j : j + w], weight[:, :, i, j])
        for i, j in itertools.product(range(3), repeat=2)
    )


def _pool(y):
    h, w = y.shape[2] // 2, y.shape[3] // 2
    return y[:, :, : 2 * h, : 2 * w].reshape(*y.shape[:2], h, 2, w, 2).amax((3, 5))


@sound(CONV_RELU_POOL)
def conv_relu_pool_nine_taps(x, weight, bias):
    """Sums nine shifted matrix products, and pools before the ReLU."""
    return _pool(_nine_taps(F.pad(x, (1, 1, 1, 1)), weight, bias)).clamp_min(0)


@sound(CONV_RELU_POOL)
def conv_relu_pool_im2col(x, weight, bias):
    """Multiplies by unfolded patches, and adds the bias after pooling."""
    y = (weight.flatten(1) @ F.unfold(x, 3, padding=1)).unflatten(-1, x.shape[2:])
    return (_pool(y) + bias[:, None, None]).clamp_min(0)


@faulty(CONV_RELU_POOL)
def conv_relu_pool_clamped_border(x, weight, bias):
    """Clamps the coordinates at the border, so it reads the edge where it should read 0."""
    return _pool(_nine_taps(F.pad(x, (1, 1, 1, 1), mode="replicate"), weight, bias)).clamp_min(0)


@faulty(CONV_RELU_POOL)
def conv_relu_pool_even_pitch(x, weight, bias):
    """Pools with twice the output's width as the row stride, which is wrong for odd widths."""
    y = _nine_taps(F.pad(x, (1, 1, 1, 1)), weight, bias)
    h, w = x.shape[2], x.shape[3] // 2 * 2
    return _pool(y.flatten(2)[..., : h * w].unflatten(-1, (h, w))).clamp_min(0)
