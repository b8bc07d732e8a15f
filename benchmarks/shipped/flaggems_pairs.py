"""Kernels of flagos-ai/FlagGems, which needs SQLAlchemy and PyYAML.

They are called by their public names, so FlagGems picks the version that it has for the GPU. Most
stand in for one ATen operator, and leave the gradient to another.
"""

from importlib import import_module

import references
from pair import Pair

MARKER = "flag_gems"


def gems():
    return import_module("flag_gems")


def rms_norm(x, weight, eps):
    return gems().rms_norm(x, weight.shape, weight, eps)


def layer_norm(x, weight, bias, eps):
    return gems().layer_norm(x, weight.shape, weight, bias, eps)[0]


def skip_layer_norm(x, residual, weight, bias, eps):
    return gems().skip_layer_norm(x, residual, weight.shape, weight, bias, eps)


def group_norm(x, weight, bias, eps):
    return gems().group_norm(x, weight.flatten(), bias.flatten(), *x.shape, len(weight), eps)[0]


def softmax(x):
    return gems().softmax(x, -1)


def log_softmax(x):
    return gems().log_softmax(x, -1)


def logsumexp(x):
    return gems().logsumexp(x, -1)


def cross_entropy(x, target):
    return gems().cross_entropy_loss(x, target)


def mm(a, b):
    return gems().mm(a, b)


def gelu(x, approximate):
    return gems().gelu(x, approximate=approximate)


def add(x, y):
    return gems().add(x, y)


EPS = ", eps=1e-6|1e-5"
#: FlagGems has no limit. This one is past the default, to reach its kernels for long rows.
ROW = "; n<=2^18"
PAIRS = [
    Pair(rms_norm, references.rms_norm, "... n, n" + EPS + ROW),
    Pair(layer_norm, references.layer_norm, "... n, n, n" + EPS + ROW, has_backward=False),
    Pair(
        skip_layer_norm,
        references.skip_layer_norm,
        "... n, ... n, n, n" + EPS + ROW,
        has_backward=False,
    ),
    Pair(group_norm, references.group_norm, "b (g c) n, g c, g c" + EPS, has_backward=False),
    Pair(softmax, references.softmax, "... n" + ROW, has_backward=False),
    Pair(log_softmax, references.log_softmax, "... n" + ROW, has_backward=False),
    Pair(logsumexp, references.logsumexp, "... n" + ROW, has_backward=False),
    Pair(cross_entropy, references.cross_entropy, "m n, m index n or -100" + ROW),
    Pair(mm, references.matmul, "m k strided, k n strided", has_backward=False),
    Pair(gelu, references.gelu, "... n strided, approximate='none'|'tanh'", has_backward=False),
    Pair(add, references.add, "... n strided, ... n strided", has_backward=False),
]
