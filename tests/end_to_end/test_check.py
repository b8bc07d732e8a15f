"""A check whose kernel runs in a process of its own."""

import re
from importlib.util import find_spec

import pytest

KERNELS = """
import ctypes


def negated(x):
    return -x


def fragile(x):
    print("a line for each call")
    if len(x) == 3:
        ctypes.string_at(0)
    return -x
"""
TRITON = """
import torch
import triton
import triton.language as tl


@triton.jit
def summing(x, y):
    tl.store(y, tl.sum(tl.load(x + tl.arange(0, 2))))


def kernel(x):
    summing[(1,)](x, y := x.new_empty(()))
    return y


def total(x):
    return x.sum()
"""
PAIR = "--reference", "kernels.py:negated", "--level", "smoke"


def test_a_crash_is_shown_at_its_line_and_what_the_kernel_prints_stays_out_of_the_answer(project):
    project.write("kernels.py", KERNELS)
    inputs = "--inputs", "n int32 in 0..7; n=1|3"
    status, output = project.opcert("check", "kernels.py:fragile", *PAIR, *inputs)
    assert status == 1 and output.startswith("fragile: nonconformant"), output
    assert re.search(r"1\. crash .*SIGSEGV", output) and 'kernels.py", line 12 in fragile' in output
    assert output.count("a line for each call") <= 2 and "conformance/pairs/" not in output


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
def test_a_triton_kernel_is_interpreted_though_its_reference_imports_triton_first(project):
    project.write("both.py", TRITON)
    pair = "both.py:kernel", "--reference", "both.py:total", "--inputs", "2", "--device", "cpu"
    status, output = project.opcert("check", *pair, "--level", "smoke", "--in-process")
    assert status == 0 and "Triton's interpreter" in output, output


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
def test_a_triton_kernel_that_its_first_call_imports_is_right_in_bfloat16(project):
    project.write("both.py", TRITON)
    project.write("late.py", "def kernel(x):\n    import both\n\n    return both.kernel(x)\n")
    project.write("model.py", "def total(x):\n    return x.sum()\n")
    pair = "late.py:kernel", "--reference", "model.py:total", "--inputs", "2", "--device", "cpu"
    status, output = project.opcert("check", *pair, "--level", "smoke", "--dtype", "bfloat16")
    assert status == 0, output
