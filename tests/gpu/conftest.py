import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import torch


@cache
def has_a_gpu():
    """Another process asks, since this one may have looked while the GPUs were hidden."""
    ask = sys.executable, "-c", "import torch; assert torch.cuda.is_available()"
    is_gpu_build = torch.version.cuda or torch.version.hip
    return is_gpu_build and subprocess.run(ask, capture_output=True).returncode == 0


@pytest.fixture(autouse=True)
def on_the_gpu(hidden_gpus, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    if hidden_gpus is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden_gpus)
    if not has_a_gpu():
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
