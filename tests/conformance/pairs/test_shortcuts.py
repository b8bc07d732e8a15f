"""The verdict on a Triton kernel whose compiled code uses TF32, or flushes subnormals."""

from pathlib import Path

import pytest
import torch
from kernel_checks import fault, quick

triton = pytest.importorskip("triton")
tl = triton.language

pytestmark = pytest.mark.usefixtures("in_own_folder")


@triton.jit
def dot(A, B, C):
    at = 16 * tl.arange(0, 16)[:, None] + tl.arange(0, 16)[None, :]
    tl.store(C + at, tl.dot(tl.load(A + at), tl.load(B + at)))


def test_a_dot_in_tf32_fails_and_is_told_what_to_do():
    def kernel(a, b):
        dot[(1,)](a, b, c := torch.empty_like(a))
        return c

    pair = kernel, lambda a, b: a @ b, "16 16, 16 16"
    first_line = fault(*pair).splitlines()[0]
    assert 'input_precision="ieee"' in first_line and "--allow tf32" in first_line
    quick(*pair, allow="tf32")


@triton.jit
def powers_of_two(X, Y, COPIES: tl.constexpr):
    x = tl.load(X)
    tl.store(Y, x if COPIES else tl.exp2(x))


def test_the_flushing_of_the_compiled_code_is_accepted_and_no_other():
    def kernel(x, copies=False):
        powers_of_two[(1,)](x, y := torch.empty_like(x), copies)
        return y

    inputs = "1 in -140..-120"
    quick(kernel, torch.exp2, inputs, out="results")
    assert '"flushed-subnormals"' in Path("results/report.json").read_text()
    flushing = fault(lambda x: kernel(x, copies=True).exp2() * (x > -126), torch.exp2, inputs)
    assert "--allow flushed-subnormals" in flushing and "compiled code" not in flushing
