"""What a right kernel may do otherwise than its reference, and the nearest thing that is wrong."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from traced import Index, expected, inputs_for, rejected, run, with_gradients

INF, NAN = np.inf, np.nan
NARROW = [torch.float16, torch.bfloat16]


def wrong(reference, kernel, tensors):
    return rejected(expected(reference, tensors)[0], run(kernel, tensors)[0])


def two_layers(x, first, second, between=torch.float32):
    hidden = F.silu(x.float() @ first.float())
    return (hidden.to(between).float() @ second.float()).to(x.dtype)


LAYERS = [(8, 16), (16, 24), (24, 8)]


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_an_operand_may_be_rounded_to_the_dtype_of_16_bit_inputs(dtype):
    tensors = inputs_for(LAYERS, dtype)
    assert wrong(two_layers, lambda *xs: two_layers(*xs, dtype), tensors) == []


@pytest.mark.parametrize(
    ("dtype", "between"),
    [(torch.float32, narrow) for narrow in NARROW] + [(torch.float16, torch.bfloat16)],
    ids=str,
)
def test_an_operand_may_not_be_narrower_than_the_inputs(dtype, between):
    assert wrong(two_layers, lambda *xs: two_layers(*xs, between), inputs_for(LAYERS, dtype))


def test_16_bit_weights_do_not_make_a_float32_kernel_a_16_bit_one():
    x, *weights = inputs_for(LAYERS, torch.bfloat16)
    assert wrong(two_layers, lambda *xs: two_layers(*xs, torch.bfloat16), [x.float(), *weights])


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_sums_in_16_bits_fail_though_an_operand_may_be_rounded(dtype):
    def reference(x, w):
        return ((x.float() * 0.3) @ w.float()).to(dtype)

    def kernel(x, w):
        tiles = zip(x.split(16, 1), w.split(16), strict=True)
        return sum(reference(*tile) for tile in tiles)

    assert wrong(reference, kernel, [x.abs() for x in inputs_for([(8, 512), (512, 8)], dtype)])


def attention(q, k, v):
    return F.scaled_dot_product_attention(q[None], k[None], v[None])[0]


def scores_then_scale(q, k, v):
    scores = q.float() @ k.float().T * q.shape[1] ** -0.5
    return (scores.softmax(-1) @ v.float()).to(q.dtype)


@pytest.mark.parametrize("reference", [attention, scores_then_scale])
def test_attention_may_round_its_scaled_queries_but_not_its_scores(reference):
    def rounds_queries(q, k, v):
        return (((q * q.shape[1] ** -0.5).float() @ k.float().T).softmax(-1) @ v.float()).half()

    def rounds_scores(q, k, v):
        return (((q @ k.T).float() * q.shape[1] ** -0.5).softmax(-1) @ v.float()).half()

    q, k, v = inputs_for([(32, 2), (32, 2), (32, 4)], torch.float16)
    assert wrong(reference, rounds_queries, [q * 4, k + 30, v]) == []
    assert wrong(reference, rounds_scores, [q * 4, k + 30, v])


def test_scores_that_an_infinite_query_sinks_may_give_nan_but_masked_ones_may_not():
    q, k = torch.tensor([[-INF, 1.0], [1.0, 1.0]]), torch.ones(3, 2)
    assert wrong(attention, scores_then_scale, [q, k, k]) == []
    assert wrong(scores_then_scale, attention, [q, k, k]) == []

    def masked(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, torch.zeros(3, 3, dtype=torch.bool))

    assert len(wrong(masked, lambda q, k, v: q * NAN, [k, k, k])) == k.numel()


def dequantised(x, w, scale):
    return x @ (w * scale.repeat_interleave(w.shape[1] // scale.shape[1], 1)).T


def scales_each_sum(x, w, scale):
    blocks = (a.unflatten(1, (scale.shape[1], -1)) for a in (x, w))
    return (torch.einsum("tgi,ngi->tng", *blocks) * scale).sum(-1)


@pytest.mark.parametrize(
    ("x", "w", "scale"),
    [(3e38, 2.0, 0.0), (3e38, 2.0, 1e-3), (1e-30, 1e-14, 1e20), (1.0, 0.0, INF), (0.3, 7.0, 0.1)],
)
def test_a_scale_may_wait_for_the_sum_of_its_block(x, w, scale):
    tensors = [torch.full((1, 4), x), torch.tensor([[w, 1e-14] * 2]), torch.full((1, 2), scale)]
    assert wrong(dequantised, scales_each_sum, tensors) == []


def test_a_block_with_the_wrong_scale_fails():
    tensors = inputs_for([(3, 8), (5, 8), (5, 2)], torch.float32)
    assert len(wrong(dequantised, lambda x, w, s: scales_each_sum(x, w, s.flip(1)), tensors)) == 15


def test_a_scale_that_changes_with_each_term_excuses_no_overflow():
    tensors = [torch.full((1, 2), 3e38), torch.full((1, 2), 2.0), torch.tensor([[0.1, 0.2]])]
    assert wrong(lambda x, w, s: x @ (w * s).T, lambda *_: torch.tensor([[INF]]), tensors) == [0]


@pytest.mark.parametrize(
    ("reference", "kernel"),
    [
        (lambda p, g: p - 1e-3 * (g + 0.01 * p), lambda p, g: p * (1 - 1e-5) - 1e-3 * g),
        (lambda p, g: p - 1e-3 * (g + 0.01 * p), lambda p, g: p - 1e-5 * p - 1e-3 * g),
        (lambda p, g: p.add(g - p, alpha=1e-3), lambda p, g: 0.999 * p + 1e-3 * g),
        (lambda p, g: p + p * (g / 100), lambda p, g: p * (1 + g / 100)),
    ],
)
def test_like_terms_may_be_collected(reference, kernel):
    tensors = inputs_for([(2000,), (2000,)], torch.float32)
    assert wrong(reference, kernel, tensors) == []
    assert len(wrong(reference, lambda p, g: kernel(p, g) * (1 + 1e-6), tensors)) > 1900


def test_a_common_factor_may_be_taken_out():
    tensors = inputs_for([(999,), (999,)], torch.float32)
    tensors[1] /= 100
    assert wrong(lambda a, b: a + a * b, lambda a, b: a * (1 + b), tensors) == []
    assert wrong(lambda a, b: a + a * b, lambda a, b: a * (1 + b) * (1 + 2**-20), tensors)


def test_the_gradient_of_cross_entropy_may_be_scaled_last():
    def kernel(x, target, incoming):
        return (x.log_softmax(1).exp() - F.one_hot(target, 2)) * incoming[:, None]

    x, target, incoming = inputs_for([(999, 2), Index(2, (999,)), (999,)], torch.float32)
    reference = with_gradients(lambda x, target: F.cross_entropy(x, target, reduction="none"))
    assert wrong(reference, kernel, [4 * x, target, incoming]) == []


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_the_gradient_of_cross_entropy_may_not_round_a_probability_before_it_subtracts_1(dtype):
    def kernel(x, target, incoming, stored=torch.float32):
        p, g = x.float().softmax(1).to(stored).float(), incoming.float()[:, None]
        return (p * g - F.one_hot(target, 2) * g).to(dtype)

    x, target, incoming = inputs_for([(999, 2), Index(2, (999,)), (999,)], dtype)
    reference = with_gradients(lambda x, target: F.cross_entropy(x, target, reduction="none"))
    tensors = [4 * x, target, incoming]
    assert wrong(reference, kernel, tensors) == []
    assert len(wrong(reference, lambda *xs: kernel(*xs, stored=dtype), tensors)) > 100


def test_renorm_may_not_keep_its_norms_in_16_bits():
    """Its decomposition converts with a primitive, and not with ATen."""

    def kernel(x, stored):
        return (x / x.float().norm(dim=1, keepdim=True).to(stored).float()).half()

    x = torch.full((1, 4), 4e4, dtype=torch.float16)
    assert wrong(lambda x: x.renorm(2, 0, 1), lambda x: kernel(x, torch.float32), [x]) == []
    assert wrong(lambda x: x.renorm(2, 0, 1), lambda x: kernel(x, torch.float16), [x])


def test_a_scale_may_not_be_multiplied_into_a_difference_that_cancels():
    a = inputs_for([(100,)], torch.float32)[0] + 1000
    assert wrong(lambda a, b: 1 + 0.3 * (a - b), lambda a, b: 1 + 0.3 * a - 0.3 * b, [a, a + 1])


def test_constants_may_move_to_a_dividend_that_then_underflows():
    def reference(m, v):
        return m - 1e-3 * (m / ((v / 0.01).sqrt() + 1e-8) + v)

    def kernel(m, v):
        return m - m * 1e-4 / (v.sqrt() + 1e-9) - 1e-3 * v

    tensors = [torch.tensor([3e-41, 7e-40, 1e-30]), torch.zeros(3)]
    assert wrong(reference, kernel, tensors) == []
    assert wrong(reference, lambda m, v: kernel(m, v) * 1.1, tensors) == [1, 2]
