"""The path that a check takes on a GPU. `cpu:0` takes it too."""

import ctypes
import warnings
from functools import partial
from pathlib import Path

import pytest
import torch
from checks import check
from kernel_checks import fault, quick

from opcert.backends.torch.internals import CompilingDispatchMode

pytestmark = pytest.mark.usefixtures("in_own_folder")

ON_A_DEVICE = {"device": "cpu:0"}
#: Without margins, the stray writes of these tests would corrupt the test's own process.
needs_margins = pytest.mark.skipif(
    not CompilingDispatchMode.is_supported, reason="this PyTorch gives new tensors no margins"
)


def double(x):
    return 2 * x


def clear(tensor, at):
    ctypes.memset(tensor.data_ptr() + at * tensor.element_size(), 0, tensor.element_size())


def stray(make, where, x):
    tensor = make(x)
    clear(tensor, tensor.numel() if where == "past the end" else -1)
    return 2 * x


@torch.library.custom_op("tests_of_devices::stray", mutates_args=())
def stray_in_an_operator(x: torch.Tensor) -> torch.Tensor:
    return stray(torch.empty_like, "past the end", x)


class StrayInBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    def backward(ctx, grad):
        return stray(torch.empty_like, "past the end", grad)


@pytest.mark.sampled
@pytest.mark.parametrize("where", ["past the end", "before the start"])
@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda x: x, "x"),
        pytest.param(torch.empty_like, "a tensor of float32 that it made", marks=needs_margins),
        pytest.param(
            lambda x: torch.zeros(3, dtype=torch.int8),
            "a tensor of int8 that it made",
            marks=needs_margins,
        ),
        pytest.param(torch.clone, "a tensor of float32 that it made", marks=needs_margins),
    ],
)
def test_a_stray_write_is_out_of_bounds(make, name, where):
    text = fault(partial(stray, make, where), double, "n; n<=9", **ON_A_DEVICE)
    assert f"wrote {where} of {name}" in text


@needs_margins
def test_margins_reach_into_custom_operators_and_backward_passes():
    pair = double, "n; n<=9"
    assert "wrote past" in fault(lambda x: stray_in_an_operator(x), *pair, **ON_A_DEVICE)
    assert "wrote past" in fault(StrayInBackward, *pair, backward=True, **ON_A_DEVICE)


@needs_margins
def test_new_memory_is_poisoned_whatever_it_held():
    def kernel(x):
        torch.zeros(1)
        return 2 * x + 0 * torch.empty(1)

    assert "is nan" in fault(kernel, double, "n; n<=9", **ON_A_DEVICE)


def test_a_tensor_between_margins_acts_as_any_other():
    def kernel(x):
        assert x.storage_offset() == 0 and x.data_ptr() % 64 == 0
        wide = torch.empty(1).resize_(2, len(x))
        out = torch.full_like(x, 2)
        torch.mul(x, out, out=wide[1])
        for _ in range(300 if len(x) == 1 else 0):
            assert torch.ones(2).clone().sum() == 2
        return out.as_strided(x.shape, [1], 0).copy_(wide[1])

    quick(kernel, double, "n; n=2|5|64", **ON_A_DEVICE)


def test_strided_inputs_and_gradients_reach_a_device():
    quick(lambda x: x + x, double, "m n strided; m<=5, n<=9", backward=True, **ON_A_DEVICE)


def test_an_output_that_changes_after_the_callers_stream_is_done(monkeypatch):
    late = []

    def kernel(x):
        late.append(partial((out := torch.zeros_like(x)).copy_, 2 * x))
        return out

    def synchronize(device):
        while late:
            late.pop()()

    monkeypatch.setattr(torch.cpu, "synchronize", synchronize)
    assert "had not waited for" in fault(kernel, double, "n; n<=9", **ON_A_DEVICE)


@pytest.mark.parametrize("device", ["cpu", "cpu:0"])
def test_a_compiled_kernel_never_runs_eagerly(device):
    eager_calls = []

    def function(x):
        if not torch.compiler.is_compiling():
            eager_calls.append(x.shape)
        return 2 * x

    torch.compiler.reset()
    quick(
        torch.compile(function, backend="eager", dynamic=False), double, "n; n<=12", device=device
    )
    assert not eager_calls


@pytest.mark.slow
@pytest.mark.parametrize(("dynamic", "is_pooled"), [(False, True), (True, False)])
def test_a_kernel_that_compiles_for_each_shape_is_given_few_shapes(dynamic, is_pooled, monkeypatch):
    monkeypatch.setattr("opcert.conformance.engine.compile_pool._MOST_SHAPES", 6)
    monkeypatch.setattr("opcert.conformance.engine.compile_pool._POOL_SIZE", 8)
    graphs, values = [], []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    def kernel(x):
        values.append(x.isnan().any())
        return compiled(x)

    torch.compiler.reset()
    compiled = torch.compile(double, backend=backend, dynamic=dynamic)
    with warnings.catch_warnings(action="ignore"):
        quick(kernel, double, "m n; m<=99, n<=99", device="cpu", out="results")
    assert ("it compiles for each shape" in Path("results/report.json").read_text()) == is_pooled
    assert len(graphs) <= 2 * (6 + 8 + 2) and any(values)  # a shape is also called in grad mode


@pytest.mark.parametrize(
    "ramp",
    [
        lambda n: torch.arange(n, device="cuda"),
        lambda n: torch.arange(n).cuda(),
        lambda n: torch.arange(n).to("cuda:1", torch.float32),
        lambda n: torch.arange(n).to(device=torch.device("cuda")),
    ],
)
def test_a_reference_may_name_a_gpu(ramp):
    pair = (lambda x: x + torch.arange(len(x))), (lambda x: x + ramp(len(x)))
    quick(*pair, "n; n<=9", device="cpu")


def test_a_problem_may_name_a_gpu(project):
    problem = """
        import torch

        rows, columns = 4, 6

        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.scale = torch.nn.Parameter(torch.randn(columns, device="cuda"))

            def forward(self, x):
                return x * self.scale + torch.ones(1, device="cuda")

        def get_inputs():
            return [torch.randn(rows, columns).cuda()]

        def get_init_inputs():
            return []
    """
    project.write("problem.py", problem)
    project.write("solution.py", problem.replace('"cuda"', '"cpu"').replace("Model", "ModelNew"))
    status, output = check(project, "solution.py", "problem.py", "--device", "cpu")
    assert status == 0 and "columns 1 to 6" in output, output
