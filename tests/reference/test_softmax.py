"""Softmax, its gradients and the losses, against PyTorch in float64 and values worked by hand."""

import math

import numpy as np
import pytest
import torch
from oracles import evaluate, space_of, wrong
from torch.nn import functional

from opcert.specs.dtypes import DTYPES
from opcert.specs.entry import AttrSpec, Entry, TensorSpec
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space, why_untestable

NAN, INF, F32 = math.nan, math.inf, np.float32


def expected(op, *values, dtype="float32", **attrs):
    """Inputs past those that are given are left out."""
    space = space_of(op, dtype)
    specs = space.entry.inputs
    inputs = [np.array(own, DTYPES[spec.dtype]) for own, spec in zip(values, specs, strict=False)]
    entry = space.entry.without(range(len(values), len(specs)), ())
    inputs += [None] * (len(specs) - len(values))
    return evaluate(entry, inputs, [1] * len(specs), space.defaults | attrs)


def small_cases(op, dtype):
    """Those of the smoke cases that the aims fill, so that the aims and forms are checked too."""
    space = space_of(op, dtype)
    recipes = recipes_for(space, Level.SMOKE)
    cases = [build(space, r) for r in recipes if r.aim and 0 < math.prod(r.shape) < 2000][:60]
    assert len(cases) > 15
    return cases


def tensors(case):
    wide = (x if x is None or x.dtype.kind in "bi" else x.astype(float) for x in case.call.inputs)
    return [x if x is None else torch.tensor(x) for x in wide]


def assert_same(right, y):
    """The exact results agree, far more closely than any bounds do, and are accepted."""
    y = y.detach().numpy()
    assert y.shape == right.shape and not wrong(right, y)
    exact, size = right.exact_at(np.arange(y.size)), abs(y[np.isfinite(y)]).max(initial=1)
    np.testing.assert_allclose(exact, y.ravel(), rtol=1e-9, atol=1e-11 * size)


def over(function, x, axes):
    """PyTorch takes one axis, so several are made into one."""
    last = list(range(-len(axes), 0))
    moved = x.movedim(axes, last)
    return function(moved.flatten(last[0]), -1).reshape(moved.shape).movedim(last, axes)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    ("op", "function"), [("SoftmaxV2", torch.softmax), ("LogSoftmaxV2", torch.log_softmax)]
)
def test_softmax_against_float64(op, function, dtype):
    counts = set()
    for case in small_cases(op, dtype):
        (x,), axes = tensors(case), list(case.call.attrs["axes"])
        assert len({axis % x.dim() for axis in axes}) == len(axes)
        assert_same(case.expected[0], over(function, x, axes))
        counts.add(len(axes))
    assert 1 in counts and max(counts) > 1


@pytest.mark.parametrize("axes", [[0], [-2], [2, 0]])
def test_the_gradients_are_those_of_autograd(axes):
    rng = np.random.default_rng(0)
    dy, x = torch.tensor(rng.normal(size=(2, 3, 4, 5)).astype(F32).astype(float))
    x.requires_grad_()
    y, log = over(torch.softmax, x, axes), over(torch.log_softmax, x, axes)
    (plain,) = expected("SoftmaxGrad", y.tolist(), dy.tolist(), axes=axes)
    (logged,) = expected("LogSoftmaxGrad", dy.tolist(), log.tolist(), axis=axes)
    for right, output in (plain, y), (logged, log):
        (dx,) = torch.autograd.grad(output, x, dy)
        # The saved output has been rounded to float32.
        np.testing.assert_allclose(right.values, dx.numpy(), atol=1e-6)
        assert len(wrong(right, right.values * 1.001)) == dx.numel()


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize(("op", "name"), [("SoftmaxGrad", "axes"), ("LogSoftmaxGrad", "axis")])
def test_the_gradients_against_float64(op, name, dtype):
    def backward(pair, axis):
        if op == "SoftmaxGrad":
            return torch._softmax_backward_data(pair.imag, pair.real, axis, torch.double)
        return torch._log_softmax_backward_data(pair.real, pair.imag, axis, torch.double)

    for case in small_cases(op, dtype):
        pair = torch.complex(*tensors(case))  # so that both inputs go through `over` as one
        assert_same(case.expected[0], over(backward, pair, list(case.call.attrs[name])))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_scaled_masked_softmax_against_float64(dtype):
    seen = set()
    for case in small_cases("ScaledMaskedSoftmaxV2", dtype):
        x, mask = tensors(case)
        scores = x * case.call.attrs["scale"]
        if mask is not None:
            assert x.dim() == mask.dim() == 4 and mask.shape[2:] == x.shape[2:]
            scores = scores.masked_fill(mask, -10000)
        seen.add("none" if mask is None else "whole" if mask.shape == x.shape else "shared")
        assert_same(case.expected[0], scores.softmax(-1))
    assert seen == {"none", "whole", "shared"}


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_nll_loss_against_float64(dtype):
    seen = set()
    for case in small_cases("NLLLoss", dtype):
        (x, target, weight), attrs = tensors(case), case.call.attrs
        target = target if x.dim() > 1 else target[0]
        # PyTorch raises an error if a target is neither a class nor ignored.
        assert_same(case.expected[0], functional.nll_loss(x, target, weight, **attrs))
        if attrs["reduction"] != "none":
            ones = -torch.ones_like(x)
            total = functional.nll_loss(ones, target, weight, **attrs | {"reduction": "sum"})
            assert_same(case.expected[1], total)
        seen |= {attrs["reduction"], x.dim(), "plain" if weight is None else "weighted"}
    assert seen == {"none", "mean", "sum", 1, 2, 4, "plain", "weighted"}


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_cross_entropy_loss_against_float64(dtype):
    seen = set()
    for case in small_cases("CrossEntropyLoss", dtype):
        (x, target, weight), (loss, log_prob, *_) = tensors(case), case.expected
        attrs = {name: value for name, value in case.call.attrs.items() if "zloss" not in name}
        assert_same(loss, functional.cross_entropy(x, target, weight, **attrs).reshape(-1))
        assert_same(log_prob, x.log_softmax(1))
        seen |= {attrs["reduction"], round(attrs["label_smoothing"], 3)}
    assert seen == {"none", "mean", "sum", 0, 0.1, 1}


def test_minus_infinity_gives_exactly_zero_and_spoils_only_a_row_of_nothing_else():
    (y,) = expected("SoftmaxV2", [[-INF, 3], [-INF, -INF], [INF, 0], [NAN, 0]])
    assert wrong(y, [0, 1, *[NAN] * 6]) == []
    assert wrong(y, [1e-37, 1, 0, 0, 1, 0, NAN, 1]) == [0, 2, 3, 4, 5, 7]


def test_one_lost_tie_among_a_hundred_thousand_is_rejected():
    n = 100_000
    (y,) = expected("SoftmaxV2", np.full(n, 2.5))
    assert wrong(y, np.full(n, 1 / n)) == [] and len(wrong(y, np.full(n, 1 / (n - 1)))) == n


def test_a_running_maximum_that_moves_at_every_element_is_accepted():
    x, total = np.linspace(-3, 3, 500, dtype=F32), F32(1)
    for step in np.diff(x):
        total = total * np.exp(-step) + 1
    (y,) = expected("SoftmaxV2", x)
    online = np.exp(x - x[-1]) / total
    assert wrong(y, online) == [] and len(wrong(y, online * 1.001)) == x.size


def test_only_cross_entropy_may_add_the_maximum_to_the_log():
    x = np.array([[1000, 1000.5]], F32)
    rounded = x - (x.max() + np.log(np.exp(x - x.max()).sum()))
    assert wrong(expected("LogSoftmaxV2", x)[0], rounded) == [0, 1]
    log_prob = expected("CrossEntropyLoss", x, [0])[1]
    assert wrong(log_prob, rounded) == [] and wrong(log_prob, rounded + 2e-4) == [0, 1]


def test_a_mask_is_minus_ten_thousand_and_not_minus_infinity():
    x, mask = [[[[1, NAN], [5, -20000]]]], [[[[True, True], [True, False]]]]
    (y,) = expected("ScaledMaskedSoftmaxV2", x, mask)
    assert wrong(y, [0.5, 0.5, 1, 0]) == [] and wrong(y, [0, NAN, 0, 1]) == [0, 1, 2, 3]


def test_the_mean_loss_is_over_the_weights_of_the_targets_that_count():
    x, weight = [[-1, -2], [NAN, NAN], [-5, -7]], [1, 3]
    loss, total = expected("NLLLoss", x, [1, -100, 0], weight)
    assert wrong(loss, 11 / 4) == wrong(total, 4) == []
    assert wrong(loss, 11 / 2) == wrong(loss, 11 / 3) == wrong(total, 2) == [0]
    loss, total = expected("NLLLoss", x, [1, 1, 1], weight, ignore_index=1)
    assert wrong(loss, NAN) == wrong(total, 0) == [] and wrong(loss, 0) == [0]


def test_a_smoothed_mean_over_no_weight_is_open():
    for weight, rejected in (0, []), (1, [0]):
        loss, *_ = expected("CrossEntropyLoss", [[0, 0]], [1], [1, weight], label_smoothing=0.1)
        assert wrong(loss, NAN) == rejected


def test_an_infinite_weight_of_another_class_makes_a_smoothed_loss_infinite_or_nan():
    loss, *_ = expected("CrossEntropyLoss", [[1, 2]], [0], [1, np.inf], label_smoothing=0.1)
    assert [wrong(loss, y) for y in (np.inf, NAN, -np.inf, 1)] == [[], [], [0], [0]]


def test_smoothing_is_shared_among_all_classes_and_not_the_other_ones():
    x = np.log([[0.5, 0.25, 0.25]])
    loss, *_ = expected("CrossEntropyLoss", x, [0], label_smoothing=0.75)
    assert wrong(loss, 1.5 * math.log(2)) == [] and wrong(loss, 1.75 * math.log(2)) == [0]


def test_an_entry_may_name_its_axis_dim_and_widen_its_output():
    x, y = TensorSpec("x", "float16"), TensorSpec("y", "float32")
    space = Space(Entry("SoftmaxV2", "s", (x,), (y,), (AttrSpec("dim"),)))
    assert space.defaults["half_to_float"]
    inputs = [np.zeros((3, 2), np.float16)]
    (right,) = evaluate(space.entry, inputs, [1], space.defaults | {"dim": 0})
    assert wrong(right, [1 / 3] * 6) == [] and len(wrong(right, [np.float16(1 / 3)] * 6)) == 6


def test_what_cann_does_not_define_is_refused():
    for op, name in (
        ("ScaledMaskedSoftmaxV2", "fixed_triu_mask"),
        ("CrossEntropyLoss", "return_zloss"),
    ):
        entry = space_of(op, "float32").entry
        fixed = Entry(op, "e", entry.inputs, entry.outputs, (AttrSpec(name, True, True),))
        assert "CANN does not" in why_untestable(fixed)
