"""Kernels of linkedin/Liger-Kernel. Those that reuse an input's memory by design get a copy."""

from importlib import import_module

import references
from pair import Pair
from references import twice

MARKER = "liger_kernel"


def ops():
    return import_module("liger_kernel.ops")


def rms_norm(x, weight, eps):
    offset, casting_mode, in_place = 0.0, "llama", False
    return ops().LigerRMSNormFunction.apply(x, weight, eps, offset, casting_mode, in_place)


def add_rms_norm(x, residual, weight, eps):
    return ops().LigerFusedAddRMSNormFunction.apply(x, residual, weight, eps)


def layer_norm(x, weight, bias, eps):
    return ops().LigerLayerNormFunction.apply(x, weight, bias, eps)


def group_norm(x, weight, bias, eps):
    function = ops().LigerGroupNormFunction
    return function.apply(x, weight.flatten(), bias.flatten(), weight.numel(), len(weight), eps)


def softmax(x):
    return ops().LigerSoftmaxFunction.apply(x)


def swiglu(gate, x):
    return ops().LigerSiLUMulFunction.apply(gate.clone(), x.clone())


def geglu(gate, x):
    return ops().LigerGELUMulFunction.apply(gate.clone(), x.clone())


def relu_squared(x):
    return ops().LigerReLUSquaredFunction.apply(x)


def cross_entropy(x, target):
    return ops().LigerCrossEntropyFunction.apply(x.clone(), target, None)[0]


def rope(q, k, cos, sin):
    return ops().LigerRopeFunction.apply(q.clone(), k.clone(), twice(cos), twice(sin))


EPS = ", eps=1e-6|1e-5"
#: Liger refuses a longer row.
ROW = "; n<=65536"
PAIRS = [
    Pair(rms_norm, references.rms_norm, "... n, n" + EPS + ROW),
    Pair(add_rms_norm, references.add_rms_norm, "... n, ... n, n" + EPS + ROW),
    Pair(layer_norm, references.layer_norm, "... n, n, n" + EPS + ROW),
    Pair(
        group_norm, references.group_norm, "b (g c) n, g c, g c" + EPS, allow=("one-pass-variance",)
    ),
    Pair(softmax, references.softmax, "... n" + ROW),
    Pair(swiglu, references.swiglu, "... n, ... n" + ROW),
    Pair(geglu, references.geglu, "... n, ... n" + ROW),
    Pair(relu_squared, references.relu_squared, "... n" + ROW),
    Pair(cross_entropy, references.cross_entropy, "m v, m index v or -100; v<=2^18"),
    # One block holds all the heads of a token, so these go only as far as models do.
    Pair(
        rope,
        references.rope,
        "b h n (2 d), b g n (2 d), 1 n d in -1..1 constant, 1 n d in -1..1 constant; "
        "h<=128, g<=128, d<=128",
    ),
]
