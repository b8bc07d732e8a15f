"""Each rule, and the main decompositions, accept PyTorch's result and reject one a little off."""

from functools import partial
from typing import NamedTuple

import by_hand
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from traced import (
    DTYPES,
    Index,
    expected,
    graph_of,
    inputs_for,
    rejected,
    run,
    slightly_wrong,
    with_gradients,
)

from opcert.reference.tracing.rules import RULES

ROWS, ROW, IMAGES, VOLUMES = (5, 24), (24,), (2, 4, 7, 6), (2, 2, 5, 4, 6)
HEADS, CHANNELS = [(1, 2, 9, 8)] * 3, (4,)
CLASSES, PICKS = Index(24, (5,)), Index(5, (9,))
FP8 = torch.float8_e4m3fn
SPECIAL_SEEDS = range(1, 4)


class Row(NamedTuple):
    function: object
    inputs: tuple
    #: It stands in for PyTorch's own kernel.
    kernel: object = None
    #: In bfloat16, an error of so many roundings is rejected.
    roundings: int = 16


def row(function, *inputs, **others):
    return Row(function, inputs or (ROWS,), **others)


def widened(function, *inputs):
    """The float32 kernel, where PyTorch's 16-bit one has a known fault or may flush subnormals."""

    def kernel(*tensors):
        dtype = next(x.dtype for x in tensors if x.is_floating_point())
        return function(*(x.float() if x.is_floating_point() else x for x in tensors)).to(dtype)

    return row(function, *inputs, kernel=kernel)


def of_sizes(function):
    return row(lambda x: function(x.abs()))


def rms_norm(x, weight):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def layer_norm(x, weight, bias):
    return F.layer_norm(x, ROW, weight, bias)


def causal_attention(q, k, v):
    future = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).triu(1)
    return (q @ k.mT * q.shape[-1] ** -0.5).masked_fill(future, -torch.inf).softmax(-1) @ v


def trained_batch_norm(x, weight, bias):
    statistics = torch.tensor([[1, -2, 0, 0.5], [0.25, 3, 1, 7]], dtype=x.dtype)
    return F.batch_norm(x, *statistics, weight, bias)


def rotary(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def routed(x):
    weights, experts = x.float().softmax(-1).topk(2)
    dense = torch.zeros(x.shape).scatter(1, experts, weights / weights.sum(-1, keepdim=True))
    return weights, experts, dense, F.one_hot(experts, x.shape[1]), x.gather(1, experts)


def quantised(x, dtype, most):
    scale = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-12) / most
    y = x / scale
    return (y if dtype == FP8 else y.round().clamp(-most, most)).to(dtype), scale


def int8_matmul(a, b):
    (a, left), (b, right) = (quantised(x, torch.int8, 127) for x in (a, b))
    return torch._int_mm(a, b.T) * left * right.T


def scaled_matmul(a, b, left, right, bias):
    scales = left.float(), right.float()
    return torch._scaled_mm(a.to(FP8), b.to(FP8).T, *scales, bias=bias, out_dtype=a.dtype)


def bags(mode, indices, table):
    return F.embedding_bag(indices, table, torch.tensor([0, 4, 4, 5]), mode=mode, padding_idx=1)


def scattered(how, include_self, x, index, src):
    return x.scatter_reduce(0, index, src, how, include_self=include_self)


def resized(mode, shape, **options):
    return widened(partial(F.interpolate, mode=mode, **options), shape)


def padded(mode, shape):
    return widened(partial(F.pad, pad=(2, 1, 1, 2, 1, 1)[: 2 * len(shape) - 4], mode=mode), shape)


def named(module, names, *inputs, make=row):
    return {name: make(getattr(module, name), *inputs) for name in names.split()}


#: Their gradients are tested too.
TRAINED = {
    **named(F, "relu gelu silu mish elu selu softplus hardswish hardsigmoid hardtanh"),
    **named(F, "leaky_relu softshrink hardshrink normalize"),
    **named(F, "logsigmoid glu", make=widened),
    "erf": widened(torch.erf),
    **named(torch, "sigmoid tanh exp expm1 sin cos abs neg reciprocal square"),
    **named(F, "mse_loss huber_loss binary_cross_entropy_with_logits", ROWS, ROWS, make=widened),
    "gelu, tanh form": row(partial(F.gelu, approximate="tanh")),
    "elu in place": row(lambda x: F.elu(x * 1, 0.5, inplace=True)),
    "prelu": row(F.prelu, IMAGES, CHANNELS),
    "clamp": row(lambda x: x.clamp(-0.5, 0.5)),
    "linear": widened(F.linear, ROWS, (7, 24), (7,)),
    "einsum": widened(partial(torch.einsum, "bij,bkj->bik"), (2, 3, 9), (2, 4, 9)),
    "conv1d": widened(partial(F.conv1d, padding=3, groups=4), (2, 4, 9), (4, 1, 4)),
    "conv2d": widened(partial(F.conv2d, stride=2, padding=1, groups=2), IMAGES, (6, 2, 3, 3), (6,)),
    "conv_transpose2d": widened(
        partial(F.conv_transpose2d, stride=2, padding=1, groups=2), IMAGES, (4, 3, 3, 3), (6,)
    ),
    "softmax": row(lambda x: x.softmax(-1)),
    "log_softmax": widened(lambda x: x.log_softmax(-1)),
    "logsumexp": row(lambda x: x.logsumexp(-1)),
    "cross_entropy": widened(F.cross_entropy, ROWS, CLASSES),
    "cross_entropy of images": widened(F.cross_entropy, IMAGES, Index(4, (2, 7, 6))),
    "cross_entropy, smoothed": widened(
        partial(F.cross_entropy, label_smoothing=0.1, reduction="none"), ROWS, CLASSES
    ),
    "nll_loss, weighted": widened(
        lambda x, at: F.nll_loss(-x.abs(), at, torch.arange(1, 5, dtype=x.dtype), ignore_index=2),
        (12, 4),
        Index(4, (12,)),
    ),
    "layer_norm": widened(layer_norm, ROWS, ROW, ROW),
    "group_norm": widened(lambda x, *both: F.group_norm(x, 2, *both), IMAGES, CHANNELS, CHANNELS),
    "batch_norm": widened(
        lambda x, *both: F.batch_norm(x, None, None, *both, True), IMAGES, CHANNELS, CHANNELS
    ),
    "batch_norm, trained": widened(trained_batch_norm, IMAGES, CHANNELS, CHANNELS),
    "instance_norm": widened(F.instance_norm, IMAGES),
    "rms_norm": row(lambda x, weight: F.rms_norm(x, ROW, weight, 1e-6), ROWS, ROW),
    "var": row(lambda x: x.var(-1)),
    "avg_pool2d": widened(lambda x: F.avg_pool2d(x, 3, 2, 1, True, False), IMAGES),
    "avg_pool3d": widened(lambda x: F.avg_pool3d(x.float(), 2).to(x.dtype), VOLUMES),
    "adaptive_avg_pool2d": widened(lambda x: F.adaptive_avg_pool2d(x, (3, 4)), IMAGES),
    "adaptive_avg_pool3d": widened(lambda x: F.adaptive_avg_pool3d(x, (3, 2, 4)), VOLUMES),
    "max_pool2d": widened(lambda x: F.max_pool2d(x, 3, 2, 1), IMAGES),
    "max_pool3d": widened(lambda x: F.max_pool3d(x, 2, 1), VOLUMES),
    "adaptive_max_pool2d": widened(lambda x: F.adaptive_max_pool2d(x, (3, 4)), IMAGES),
    "adaptive_max_pool3d": widened(lambda x: F.adaptive_max_pool3d(x, (3, 2, 4)), VOLUMES),
    "nearest": resized("nearest", IMAGES, size=(10, 11)),
    "nearest-exact": resized("nearest-exact", IMAGES, size=(10, 11)),
    "linear, by corners": resized("linear", (2, 3, 9), scale_factor=2, align_corners=True),
    "bilinear": resized("bilinear", IMAGES, size=(10, 4)),
    "trilinear": resized("trilinear", VOLUMES, scale_factor=1.5),
    "bicubic": resized("bicubic", IMAGES, size=(14, 11)),
    "reflect": padded("reflect", IMAGES),
    "replicate": padded("replicate", IMAGES),
    "unfold": widened(lambda x: F.unfold(x, 2), IMAGES),
    "embedding": widened(F.embedding, Index(5, (3, 6)), ROWS),
    "index": widened(lambda x, rows: x[rows], ROWS, PICKS),
    "index_add": widened(lambda x, rows, y: x.index_add(0, rows, y), ROWS, PICKS, (9, 24)),
    "cumsum": row(lambda x: x.cumsum(1)),
    "amax": row(lambda x: x.amax(1)),
    "topk": row(lambda x: x.topk(3, largest=False)),
    "sort": row(lambda x: x.sort(dim=0, descending=True, stable=True)),
    "rotary": row(rotary, ROWS, ROW, ROW),
    "softmax by hand": row(lambda x: x.softmax(-1), kernel=by_hand.softmax),
    "cross_entropy by hand": row(F.cross_entropy, ROWS, CLASSES, kernel=by_hand.cross_entropy),
    "rms_norm by hand": row(rms_norm, ROWS, ROW, kernel=by_hand.rms_norm),
    "layer_norm by hand": row(layer_norm, ROWS, ROW, ROW, kernel=by_hand.layer_norm),
    "swiglu by hand": row(lambda a, b: F.silu(a) * b, ROWS, ROWS, kernel=by_hand.swiglu),
    "flash attention": row(causal_attention, *HEADS, kernel=by_hand.causal_attention, roundings=48),
    "flash attention for sdpa": row(
        partial(F.scaled_dot_product_attention, is_causal=True),
        *HEADS,
        kernel=by_hand.causal_attention,
    ),
}

FORWARD = {
    **named(torch, "exp2 erfc tan sinh cosh atan asinh floor ceil trunc round sign nan_to_num"),
    **named(torch, "isnan isinf isposinf isneginf argmax argmin sum mean std fliplr tril triu"),
    **named(torch, "add sub rsub mul div floor_divide maximum minimum lt le gt ge ne", ROWS, ROWS),
    **named(torch, "addcmul addcdiv lerp", ROWS, ROWS, ROWS),
    **named(torch, "log log2 log10 log1p sqrt", make=of_sizes),
    "rsqrt": widened(lambda x: x.abs().rsqrt()),
    "aten.norm": row(lambda x: torch.ops.aten.norm(x, 2, [1])),
    "copies": row(lambda x: (x.T.contiguous(), x.clone().copy_(x[0]), x.clone().fill_(x[1, 2]))),
    "asin, acos, atanh": row(lambda x: ((x := x / 4).asin(), x.acos(), x.atanh())),
    "lerp by hand": row(
        lambda a, b: a.lerp(b, 0.1),
        ROWS,
        ROWS,
        kernel=lambda a, b: (0.9 * a.float() + 0.1 * b.float()).to(a.dtype),
    ),
    "pow": row(lambda x, y: x.abs() ** y, ROWS, ROWS),
    "where": row(lambda x, y: torch.where(x > y, x * 2, y), ROWS, ROWS),
    "threshold": row(lambda x: F.threshold(x, 0.25, 7)),
    "mv": widened(torch.mv, ROWS, ROW),
    "dot": widened(torch.dot, ROW, ROW),
    "addmv": widened(partial(torch.addmv, beta=0.5, alpha=3), (5,), ROWS, ROW),
    "baddbmm": widened(torch.baddbmm, (2, 3, 4), (2, 3, 9), (2, 9, 4)),
    "prod": widened(lambda x: x.prod(0)),
    "cumprod": widened(lambda x: x.cumprod(0)),
    "norms of vectors": row(lambda x: [x.norm(p, 1) for p in (1, 2, 3, torch.inf)]),
    "max and min": row(lambda x: (*x.max(1), *x.min(0), x.amin(1))),
    "var_mean": row(lambda x: (*torch.var_mean(x, 1), *torch.std_mean(x, 1, correction=0))),
    "cummax and cummin": row(lambda x: (*x.cummax(1), *x.cummin(0))),
    "logcumsumexp": row(lambda x: x.logcumsumexp(1)),
    "argsort": row(lambda x: (x * 3).argsort()),
    "routing": row(routed),
    "one_hot": row(lambda x, classes: F.one_hot(classes, 24) * x, ROWS, CLASSES),
    "scatter_add": widened(lambda x, at, y: x.scatter_add(0, at, y), ROWS, Index(5, ROWS), ROWS),
    "index_put": row(lambda x, rows, y: x.index_put((rows,), y), ROWS, Index(5, (2,)), (2, 24)),
    "joins": row(lambda x: (torch.stack([x, x * 3]), x.roll(5), x.repeat(2, 1), F.pad(x, (1, 2)))),
    "float8": row(lambda x: (x * 200).to(FP8)),
    "float8 by rows": row(partial(quantised, dtype=FP8, most=448)),
    "int8 by rows": row(partial(quantised, dtype=torch.int8, most=127)),
    "int8 matmul": row(int8_matmul, (5, 32), (16, 32)),
    "scaled_mm": row(scaled_matmul, (5, 32), (16, 32), (), (), (16,)),
    "scaled_mm by rows": row(scaled_matmul, (5, 32), (16, 32), (5, 1), (1, 16), (16,)),
    **{
        f"embedding_bag, {mode}": widened(partial(bags, mode), PICKS, ROWS)
        for mode in ("sum", "mean", "max")
    },
    **{
        f"scatter_reduce, {how}": widened(
            partial(scattered, how, own), ROWS, Index(5, (7, 20)), (9, 24)
        )
        for how, own in [("sum", True), ("mean", False), ("amax", False), ("amin", True)]
    },
}
TABLE = TRAINED | FORWARD
CASES = [(name, "result") for name in TABLE] + [(name, "gradients") for name in TRAINED]


def prepared(name, part, dtype):
    """The reference, the kernel, and the shapes of their inputs."""
    function, inputs, kernel, _ = TABLE[name]
    if part == "result":
        return function, kernel or function, inputs
    shape = run(function, inputs_for(inputs, dtype))[0].shape
    return with_gradients(function), with_gradients(kernel or function), (*inputs, shape)


def outputs(function, kernel, tensors):
    return list(zip(expected(function, tensors), run(kernel, tensors), strict=True))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("name", "part"), CASES)
def test_a_right_kernel_is_accepted_and_one_a_little_off_is_not(name, part, dtype):
    function, kernel, inputs = prepared(name, part, dtype)
    for right, got in outputs(function, kernel, inputs_for(inputs, dtype)):
        assert rejected(right, got) == []
        off = slightly_wrong(got, TABLE[name].roundings)
        # In bfloat16, each step adds 0.4% to the bounds, and a sum of such terms may cancel.
        least = np.count_nonzero(off != got) / 2 if dtype == torch.float32 else 0
        assert len(rejected(right, off)) > least

    judged = 0
    for seed in SPECIAL_SEEDS:
        for right, got in outputs(function, kernel, inputs_for(inputs, dtype, seed, special=True)):
            assert rejected(right, got) == [], f"seed {seed}"
            judged += len(rejected(right, slightly_wrong(got, 64)))
    assert judged


def test_the_table_reaches_each_function_of_a_rule():
    reached = set()
    for name, part in CASES:
        function, _, inputs = prepared(name, part, torch.float32)
        reached |= {node.op for node in graph_of(function, inputs_for(inputs, torch.float32)).nodes}
    tested = {RULES[op].function for op in reached & set(RULES)}
    assert [op for op, rule in RULES.items() if rule.function not in tested] == []
