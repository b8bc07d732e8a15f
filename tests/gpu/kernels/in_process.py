"""Tests as a user would write them. test_running.py runs them under a pytest of their own."""

import doubling
import models
import pytest
import torch

from opcert.conformance import check_kernel


def test_a_right_kernel():
    check_kernel(doubling.right, models.double, "n", level="smoke")


def test_modules_and_examples_that_are_on_the_gpu():
    kernel, reference = torch.nn.LayerNorm(24).cuda(), torch.nn.LayerNorm(24).cuda()
    example = torch.randn(5, 24, device="cuda")
    check_kernel(kernel, reference, [example], level="smoke", allow=["finite-inputs"])


def test_gradients():
    check_kernel(lambda x: x + x, models.double, "m n", level="smoke", backward=True)


def test_a_wrong_kernel():
    with pytest.raises(AssertionError, match="nonconformant"):
        check_kernel(doubling.leaves_the_last_unwritten, models.double, "n", level="smoke")


def test_an_illegal_address():
    """This is last, since the process cannot use the GPU afterwards."""
    with pytest.raises(AssertionError, match="illegal memory access"):
        check_kernel(doubling.illegal_address, models.double, "n", level="smoke")
