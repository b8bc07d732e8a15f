"""Code around a Triton kernel runs unedited, on a stand-in GPU."""

import pytest
import torch
from checks import check
from kernel_checks import fault, no_verdict, quick

triton = pytest.importorskip("triton")
tl = triton.language

pytestmark = [
    pytest.mark.usefixtures("in_own_folder", "only_required_cases"),
    pytest.mark.filterwarnings("ignore:.*no fault found"),
]

PAIR = (lambda x: 2 * x), "n; n=3"


@triton.jit
def scale(X, Y, n, factor):
    at = tl.arange(0, 4)
    tl.store(Y + at, factor * tl.load(X + at, at < n), at < n)


def scaled(x, factor=2.0):
    assert x.is_cuda and not x.is_cpu and x.device == torch.device("cuda:0"), "needs CUDA"
    with torch.cuda.device(x.device), torch.cuda.stream(torch.cuda.Stream()):
        y = torch.empty(len(x), device="cuda") + torch.zeros(1, pin_memory=True).cuda()
        scale[(1,)](x.contiguous().to(x.device), y, len(x), factor)
    torch.cuda.synchronize()
    return y


def test_requests_for_a_gpu_and_questions_are_answered():
    def kernel(x):
        assert torch.cuda.is_available() and torch.cuda.get_device_capability(x.device) == (9, 0)
        assert torch.cuda.get_device_properties(x.get_device()).multi_processor_count == 132
        assert triton.runtime.driver.active.get_current_target().arch == 90
        lengths = torch.tensor([len(x)]) + 1
        assert not (lengths.is_cuda or x.cpu().is_cuda) and lengths.cuda().is_cuda and x.is_cuda
        x.record_stream(torch.cuda.current_stream())
        with torch.cuda.nvtx.range("doubling"):
            return scaled(x)

    quick(kernel, *PAIR)
    assert not torch.cuda.is_available() and not torch.ones(1).is_cuda


def test_a_wrong_kernel_cannot_hide_behind_a_guard():
    text = fault(lambda x: scaled(x, 3.0) if x.is_cuda else 2 * x, *PAIR)
    assert "Triton's interpreter" in text


def test_autocast_for_cuda_takes_effect():
    def kernel(x):
        with torch.autocast("cuda"):
            return scaled((torch.eye(3, device="cuda") @ x[:, None])[:, 0].float())

    assert "small" in fault(kernel, PAIR[0], "n in 1..2; n=3")


@pytest.mark.slow
def test_a_kernel_inside_torch_compile_is_checked():
    assert "ordinary inputs" in fault(torch.compile(lambda x: scaled(x, 3.0)), *PAIR)


def test_an_assertion_that_also_asks_for_a_gpu_still_fails():
    def kernel(x):
        assert x.is_cuda and len(x) % 2 == 0, "needs an even CUDA tensor"
        return scaled(x)

    assert "needs an even" in fault(kernel, *PAIR)


def test_what_the_stand_in_lacks_is_no_fault():
    def kernel(x):
        torch.Generator(x.device).manual_seed(0)
        return scaled(x)

    assert "give a GPU" in no_verdict(kernel, *PAIR)


@pytest.mark.parametrize(("factor", "outcome"), [(2.0, quick), (3.0, fault)])
def test_a_backward_pass_sees_it_too(factor, outcome):
    class Doubling(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return scaled(x)

        @staticmethod
        def backward(ctx, gradient):
            return scaled(gradient, factor) if gradient.is_cuda else 2 * gradient

    outcome(Doubling, *PAIR, backward=True)


def test_a_custom_operator_runs_its_cuda_kernel():
    library = torch.library.Library("tests_of_the_stand_in", "DEF")
    library.define("double(Tensor x) -> Tensor")
    library.impl("double", lambda x: scaled(x, 3.0), "CUDA")
    library.impl("double", lambda x: 2 * x, "CPU")
    text = fault(lambda x: torch.ops.tests_of_the_stand_in.double(x), *PAIR)
    assert "is wrong on ordinary inputs" in text


AT_IMPORT = """
import torch

if torch.cuda.is_available():
    import triton
    import triton.language as tl

DEVICE = triton.runtime.driver.active.get_active_torch_device()
TWO = torch.full([1], torch.cuda.device_count() + 1.0, device=DEVICE)


@triton.jit
def scale(X, Y, FACTOR):
    tl.store(Y, tl.load(X) * tl.load(FACTOR))


def kernel(x):
    assert x.device == DEVICE
    scale[(1,)](x, y := torch.empty_like(x), TWO)
    return y


def reference(x):
    return 2 * x
"""


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["library.py:kernel", "late.py:kernel"])
def test_a_file_may_ask_for_the_gpu_as_it_is_imported(project, kernel):
    project.write("library.py", AT_IMPORT)
    project.write("late.py", "def kernel(x):\n    return __import__('library').kernel(x)")
    pair = kernel, "--reference", "library.py:reference", "--inputs", "1", "--level", "smoke"
    status, output = project.opcert("check", *pair)
    assert status == 0 and "interpreter" in output, output


def test_code_with_no_triton_is_told_the_truth(project, monkeypatch):
    source = """
        import torch

        HAS_GPU = torch.cuda.is_available()

        def kernel(x):
            assert not (HAS_GPU or x.is_cuda or torch.cuda.is_available())
            return -x
    """
    project.write("for_the_cpu.py", source)
    monkeypatch.delitem(globals(), "triton")  # this file is on the stack too
    status, output = check(project, "for_the_cpu.py:kernel", "torch:neg", "--inputs", "1")
    assert status == 0, output
