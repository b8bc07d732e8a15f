"""A check on a device that has streams, sticky errors, a caching allocator and a CPU fallback."""

import json
import os
import shutil
import subprocess
import sys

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


#: One process checks all the kernels that need no restart, since its imports take seconds.
SCRIPT = """
import json
import kernels
from opcert.conformance import check_kernel

answers = {}
for name, inputs in json.loads(input()).items():
    try:
        kernel = getattr(kernels, name)
        check_kernel(kernel, lambda x: 2 * x, inputs, device="mock:0", level="smoke")
        answers[name] = "passed"
    except AssertionError as error:
        answers[name] = str(error)
print(json.dumps(answers))
"""
#: The inputs of each kernel, and what its answer must say.
ANSWERS = {
    "right": ("n; n<=4", ["passed"]),
    "does_not_wait": ("n; n<=4", ["nonconformant", "had not waited for"]),
    # Every right result is 0, as fresh memory is.
    "leaves_the_last_unwritten": ("n in 0..0; n<=4", ["nonconformant", "is nan"]),
    "writes_past_its_input": ("n; n<=4", ["nonconformant", "wrote past the end of x"]),
    "falls_back": ("n; n<=4", ["no verdict", "falls back to the CPU"]),
    "runs_out_of_memory": ("n; n<=4", ["not_run", "ran out of memory"]),
}


@pytest.fixture(autouse=True)
def with_kernels(project, monkeypatch):
    project.write("kernels.py", KERNELS)
    shutil.copy(ROOT / "tests/support/torch_mock.py", project.folder)
    monkeypatch.setenv("PYTHONPATH", str(project.folder), prepend=os.pathsep)


def test_each_hazard_gets_its_answer(project):
    given = json.dumps({name: inputs for name, (inputs, _) in ANSWERS.items()})
    command = sys.executable, "-c", SCRIPT
    ended = subprocess.run(command, input=given, text=True, capture_output=True, cwd=project.folder)
    assert ended.returncode == 0, ended.stderr
    answers = json.loads(ended.stdout)
    for name, (_, phrases) in ANSWERS.items():
        assert all(phrase in answers[name] for phrase in phrases), answers[name]


def test_a_sticky_error_is_blamed_on_its_own_case_alone(project):
    project.write("model.py", "def double(x):\n    return 2 * x")
    pair = "kernels.py:faults_at_three", "--reference", "model.py:double", "--inputs", "n; n=2|3"
    options = "--level", "smoke", "--device", "mock:0", "--time-budget", "1"
    status, output = project.opcert("check", *pair, *options)
    (failure,) = project.failures().values()
    assert (status, failure["input_elements"]) == (1, 3), output
    assert "illegal memory access" in failure["message"] and not failure["earlier_calls"]
