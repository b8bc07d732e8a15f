"""Views and writes in place are followed, and what cannot be followed is named."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from traced import DTYPES, expected, graph_of, inputs_for, listed, rejected, run, with_gradients

from opcert.backends.torch.tensors import to_numpy
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.arithmetic.real import Real
from opcert.reference.tracing.evaluation import evaluate
from opcert.reference.tracing.graph import CannotFollow

SHAPE = (4, 6)
TABLE = torch.arange(6.0)


def written_through_a_view(x):
    y = x * 2
    y[1:3, ::2].add_(1)
    return y


def seen_through_an_earlier_view(x):
    y = x * 2
    column = y.T[2]
    y[1] = -x[0]
    return column


def read_before_a_write(x):
    before = x + 1
    x.mul_(4)
    return before, x


def written_whole_by_its_transpose(x):
    y = torch.empty(6, 4)
    y.T.copy_(x)
    return y


def with_out(x):
    y = torch.zeros(8, 6)
    torch.add(x, x, out=y[::2])
    return y


def with_a_mask(x):
    x[x < 0] = 8
    return x


def with_the_diagonal(x):
    x.diagonal().zero_()
    return x.transpose_(0, 1)


#: On whole numbers, each of these is exact.
MOVES = [
    lambda x: x.T[1::2, :3],
    lambda x: x.T.reshape(-1),
    lambda x: x[:, None, 2].expand(4, 3) * 2,
    lambda x: x.unfold(1, 3, 2),
    lambda x: x.as_strided((3, 2), (5, 2), 1),
    lambda x: x.split([1, 3]),
    lambda x: x[:0],
    lambda x: x + TABLE,
    written_through_a_view,
    seen_through_an_earlier_view,
    read_before_a_write,
    written_whole_by_its_transpose,
    with_out,
    with_the_diagonal,
    with_a_mask,
]


@pytest.mark.parametrize("function", MOVES)
def test_a_graph_follows_views_and_writes_on_other_values_than_it_was_recorded_on(function):
    x = torch.arange(-9.0, 15).view(SHAPE)
    graph = graph_of(function, [torch.ones(SHAPE)])
    values = evaluate(graph, [Real(x.numpy(), Precision())], Precision())
    assert [y.value.tolist() for y in values] == [y.tolist() for y in run(function, [x])]


def in_inference_mode(x):
    with torch.inference_mode():
        return x.T.reshape(-1).to(torch.float64).float()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: in_inference_mode(x),
        lambda x, y: F.mse_loss(x, y),
        with_gradients(torch.sigmoid),
        with_gradients(lambda x: x.log_softmax(-1)),
    ],
)
def test_a_conversion_inside_a_decomposition_does_not_become_a_constant(function, dtype):
    graph = graph_of(function, inputs_for([SHAPE] * 2, dtype))
    assert all(node.depends_on_inputs for node in graph.outputs)
    assert all(node.first.size == 1 for node in graph.of("constant"))


def test_what_was_never_written_is_open():
    def half_written(x):
        y = torch.empty_like(x)
        y[:2] = x[:2]
        return y

    (right,) = expected(half_written, inputs_for([SHAPE], torch.float32))
    assert rejected(right, np.full(SHAPE, 9, np.float32)) == list(range(12))


def with_a_scaled_result(x):
    a = x.to(torch.float8_e4m3fn)
    return torch._scaled_mm(a, a.T, torch.ones(()), torch.ones(()), scale_result=torch.ones(()))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x + torch.rand(6), "aten.rand, which is random"),
        (F.dropout, "aten.bernoulli_?, which is random"),
        (lambda x: x.normal_(), "aten.normal_?, which is random"),
        (lambda x: torch.from_numpy(x.numpy()), "Tensor.numpy, which takes values out of PyTorch"),
        (lambda x: torch.tensor(np.asarray(x)), "Tensor.__array__, which takes values out"),
        (lambda x: x / x.sum().item(), "of a computed float, which would lose its bounds"),
        (lambda x: x if x.mean() > 0 else -x, "of a computed float"),
        (lambda x: torch.tensor((x * 3).tolist()), "Tensor.tolist of a computed float"),
        (lambda x: x[x.exp() > 1], "aten.index of a computed float"),
        (lambda x: x.lgamma() + x.digamma(), "aten.lgamma.default; aten.digamma.default"),
        (lambda x: torch.fft.fft(x).real, "which gives torch.complex64"),
        (lambda x: x.view(torch.int32) + 1, "a view of torch.float32 as torch.int32"),
        (lambda x: x.topk(2, sorted=False), "aten.topk with sorted=False"),
        (with_a_scaled_result, "aten._scaled_mm with a scale_result"),
        (lambda x: x.scatter_reduce(0, (x > 0).long(), x, "prod"), "a prod of the elements"),
    ],
)
def test_a_step_that_cannot_be_followed_is_named(function, cause):
    with pytest.raises(CannotFollow, match=cause):
        expected(function, inputs_for([SHAPE], torch.float32))


def test_such_a_step_does_no_harm_if_no_output_needs_it():
    graph = graph_of(lambda x: (x.lgamma(), torch.rand(3), -x)[2], [torch.ones(SHAPE)])
    assert [node.op for node in graph.nodes] == ["input", "neg"]


@pytest.mark.parametrize(
    ("function", "reads"),
    [
        (lambda x: x * x[0, 0].item(), True),
        (lambda x: x[x > 0], True),
        (lambda x: x * TABLE[2].item(), False),
        (lambda x: F.one_hot(x.softmax(-1).argmax(-1), 6), False),
    ],
)
def test_a_graph_says_whether_other_values_may_take_other_steps(function, reads):
    x = inputs_for([SHAPE], torch.float32)
    assert graph_of(function, x).reads_values is reads
    assert rejected(*expected(function, x), to_numpy(*listed(function(*x)))) == []
