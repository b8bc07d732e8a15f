"""Python's syntax inside an interpreted kernel means what it does to Triton's compiler."""

import pytest
import torch

from opcert.backends.triton.interpreter import mended_interpreter

tl = pytest.importorskip("triton.language")
from triton.runtime.interpreter import InterpretedFunction  # noqa: E402

#: Each kernel, and the four numbers that it stores when `n` is 4.
RIGHT = {}


def stores(*numbers):
    def register(function):
        RIGHT[function.__name__] = InterpretedFunction(function), list(numbers)

    return register


@stores(0, 0, 0, 1)
def and_of_masks(out, n):
    at = tl.arange(0, 4)
    tl.store(out + at, at % 2 == 1 and at > 1 and n > 0 and True)


@stores(1, 1, 0, 1)
def or_and_not(out, n):
    at = tl.arange(0, 4)
    tl.store(out + at, at % 2 == 1 or not at > 1 or False)


@stores(1, 1, 1, 1)
def a_constant_cuts_short(out, n):
    NOTHING: tl.constexpr = None
    tl.store(out + tl.arange(0, 4), NOTHING is None or NOTHING.missing)


@stores(1, 1, 2, 2)
def min_and_max_of_blocks(out, n):
    at = tl.arange(0, max(2, 4))
    tl.store(out + at, max(1, min(at, n, 2)))


@stores(0, 1, 2, 3)
def a_counter_is_a_tensor(out, n):
    for i in tl.range(0, n, num_stages=2):
        tl.store(out + i, i.to(tl.float32))


@stores(-1, 0, 0, 0)
def a_counter_divides_toward_zero(out, n):
    for i in range(n):
        tl.store(out + i, (i - 2) // 2)


@stores(0, 1, 2, 3)
def a_counter_is_as_wide_as_its_bounds(out, n):
    for i in range(n.to(tl.int64)):
        tl.store(out + i, (i << 31) >> 31)


@stores(0, 1, 2, 3)
def a_condition_ends_a_loop(out, n):
    i = 0
    while tl.condition(i < n, disable_licm=True):
        tl.static_assert(i < n, "the loop went on")
        tl.store(out + i, i)
        i += 1


@stores(-1, -1, 0, 0)
def a_static_counter_stays_a_constant(out, n):
    for i in tl.static_range(4):
        tl.store(out + i, (i - 2) // 2)


@stores(257, 257, 257, 257)
def unpacked_numbers_are_float32(out, n):
    one, _ = 1.0, 2.0
    tl.store(out + tl.arange(0, 4), tl.full([4], 256, tl.float32).to(tl.bfloat16) + one)


@stores(1, 1, 1, 1)
def a_choice_at_run_time_is_a_tensor(out, n):
    tl.store(out + tl.arange(0, 4), (1 if n > 2 else 0).to(tl.float32))


@pytest.mark.parametrize("name", RIGHT)
def test_a_kernel_stores_what_it_would_when_compiled(name):
    (kernel, right), out = RIGHT[name], torch.empty(4)
    kernel.rewrite()  # this leaves it unmended in the interpreter's cache
    with mended_interpreter():
        kernel[(1,)](out.fill_(9), 4)
    assert out.tolist() == right
