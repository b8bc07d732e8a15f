"""A check on a device that has streams, sticky errors, a caching allocator and a CPU fallback."""

import os
import shutil

import pytest
from harness import ROOT

pytestmark = pytest.mark.slow

KERNELS = """
import torch
import torch_mock as mock


def right(x):
    y, doubled = torch.empty_like(x), 2 * x
    with mock.side_stream():
        y.copy_(doubled)
    mock.wait_for_side_stream()
    return y


def does_not_wait(x):
    y, doubled = torch.zeros_like(x), 2 * x
    with mock.side_stream():
        y.copy_(doubled)
    return y


def leaves_the_last_unwritten(x):
    y = torch.empty_like(x)  # which gets the memory of an earlier result, if that is not poisoned
    y[:-1] = 2 * x[:-1]
    return y


def faults_at_three(x):
    if len(x) == 3:
        mock.launch_with_an_illegal_address()
    return 2 * x


def writes_past_its_input(x):
    x.as_strided([1], [1], x.storage_offset() + len(x)).zero_()
    return 2 * x


def falls_back(x):
    return 2 * x + 0 * torch.zeros_like(x).exp()


def runs_out_of_memory(x):
    if len(x) > 2:
        x.new_empty(mock.MOST_BYTES)
    return 2 * x
"""


@pytest.fixture
def check(project, monkeypatch):
    project.write("kernels.py", KERNELS)
    project.write("model.py", "def double(x):\n    return 2 * x")
    shutil.copy(ROOT / "tests/support/torch_mock.py", project.folder)
    monkeypatch.setenv("PYTHONPATH", str(project.folder), prepend=os.pathsep)
    options = "--level", "smoke", "--device", "mock:0"

    def run(kernel, inputs="n; n<=4"):
        pair = f"kernels.py:{kernel}", "--reference", "model.py:double", "--inputs", inputs
        return project.opcert("check", *pair, *options)

    return run


def test_a_kernel_that_waits_for_its_stream_passes(check):
    status, output = check("right")
    assert status == 0 and "mock:0" in output, output


def test_a_kernel_that_does_not_wait_for_its_stream_fails(check):
    status, output = check("does_not_wait")
    assert status == 1 and "had not waited for" in output, output


def test_cached_memory_does_not_hide_an_unwritten_element(check):
    """Every right result is 0, as fresh memory is."""
    status, output = check("leaves_the_last_unwritten", "n in 0..0; n<=4")
    assert status == 1 and "is nan" in output, output


def test_a_sticky_error_is_blamed_on_its_own_case_alone(check, project):
    status, output = check("faults_at_three")
    (failure,) = project.failures().values()
    assert (status, failure["input_elements"]) == (1, 3), output
    assert "illegal memory access" in failure["message"] and not failure["earlier_calls"]
    assert project.result()["cases"] > sum(failure["cases"].values())


def test_a_write_past_an_input_is_out_of_bounds(check):
    status, output = check("writes_past_its_input")
    assert status == 1 and "wrote past the end of x" in output, output


def test_a_fallback_to_the_cpu_is_no_pass(check):
    status, output = check("falls_back")
    assert status == 5 and "falls back to the CPU" in output, output


def test_running_out_of_memory_is_neither_a_failure_nor_a_pass(check, project):
    status, output = check("runs_out_of_memory")
    assert status not in (0, 1) and project.result()["status"] == "not_run", output
    assert "ran out of memory" in output
