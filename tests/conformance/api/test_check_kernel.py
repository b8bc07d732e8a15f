"""`check_kernel`, as a user's own test calls it."""

import re
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis.strategies import integers
from kernel_checks import answer, quick
from torch import nn

from opcert.reports.examples.file import read_example
from opcert.specs import InputError

pytestmark = pytest.mark.usefixtures("in_own_folder")

SHORT, STORED = "n; n<=9", "this is a stored example"


def example_in(text):
    return read_example(Path(re.search(r"opcert show (\S+)", text)[1]))


def test_a_right_kernel_passes_in_silence(recwarn):
    quick(lambda x: x * 2, lambda x: x + x, SHORT, dtype=[torch.bfloat16, "float16"])
    assert not recwarn.list and not Path("opcert-results").exists()


@settings(max_examples=1)
@given(integers(1, 3))
def test_it_runs_under_hypothesis_and_in_inference_mode(factor):
    with torch.inference_mode():
        assert "should be" in answer(torch.clone, lambda x: x + factor, "1 int32 in 1..1")


def test_a_kernel_that_asks_for_a_gpu_is_neither_accused_nor_passed():
    def kernel(x):
        if not x.is_cuda:
            raise ValueError("x must be a CUDA tensor")

    text = answer(kernel, torch.neg, "n; n=1", device="cpu")
    assert "no verdict" in text and "give a GPU as the device" in text


def test_the_examples_of_two_lambdas_are_kept_apart():
    def times(factor):
        return lambda x: x * factor

    one = "1 int32 in 1..1"
    first = answer(lambda x: x * 3, times(2), one)
    second = answer(lambda x: x * 3, times(4), one)
    third = answer(lambda x: x * 5, times(4), one)
    assert STORED not in first + second + third
    examples = map(example_in, [first, second, third])
    assert [(e.got[0].item(), e.right[0].item()) for e in examples] == [(3, 2), (3, 4), (5, 4)]
    assert STORED in answer(lambda x: x * 3, times(2), one)


def test_an_example_is_not_run_where_the_inputs_rule_it_out():
    def kernel(x):
        return x.abs()

    answer(kernel, torch.clone, [torch.tensor([0.5, -2])], limits="a<=3")
    quick(kernel, torch.clone, [torch.tensor([0.0, 1, 1])], limits="a<=3")


def test_a_modules_parameters_are_varied_and_then_left_as_they_were():
    class Forgetful(nn.PReLU):
        def forward(self, x):
            return nn.functional.leaky_relu(x, 0.25)

    reference = nn.PReLU()
    quick(nn.PReLU(), reference, SHORT, dtype="bfloat16")
    assert "weight[1] = " in answer(Forgetful(), reference, "n; n=1")
    quick(Forgetful(), reference, SHORT, limits="keep weight")
    assert reference.weight.tolist() == [0.25] and reference.weight.dtype == torch.float32


def test_a_parameter_that_could_not_be_varied_is_no_pass_unless_the_user_keeps_it():
    module = nn.PReLU()
    pair = lambda x: torch.prelu(x, module.weight), module
    text = answer(*pair, SHORT)
    assert "no verdict" in text and 'add "keep weight" to --inputs' in text
    quick(*pair, SHORT, limits="keep weight")


def test_a_compiled_module_is_matched_with_its_reference_by_name():
    kernel, reference = nn.PReLU(init=0.5), nn.PReLU()
    quick(torch.compile(kernel, backend="eager"), reference, "n; n=2")


def test_gradients_are_checked_only_if_asked():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.saved_tensors[0]

    quick(Square, torch.square, "n; n=1")
    text = answer(Square.apply, torch.square, "n; n=1", backward=True)
    assert text.startswith("Square: nonconformant")
    assert "gradient of x1[0] is 1.0, but should be" in text
    detached = answer(lambda x: x.detach() ** 2, torch.square, "n; n=1", backward=True)
    assert "the output has no gradient" in detached


@pytest.mark.parametrize(
    ("kernel", "told"),
    [
        (lambda x: -x[None], "the output has shape [1, 1], not [1]"),
        (lambda x: -x.half(), "the output is float16, not float32"),
        (lambda x: None, "it returns None, not tensor"),
        (lambda x: -x.item(), "must return tensors, not float"),
        (lambda x: x.neg_(), "x1 was changed"),
        (lambda x: x[5], "| (lambda x: x[5], "),
    ],
)
def test_a_kernel_that_misbehaves_is_told_how(kernel, told):
    text = answer(kernel, torch.neg, "n; n=1")
    assert told in text and "conformance/pairs/" not in text


@pytest.mark.parametrize("dtype", ["bfloat16", "int32"])
def test_an_unwritten_tail_is_one_steady_fault_with_the_least_example(dtype):
    def kernel(x):
        out = torch.empty_like(x)
        out[:8] = x[:8]
        return out

    text = answer(kernel, torch.clone, f"n {dtype}; n<=40")
    assert f"output[8] is {'nan' if dtype == 'bfloat16' else 2**31 - 1}" in text
    assert "[9] =" in text and "\n2. " not in text and "nondeterministic" not in text
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.filterwarnings("error")
def test_a_kernel_may_use_an_operator_that_has_no_deterministic_form():
    def kernel(x):
        return torch.empty_like(x).put_(torch.arange(len(x)), x)

    quick(kernel, torch.clone, SHORT)


def test_a_kernel_may_change_an_input_that_the_reference_changes():
    def reference(x, out):
        out.copy_(x + x)

    def kernel(x, out):
        torch.mul(x, 2, out=out)

    quick(kernel, reference, "n, n; n=1")
    assert "1. value (gross)" in answer(lambda x, out: None, reference, "n, n; n=1")


@pytest.mark.parametrize(
    ("reference", "step"),
    [
        (nn.Dropout(), "aten.bernoulli"),
        (lambda x: torch.from_numpy(x.numpy()), "Tensor.numpy"),
        (lambda x: x if x.sum() > 0 else -x, "aten._local_scalar_dense"),
    ],
)
def test_a_reference_that_cannot_be_followed_is_no_pass(reference, step):
    text = answer(reference, reference, SHORT)
    assert "no verdict" in text.splitlines()[0] and f"cannot follow {step}" in text


def test_a_reference_that_takes_few_of_the_cases_is_no_pass():
    text = answer(torch.dot, torch.dot, "m, n; m<=99, n<=99")
    assert "no verdict" in text and "most cases are invalid" in text


def test_bounds_that_would_accept_zeros_are_no_pass():
    def cancelling(x):
        return (x + 3e4) - 3e4

    text = answer(cancelling, cancelling, "n in 0.001..1; n<=9", dtype="bfloat16")
    assert "no verdict" in text and "too wide to reject an output of zeros" in text


def test_the_allowance_that_a_failure_names_excuses_it():
    def flushing(x):
        return torch.where(x.abs() < 2.0**-126, 0 * x, x) * 2

    text = answer(flushing, lambda x: x * 2, SHORT)
    (name,) = set(re.findall(r"would pass under --allow (\S+)$", text, re.MULTILINE))
    quick(flushing, lambda x: x * 2, SHORT, allow=[name])


def test_its_report_gives_no_command_that_cannot_run():
    answer(torch.abs, torch.neg, "n; n=1", out="results")
    for name in "report.md", "report.html":
        text = Path("results", name).read_text()
        assert "opcert show " in text and not re.search("opcert (replay|run|check) ", text)


@pytest.mark.parametrize(
    ("kernel", "options", "cause"),
    [
        (nn.ReLU, {}, "the kernel is a class"),
        ("kernels.py:relu", {}, "the kernel is a str"),
        (torch.relu, {"device": "gpu"}, "the kernel cannot be started"),
        (torch.relu, {"dtype": "bflot16"}, "did you mean 'bfloat16'"),
    ],
)
def test_bad_usage_is_not_taken_for_a_fault(kernel, options, cause):
    with pytest.raises(InputError, match=cause):
        quick(kernel, torch.relu, SHORT, **options)
