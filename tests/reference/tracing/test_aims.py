"""A function's steps choose its hard values, and those reach the step that they are meant for."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from traced import DTYPES, graph_of, inputs_for

from opcert.backends.torch.tensors import to_tensor
from opcert.reference.tracing.aims import FILLER, MASKED, aimed, masks_of, names_of
from opcert.reference.tracing.landmarks import landmarks_of

ROWS, IMAGES, HEADS = (8, 32), (2, 4, 8, 8), [(1, 2, 16, 8)] * 3


def graph(function, *shapes, dtype=torch.float32):
    return graph_of(function, inputs_for(shapes or [ROWS], dtype))


def aimed_at(name, function, *shapes):
    arrays = aimed(name, np.random.default_rng(0), graph(function, *shapes))
    return [to_tensor(arrays[k]) for k in sorted(arrays)]


def rms_norm(x):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-3)


def written_out_softmax(x):
    terms = (x - x.amax(-1, keepdim=True)).exp()
    return terms / terms.sum(-1, keepdim=True)


def biased_softmax(x, bias):
    return (x * 0.125 + bias).softmax(-1)


@pytest.mark.parametrize(
    ("function", "marks"),
    [
        (lambda x: x.clamp(-1.5, 4), [-1.5, 4]),
        (lambda x: (2 * x + 1).clamp(min=7), [3]),
        (lambda x: torch.where(5 - x / 4 > 6, x, 0), [-4]),
        (lambda x: F.hardswish(x.T - 1), [-2, 4]),
        (lambda x: F.threshold(x, 0.25, 9), [0.25]),
        (lambda x: torch.minimum(x, torch.tensor(2.5)), [2.5]),
        (lambda x: x * 3, []),
        (lambda x: x.sum(-1).clamp(min=2), []),
    ],
)
def test_a_threshold_is_taken_back_to_the_input(function, marks):
    assert landmarks_of(graph(function)) == marks


def test_the_landmarks_of_an_exponential_are_where_it_overflows():
    marks = torch.tensor(landmarks_of(graph(lambda x: (x / 2).exp())))
    assert ((marks * 0.999 / 2).exp().isfinite() & (marks * 1.001 / 2).exp().isinf()).any()


@pytest.mark.parametrize(
    ("function", "shapes", "name"),
    [
        (lambda x: x.sum(0), [ROWS], "cancelling terms"),
        (lambda x: x.cumsum(1), [ROWS], "one infinity"),
        (lambda x: x.prod(1), [ROWS], "visible factors"),
        (lambda x: x.topk(2), [ROWS], "ties"),
        (partial(F.max_pool2d, kernel_size=2), [IMAGES], "last wins"),
        (written_out_softmax, [ROWS], "rising"),
        (biased_softmax, [ROWS, ROWS], MASKED),
        (rms_norm, [ROWS], "variance near epsilon"),
        (partial(F.group_norm, num_groups=2), [IMAGES], "mean far above the spread"),
        (F.linear, [ROWS, (5, 32), (5,)], "sparse rows"),
        (partial(F.conv_transpose2d, groups=2), [IMAGES, (4, 3, 2, 2)], "same sign"),
        (F.scaled_dot_product_attention, HEADS, "large products"),
    ],
)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_step_brings_its_aims_and_each_fills_every_input(function, shapes, name, dtype):
    steps = graph(function, *shapes, dtype=dtype)
    names = names_of(steps)
    assert names[0] == FILLER
    assert name in names
    for own in names:
        arrays = aimed(own, np.random.default_rng(0), steps)
        tensors = [to_tensor(arrays[k]) for k in range(len(shapes))]
        assert [(x.shape, x.dtype) for x in tensors] == [(shape, dtype) for shape in shapes]


def test_a_function_that_mixes_no_elements_has_no_aims():
    assert names_of(graph(lambda x: F.gelu(x.T) * 2)) == []


def test_a_pattern_lies_along_the_axis_that_is_reduced_whatever_the_view():
    (x,) = aimed_at("rising", lambda x: x.view(8, 4, 8).permute(2, 0, 1).softmax(-1))
    steps = x.view(8, 4, 8).diff(dim=1)
    assert ((steps > 0).all(1) | (steps < 0).all(1)).all()


def test_scores_are_scaled_up_by_as_much_as_the_function_scales_them_down():
    (x,) = aimed_at("lone winner", lambda x: (x / 64).softmax(-1))
    assert ((x / 64).exp().isinf().sum(-1) == 1).all()


def test_a_norm_gets_rows_near_its_own_epsilon():
    (x,) = aimed_at("variance near epsilon", rms_norm)
    ratios = x.square().mean(-1) / 1e-3
    assert ((ratios > 0.01) & (ratios < 200)).all()


def test_each_group_of_a_group_norm_gets_a_mean_far_above_its_spread():
    (x,) = aimed_at("mean far above the spread", partial(F.group_norm, num_groups=2), IMAGES)
    groups = x.view(4, -1).double()
    assert (groups.mean(1).abs() > 100 * groups.std(1)).all()


def test_the_filler_makes_a_linear_layer_exact():
    tensors = aimed_at(FILLER, F.linear, ROWS, (5, 32), (5,))
    assert torch.equal(F.linear(*tensors).double(), F.linear(*(x.double() for x in tensors)))
    assert all(x.any() for x in tensors)


def test_minus_infinity_goes_into_what_is_added_to_the_scores():
    x, bias = aimed_at(MASKED, biased_softmax, ROWS, ROWS)
    assert x.isfinite().all()
    assert bias.isneginf().any()
    assert masks_of(graph(biased_softmax, ROWS, ROWS)) == {0, 1}
    assert masks_of(graph(rms_norm)) == set()


def test_attention_gets_queries_and_keys_whose_product_has_the_pattern():
    q, k, _ = aimed_at("lone winner", F.scaled_dot_product_attention, *HEADS)
    assert ((q @ k.mT / 8**0.5).softmax(-1).amax(-1) == 1).float().mean() > 0.5
