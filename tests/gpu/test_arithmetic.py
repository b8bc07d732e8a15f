import pytest

ROWS, MATRICES = "m n; n<=1024", "m k, k n"


def test_a_softmax_by_exp_passes(check):
    assert check("arithmetic.py:softmax", "softmax", ROWS)[0] == 0


def test_a_softmax_by_exp2_passes_and_is_said_to_flush(check):
    status, text = check("arithmetic.py:softmax_by_exp2", "softmax", ROWS, "--level", "standard")
    assert status == 0
    assert "its compiled code flushes subnormals" in text


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_dot_in_full_precision_passes(check, dtype):
    options = "--dtype", dtype, "--level", "standard"
    assert check("arithmetic.py:matmul_in_full", "matmul", MATRICES, *options)[0] == 0


def test_a_dot_in_tf32_is_told_of_its_allowance(check):
    status, text = check("arithmetic.py:matmul", "matmul", MATRICES)
    assert status == 1
    assert "input_precision" in text and "--allow tf32" in text


def test_a_dot_in_tf32_passes_with_its_allowance(check):
    options = "--allow", "tf32", "--level", "standard"
    assert check("arithmetic.py:matmul", "matmul", MATRICES, *options)[0] == 0
