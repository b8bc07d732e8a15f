"""Kernels in python/tutorials of triton-lang/triton."""

import ast
import os
import sys
from functools import cache
from importlib.util import find_spec, module_from_spec
from pathlib import Path

import references
import torch
from pair import Pair

MARKER = "01-vector-add.py"


@cache
def load(tutorial, name):
    """Run a tutorial only until it has defined `name`, since its tests and timings come next."""
    os.environ.pop("PYTEST_VERSION", None)  # with it, attention is tuned over one configuration
    spec = find_spec(tutorial)
    module = sys.modules[tutorial] = module_from_spec(spec)
    for statement in ast.parse(Path(spec.origin).read_bytes()).body:
        exec(compile(ast.Module([statement], []), spec.origin, "exec"), vars(module))
        if hasattr(module, name):
            break
    return getattr(module, name)


def add(x, y):
    return load("01-vector-add", "add")(x, y)


def softmax(x):
    return load("02-fused-softmax", "softmax")(x)


def matmul(a, b, activation):
    return load("03-matrix-multiplication", "matmul")(a, b, activation)


def layer_norm(x, weight, bias, eps):
    return load("05-layer-norm", "layer_norm")(x, weight.shape, weight, bias, eps)


def attention(q, k, v, causal, scale):
    warp_specialize = False  # the tutorial tests it only on Blackwell
    return load("06-fused-attention", "attention")(q, k, v, causal, scale, warp_specialize)


def asin(x):
    """This tutorial has no launcher."""
    kernel, block = load("07-extern-functions", "asin_kernel"), 1024
    y = torch.empty_like(x)
    kernel[((len(x) + block - 1) // block,)](x, y, len(x), block)
    return y


PAIRS = [
    Pair(add, references.add, "n, n", "float32", has_backward=False),
    # The rows that are in flight must fit in shared memory.
    Pair(softmax, references.softmax, "m n; n<=16384", "float32", has_backward=False),
    Pair(
        matmul,
        references.matmul,
        "m k, k n, activation=''|'leaky_relu'",
        "float16",
        has_backward=False,
        takes_other_dtypes=False,
    ),
    # It refuses a row of over 64 KiB. This limit holds for float32 too.
    Pair(layer_norm, references.layer_norm, "... n, n, n, eps=1e-6|1e-5; n<=16384", "float16"),
    # The launcher asserts these values of d, and the backward pass these of n.
    Pair(
        attention,
        references.attention,
        "b h n d, b h n d, b h n d, causal=False|True, scale=0.125|0.5; "
        "n%128==0, d=16|32|64|128|256",
        "float16",
        allow=("flushed-subnormals",),
        takes_other_dtypes=False,
    ),
    Pair(asin, references.asin, "n", "float32", has_backward=False, takes_other_dtypes=False),
]
