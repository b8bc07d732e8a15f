"""Autotuned kernels for 2·x."""

import torch
import triton
import triton.language as tl

#: The last is by far the slowest, so timing would never choose it.
CONFIGS = [
    triton.Config({"BLOCK": block, "ROUNDS": rounds})
    for block, rounds in [(128, 1), (256, 1), (1024, 1), (64, 2000)]
]


@triton.jit
def kernel(out, x, n, WRONG: tl.constexpr, BLOCK: tl.constexpr, ROUNDS: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    factor = 3 if WRONG and BLOCK == 64 else 2
    for _ in range(ROUNDS):
        tl.store(out + at, factor * tl.load(x + at, mask=at < n, volatile=True), mask=at < n)


@triton.jit
def in_place_kernel(x, n, BLOCK: tl.constexpr, ROUNDS: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, 2 * tl.load(x + at, mask=at < n), mask=at < n)


by_size = triton.autotune(CONFIGS, key=["n"])(kernel)
once = triton.autotune(CONFIGS, key=[])(kernel)
restored = triton.autotune(CONFIGS, key=["n"], restore_value=["x"])(in_place_kernel)
not_restored = triton.autotune(CONFIGS, key=["n"])(in_place_kernel)


def _launched(tuner, out, *arguments):
    tuner[lambda meta: (triton.cdiv(out.numel(), meta["BLOCK"]),)](out, *arguments)
    return out


def right(x):
    return _launched(by_size, torch.empty_like(x), x, x.numel(), False)


def wrong_in_one_configuration(x):
    return _launched(by_size, torch.empty_like(x), x, x.numel(), True)


def wrong_in_one_configuration_of_one_key(x):
    return _launched(once, torch.empty_like(x), x, x.numel(), True)


def restores_its_argument(x):
    return _launched(restored, x.clone(), x.numel())


def does_not_restore_its_argument(x):
    return _launched(not_restored, x.clone(), x.numel())
