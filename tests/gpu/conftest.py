import shutil
from pathlib import Path

import pytest
import torch


@pytest.fixture(autouse=True)
def needs_a_gpu():
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")


@pytest.fixture
def opcert(project):
    """Runs a command among the kernels. What it prints is printed again, for the test's log."""
    shutil.copytree(Path(__file__).with_name("kernels"), project.folder, dirs_exist_ok=True)

    def run(*words):
        status, text = project.opcert(*words)
        print(f"\n$ opcert {' '.join(map(str, words))}\n{text}exit status {status}")
        return status, text

    return run


@pytest.fixture
def check(opcert):
    def run(kernel, reference, inputs, *options):
        pair = kernel, "--reference", f"models.py:{reference}", "--inputs", inputs
        return opcert("check", *pair, "--level", "smoke", *options)

    return run
