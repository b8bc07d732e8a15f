"""CUDA C++ through `load_inline`. The first test builds it, which takes about a minute."""

import pytest
from torch.utils.cpp_extension import CUDA_HOME

pytestmark = pytest.mark.skipif(not CUDA_HOME, reason="there is no CUDA compiler")


def test_a_build_may_take_longer_than_a_call(check):
    limits = "--timeout", "10", "--compile-timeout", "300"
    assert check("extension.py:right", "double", "n", *limits)[0] == 0


def test_a_stray_write_is_out_of_bounds(check, project):
    assert check("extension.py:writes_past_its_output", "double", "n", "--time-budget", "5")[0] == 1
    assert set(project.failures()) == {"out_of_bounds"}


def test_a_launch_that_fails_is_blamed_on_its_own_case(check, project):
    assert check("extension.py:too_many_threads", "double", "n")[0] == 1
    (failure,) = project.failures().values()
    assert failure["kind"] == "exception"
    assert failure["input_elements"] > 100
    assert not failure["earlier_calls"]
