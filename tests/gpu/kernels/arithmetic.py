"""Kernels whose numbers depend on the GPU's own instructions."""

import torch
import triton
import triton.language as tl

BLOCK = 32


@triton.jit(do_not_specialize=["n"])
def softmax_kernel(out, x, n, BASE_2: tl.constexpr):
    column = tl.arange(0, 1024)
    at = tl.program_id(0) * n + column
    row = tl.load(x + at, mask=column < n, other=float("-inf"))
    row -= tl.max(row)
    weights = tl.exp2(row * 1.4426950408889634) if BASE_2 else tl.exp(row)
    tl.store(out + at, weights / tl.sum(weights), mask=column < n)


def softmax(x, base_2=False):
    out = torch.empty_like(x)
    softmax_kernel[(len(x),)](out, x, x.shape[1], base_2)
    return out


def softmax_by_exp2(x):
    return softmax(x, base_2=True)


@triton.jit(do_not_specialize=["m", "n", "k"])
def matmul_kernel(out, a, b, m, n, k, PRECISION: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, BLOCK):
        inner = start + tl.arange(0, BLOCK)
        across, down = inner[None, :], inner[:, None]
        left = tl.load(a + row * k + across, mask=(row < m) & (across < k), other=0.0)
        right = tl.load(b + down * n + column, mask=(down < k) & (column < n), other=0.0)
        total = tl.dot(left, right, total, input_precision=PRECISION)
    tl.store(out + row * n + column, total, mask=(row < m) & (column < n))


def matmul(a, b, precision=None):
    (m, k), n = a.shape, b.shape[1]
    out = a.new_empty(m, n)
    grid = triton.cdiv(m, BLOCK), triton.cdiv(n, BLOCK)
    matmul_kernel[grid](out, a, b, m, n, k, precision, BLOCK)
    return out


def matmul_in_full(a, b):
    return matmul(a, b, "ieee")
