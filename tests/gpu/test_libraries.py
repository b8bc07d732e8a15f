"""By default, PyTorch lets cuDNN use TF32, and cuBLAS add partial sums in 16 bits."""

import pytest


@pytest.mark.parametrize(
    ("op", "dtype"), [("Conv2DV2", "float32"), ("MatMulV3", "float16"), ("MatMulV3", "bfloat16")]
)
def test_the_torch_backend_takes_no_shortcut(opcert, op, dtype):
    selection = "--catalogue", "--op", op, "--dtype", dtype, "--level", "smoke"
    assert opcert("run", "--backend", "torch", "--device", "cuda", *selection)[0] == 0


def test_a_kernel_that_calls_cudnn_is_judged_as_its_user_runs_it(check):
    inputs = "b c h w, d c 3 3; b=8, c=64, d=64, h=32, w=32"
    status, text = check("models.py:convolution", "convolution", inputs)
    assert status == 1
    assert "--allow tf32" in text
