"""Each wrong twin in examples/triton passes torch.allclose, and only a check tells it apart."""

import runpy
from importlib.util import find_spec

import pytest
import torch
from harness import ROOT

from opcert.backends.triton.accesses import BadAccess
from opcert.backends.triton.emulation import emulated_launches
from opcert.backends.triton.launches import Count
from opcert.conformance import check_kernel

pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
#: The reference, the usual shapes, and inputs that are few enough for the interpreter.
EXAMPLES = {
    "rms_norm": ("rms_norm", [(8, 512), (512,)], "2 n, n; n=17"),
    "flash_attention": ("attention", [(1, 2, 100, 64)] * 3, "1 1 n 16, 1 1 n 16, 1 1 n 16; n=5"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_the_wrong_twin_passes_allclose_and_fails_its_check(name, tmp_path):
    reference, shapes, inputs = EXAMPLES[name]
    reference = runpy.run_path(str(ROOT / "examples/triton/model.py"))[reference]
    kernels = runpy.run_path(str(ROOT / f"examples/triton/{name}.py"))
    right, wrong = kernels[name], kernels[f"{name}_wrong"]

    torch.manual_seed(0)
    usual = [torch.randn(shape) for shape in shapes]
    with emulated_launches(Count(), BadAccess()):
        assert torch.allclose(wrong(*usual), reference(*usual), atol=1e-5)

    settings = {"device": "cpu", "time_budget": 600}
    check_kernel(right, reference, inputs, out=tmp_path / "right", level="smoke", **settings)
    with pytest.raises(AssertionError, match=r"1\. value"):
        check_kernel(wrong, reference, inputs, out=tmp_path / "wrong", level="smoke", **settings)
