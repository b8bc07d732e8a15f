"""Where the reference's own steps leave the range, the true value passes, and little else does."""

from functools import reduce

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from traced import expected, rejected, run, with_gradients

from opcert.reference.tracing import overflow

INF, NAN = np.inf, np.nan
DTYPES = [torch.float32, torch.float16, torch.bfloat16]
#: Past the range of exp in float16, in float32 and in float64, and within all of them.
ROWS = [
    [14, 13, -2],
    [100, 99, 3],
    [1000, 1000, 996],
    [-1000, -996, -3e4],
    [3e4, 8, -3e4],
    [1, 2, 3],
]


def softplus(x):
    return torch.log(1 + x.exp())


def softmax(x):
    return x.exp() / x.exp().sum(-1, keepdim=True)


def attention(x):
    return x.exp() @ torch.ones(3, 2, dtype=x.dtype).tril() / x.exp().sum(-1, keepdim=True)


#: Each formula as a textbook has it, and a stable form.
PAIRS = {
    "softplus": (softplus, F.softplus),
    "softplus in base 2": (lambda x: (2**x + 1).log2(), lambda x: torch.logaddexp2(x, x * 0)),
    "mish": (lambda x: x * softplus(x).tanh(), F.mish),
    "softmax": (softmax, lambda x: x.softmax(-1)),
    "softmax of a scaled input": (lambda x: softmax(x * 0.3), lambda x: (x * 0.3).softmax(-1)),
    "attention": (attention, lambda x: x.softmax(-1) @ torch.ones(3, 2, dtype=x.dtype).tril()),
    "logsumexp": (lambda x: x.exp().sum(-1).log(), lambda x: x.logsumexp(-1)),
    "logcumsumexp": (lambda x: x.exp().cumsum(-1).log(), lambda x: x.logcumsumexp(-1)),
    "log of softmax": (lambda x: x.softmax(-1).log(), lambda x: x.log_softmax(-1)),
    "log of sigmoid": (lambda x: x.sigmoid().log(), F.logsigmoid),
    "log of cosh": (lambda x: x.cosh().log(), lambda x: torch.logaddexp(x, -x) - np.log(2)),
    "sigmoid": (lambda x: 1 / (1 + (-x).exp()), torch.sigmoid),
    "tanh": (lambda x: (x.exp() - (-x).exp()) / (x.exp() + (-x).exp()), torch.tanh),
    "root of a high power": (lambda x: (x**100) ** 0.01, torch.abs),
}


def in_double(function):
    return lambda *tensors: function(*(x.double() for x in tensors)).to(tensors[0].dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", PAIRS)
def test_the_true_value_is_accepted_and_so_is_what_the_steps_give(name, dtype):
    textbook, stable = PAIRS[name]
    x = torch.tensor(ROWS, dtype=dtype)
    (right,) = expected(textbook, [x])
    for kernel in textbook, in_double(stable), lambda x: textbook(x.float()).to(dtype):
        assert rejected(right, run(kernel, [x])[0]) == []
    tensors = [x, torch.linspace(1, 2, right.values.size, dtype=dtype).reshape(right.shape)]
    (right,) = expected(with_gradients(textbook), tensors)
    for kernel in textbook, in_double(stable):
        assert rejected(right, run(with_gradients(kernel), tensors)[0]) == []


@pytest.mark.parametrize("size", [100, 1000, 1e30])
@pytest.mark.parametrize("factor", [0, 0.999, 1.001])
@pytest.mark.parametrize(
    ("name", "sign"),
    [(name, 1) for name in ("softplus", "softmax", "attention", "logsumexp", "tanh", "log of cosh")]
    + [("log of sigmoid", -2), ("logsumexp", -2), ("softmax", -2)],
)
def test_a_value_that_is_zero_or_a_little_off_is_rejected(name, sign, factor, size):
    textbook, stable = PAIRS[name]
    x = sign * torch.tensor([[size, size, size + 1.0]])
    (right,), (true,) = expected(textbook, [x]), run(in_double(stable), [x])
    assert rejected(right, true * np.float32(factor)) == list(range(true.size))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", ["softplus", "softmax", "logsumexp", "log of softmax"])
def test_a_kernel_that_clamps_its_input_is_rejected(name, dtype):
    textbook, stable = PAIRS[name]
    x = torch.tensor([[96.0, 600.0]], dtype=dtype)
    (right,) = expected(textbook, [x])
    assert rejected(right, run(in_double(lambda x: stable(x.clamp(max=88))), [x])[0])


@pytest.mark.parametrize(("got", "rejects"), [(3, []), (NAN, []), (0, [0, 1]), (3.01, [0, 1])])
def test_a_gradient_past_the_overflow_is_judged(got, rejects):
    (right,) = expected(with_gradients(softplus), [torch.tensor([100, 1e3]), torch.full((2,), 3.0)])
    assert rejected(right, np.full(2, got, np.float32)) == rejects


def test_squares_that_leave_the_range_keep_their_true_value():
    x = torch.tensor([[3e30, 4e30], [3e-30, 4e-30]])
    for function in lambda x: (x * x).sum(-1).sqrt(), lambda x: x / x.norm(dim=-1, keepdim=True):
        (right,) = expected(function, [x])
        assert rejected(right, run(in_double(function), [x])[0]) == []


def test_an_infinite_score_may_make_its_whole_row_nan_but_no_other():
    (right,) = expected(softmax, [torch.tensor([[INF, 1.0], [2.0, 1.0]])])
    assert rejected(right, np.full((2, 2), NAN, np.float32)) == [2, 3]


def test_the_gradient_of_a_written_out_sigmoid_may_come_from_its_result():
    tensors = [torch.tensor([3.0, 12.0, 40.0]), torch.ones(3)]
    (right,) = expected(with_gradients(PAIRS["sigmoid"][0]), tensors)
    (got,) = run(with_gradients(torch.sigmoid), tensors)
    assert rejected(right, got) == []
    assert rejected(right, got + np.float32(2e-6)) == [0, 1, 2]


def test_the_gradient_of_a_written_out_softmax_may_come_from_subnormal_weights():
    tensors = [torch.tensor([-66.0, 34.0]), torch.tensor([0.0, 1e6])]
    (right,) = expected(with_gradients(softmax), tensors)
    (got,) = run(with_gradients(lambda x: x.softmax(-1)), tensors)
    assert rejected(right, got) == []
    assert rejected(right, got * np.float32(2)) == [0]


def test_a_long_chain_of_steps_past_the_overflow_is_followed():
    def chain(x):
        return reduce(lambda e, _: e * 1.5 + 1, range(60), x.exp()).log()

    (right,) = expected(chain, [torch.full((2,), 1000.0)])
    assert rejected(right, np.array([1000 + 60 * np.log(1.5) + 6e-5, 1024], np.float32)) == [1]


def test_steps_that_stay_in_range_are_taken_only_once(monkeypatch):
    monkeypatch.delattr(overflow, "walk")
    x = torch.tensor([[1.0, -INF, 80.0]])
    assert rejected(expected(softmax, [x])[0], run(lambda x: x.softmax(-1), [x])[0]) == []


def test_a_running_sum_keeps_the_prefixes_that_come_before_a_far_larger_term():
    textbook, stable = PAIRS["logcumsumexp"]
    x = torch.tensor([[0, 1000, 2000], [-3e4, -1000, 0]], dtype=torch.float32)
    (right,) = expected(textbook, [x])

    def less_the_rows_maximum(x):
        top = x.amax(-1, keepdim=True)
        return textbook(x - top) + top

    assert rejected(right, run(stable, [x])[0]) == []
    assert 0 in rejected(right, run(less_the_rows_maximum, [x])[0])
