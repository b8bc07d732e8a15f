import numpy as np
import pytest
import torch


@pytest.fixture(autouse=True, scope="module")
def quietly_on_one_thread():
    """On tensors this small, more threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with np.errstate(all="ignore"):
        yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def without_onednn(monkeypatch):
    """PyTorch is the right kernel here. With AVX512-BF16, oneDNN flushes subnormals."""
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
