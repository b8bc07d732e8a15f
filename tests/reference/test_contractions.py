"""Matrix products and convolutions, against PyTorch in float64 and against exact fractions."""

import math
import struct
from collections import defaultdict
from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch
from oracles import evaluate, wrong

from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.catalogue import catalogue
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import DTYPES
from opcert.specs.entry import TensorSpec
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space

NAN, INF, U = math.nan, math.inf, 2.0**-24


@cache
def space_of(op, target, formats=None, operands=None):
    """`formats` are those of x, the filter and y. int8 `operands` get a float32 bias and scale."""
    entry = next(e for e in catalogue().entries if e.op == op and e.outputs[0].dtype == target)
    if formats:
        (x, filter, *rest), (y,) = entry.inputs, entry.outputs
        x, filter, y = (replace(t, format=f) for t, f in zip((x, filter, y), formats, strict=True))
        if operands:
            x, filter = replace(x, dtype=operands), replace(filter, dtype=operands)
            rest[:2] = replace(rest[0], dtype="float32"), TensorSpec("scale", "float32")
        entry = replace(entry, inputs=(x, filter, *rest), outputs=(y,))
    return Space(entry)


def expected(op, target, *values, allow=(), **attrs):
    space = space_of(op, target)
    inputs = [None] * len(space.entry.inputs)
    for i, own in enumerate(values):
        inputs[i] = None if own is None else np.array(own, DTYPES[space.entry.inputs[i].dtype])
    entry = space.entry.without([i for i, x in enumerate(inputs) if x is None], ())
    accuracy = Accuracy().allowing(map(Allowance, allow))
    return evaluate(entry, inputs, [1] * len(inputs), space.defaults | attrs, accuracy)[0]


def accepted(right, *candidates):
    return [y for y in candidates if not wrong(right, y)]


def dot(a, b, dtype="float32", **more):
    return expected("MatMulV3", dtype, [a], np.array([b]).T, **more)


def small_cases(space, most=4000):
    recipes = [r for r in recipes_for(space, Level.SMOKE) if math.prod(r.shape) < most]
    return [build(space, recipe) for recipe in recipes if max(recipe.shape) < most]


def in_double(inputs):
    with np.errstate(invalid="ignore"):
        return [x if x is None else torch.tensor(x.astype(float)) for x in inputs]


def swapped(x, swap):
    return x.mT if swap else x


def plus(y, bias):
    return y if bias is None else y + bias


def scale_of(word):
    return struct.unpack("f", struct.pack("I", word % 2**32))[0]


def mat_mul(inputs, **attrs):
    x1, x2, bias, _ = in_double(inputs)
    first, second = (attrs.get(f"adj_x{i}", attrs.get(f"transpose_x{i}")) for i in (1, 2))
    return plus(swapped(x1, first) @ swapped(x2, second), bias)


def gemm(inputs, alpha, beta, transpose_a, transpose_b, enable_hf32):
    a, b, c = in_double(inputs)
    y = alpha * (swapped(a, transpose_a) @ swapped(b, transpose_b))
    return y if c is None else y + beta * c


def transpose_batch_mat_mul(inputs, perm_x1, perm_x2, batch_split_factor, **attrs):
    (x1, x2, bias), words = in_double(inputs[:3]), inputs[3]
    first, second = ("bmk", "mbk")[perm_x1[0]], ("bkn", "bnk")[perm_x2[1] == 2]
    y = plus(torch.einsum(f"{first},{second}->mbn", x1, x2), bias)
    if words is not None:
        y = y.flatten(1)[:, None] * torch.tensor([scale_of(word) for word in words.tolist()])
        return y.nan_to_num().round().clamp(-128, 127)
    return torch.stack(y.flatten(1).chunk(batch_split_factor, 1)) if batch_split_factor > 1 else y


def quant_batch_matmul(inputs, dtype, transpose_x1, transpose_x2, group_size):
    x1, x2, scale, offset, bias, pertoken = in_double(inputs)
    y = plus(swapped(x1, transpose_x1) @ swapped(x2, transpose_x2), bias)
    if dtype == 2:
        words = inputs[2].tolist()
        points = torch.tensor([((word >> 37) + 256) % 512 - 256.0 for word in words]).double()
        assert points.tolist() == ([0] * len(words) if offset is None else offset.tolist())
        return (y * torch.tensor(list(map(scale_of, words))) + points).round().clamp(-128, 127)
    return y.long() if dtype == 3 else y * scale * (1 if pertoken is None else pertoken[:, None])


def convolution(inputs, formats, strides, pads, dilations, groups, pad_mode, **attrs):
    plain = "NCHW" if len(pads) == 4 else "NCDHW"
    x, filter, bias, scale = in_double(inputs[:4])
    x, filter = (
        torch.einsum(f"{formats[0]}->{plain}", x),
        torch.einsum(f"{formats[1]}->{plain}", filter),
    )
    strides, dilations = (
        [own[formats[0].index(a)] for a in plain[2:]] for own in (strides, dilations)
    )
    padding = []
    for i, (n, taps) in enumerate(zip(x.shape[2:], filter.shape[2:], strict=True)):
        total = max(
            (math.ceil(n / strides[i]) - 1) * strides[i] + (taps - 1) * dilations[i] + 1 - n, 0
        )
        same = [total // 2, total - total // 2]
        modes = {"SPECIFIC": pads[2 * i : 2 * i + 2], "VALID": [0, 0], "SAME_LOWER": same[::-1]}
        padding = modes.get(pad_mode, same) + padding
    x = torch.nn.functional.pad(x, padding)
    y = torch.convolution(x, filter, None, strides, [0], dilations, False, [0], groups).movedim(
        1, -1
    )
    y = plus(y if scale is None else y * scale, bias).movedim(-1, 1)
    return torch.einsum(f"{plain}->{formats[2]}", y)


def check(space, oracle, **context):
    """The oracle passes, and fails if it loses a term. Gives the values that attributes took."""
    seen, caught = defaultdict(set), []
    for case in small_cases(space):
        (x, *others), attrs, (right,) = case.call.inputs, case.call.attrs, case.expected
        y = oracle([x, *others], **attrs, **context)
        assert y.shape == right.shape and not wrong(right, y.numpy())
        for name, value in [*attrs.items(), *enumerate(x is None for x in case.call.inputs)]:
            seen[name].add(tuple(value) if isinstance(value, list) else value)
        if case.recipe.aim == "visible terms" and x.size:
            fewer = x.copy()
            fewer.flat[-1] = 0
            lost = oracle([fewer, *others], **attrs, **context)
            if not lost.equal(y):
                caught.append(bool(wrong(right, lost.numpy())))
    assert len(caught) > 10 and all(caught)
    return seen


@pytest.mark.parametrize(
    ("op", "target", "oracle", "varied"),
    [
        ("MatMulV3", "float32", mat_mul, [2, "transpose_x1", "transpose_x2", "opImplMode"]),
        ("BatchMatMulV3", "bfloat16", mat_mul, [2, "adj_x1", "adj_x2"]),
        ("GemmV3", "float32", gemm, [2, "alpha", "beta", "transpose_a", "transpose_b"]),
        ("TransposeBatchMatMul", "float16", transpose_batch_mat_mul, [2, "batch_split_factor"]),
        ("TransposeBatchMatMul", "int8", transpose_batch_mat_mul, [2, "perm_x1", "perm_x2"]),
        ("QuantBatchMatmulV3", "bfloat16", quant_batch_matmul, [4, 5, "transpose_x1"]),
        ("QuantBatchMatmulV3", "int32", quant_batch_matmul, [4, "transpose_x2"]),
        ("QuantBatchMatmulV3", "int8", quant_batch_matmul, [3, 4]),
    ],
)
def test_matrix_products_against_float64(op, target, oracle, varied):
    """A number in `varied` is the position of an optional input."""
    seen = check(space_of(op, target), oracle)
    assert [name for name in varied if len(seen[name]) < 2] == []


@pytest.mark.parametrize(
    ("op", "target", "formats", "operands", "modes"),
    [
        ("Conv2DV2", "float32", ("NCHW", "NCHW", "NCHW"), None, 5),
        ("Conv2DV2", "float16", ("NHWC", "HWCN", "NHWC"), None, 5),
        ("Conv3DV2", "bfloat16", ("NDHWC", "DHWCN", "NDHWC"), None, 3),
        ("Conv3DV2", "float16", ("NCDHW", "NCDHW", "NDHWC"), "int8", 3),
    ],
)
def test_convolutions_against_float64(op, target, formats, operands, modes):
    seen = check(space_of(op, target, formats, operands), convolution, formats=formats)
    assert len(seen["pad_mode"]) == modes and seen[2] == {True, False}
    assert min(len(seen[name]) for name in ("strides", "pads", "dilations", "groups")) > 2
    assert max(map(max, seen["strides"])) <= 63 and max(map(max, seen["pads"])) <= 255


def test_the_same_modes_differ_in_where_the_odd_zero_goes():
    upper, lower = [21, 32, 3], [10, 21, 32]
    for mode, y in ("SAME", upper), ("SAME_UPPER", upper), ("SAME_LOWER", lower):
        right = expected("Conv2DV2", "float32", [[[[1, 2, 3]]]], [[[[1, 10]]]], pad_mode=mode)
        assert accepted(right, upper, lower) == [y]


def test_an_infinite_weight_is_open_only_where_it_meets_padding():
    y = expected("Conv2DV2", "float32", [[[[1, 2]]]], [[[[INF, 1]]]], pads=[0, 0, 1, 0])
    assert wrong(y, [NAN, INF]) == wrong(y, [1, INF]) == [] and wrong(y, [1, NAN]) == [1]


def test_the_bound_counts_the_terms_that_are_not_zero():
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 40)).astype(np.float32)
    a[20:] = 0
    total = float(sum(Fraction(float(x)) * Fraction(float(y)) for x, y in zip(a, b, strict=True)))
    near = [total * (1 + steps * U) for steps in (-44, -40, 40, 44)]
    assert accepted(dot(a, b), *near) == near[1:3]


def test_truncation_passes_on_its_worst_terms_unless_it_keeps_a_digit_less():
    for digits, passes in (24, True), (23, False):
        step = 2.0 ** (1 - digits)
        terms = np.array([1] + [0.999 * step] * 63, np.float32)
        total = sum(math.trunc(term / step) * step for term in terms.tolist())
        assert bool(accepted(dot(terms, np.ones(64)), total)) == passes


def test_whole_sums_are_exact_until_float32_cannot_hold_them():
    assert accepted(dot([4095, 4095, 1], [2048, -2048, 3]), 3, 3.001, 2) == [3]
    assert accepted(dot([4097, 4097, 1], [2048, -2048, 3]), 3, 2, 11) == [3, 2]


def test_tf32_needs_an_attribute_or_the_allowance_and_keeps_eleven_digits():
    x = 1 + 2.0**-10 + 2.0**-12
    cuts = 1, 1 + 2.0**-10, x, 1 + 2.0**-9
    for asked in {"allow": ["tf32"]}, {"opImplMode": 0x40}, {"enable_hf32": True}:
        for a, b in ([x], [1]), ([1], [x]):
            assert accepted(dot(a, b, **asked), *cuts) == list(cuts[1:])
    assert accepted(dot([x], [1], opImplMode=0x4), *cuts) == [x]


def test_sums_in_16_bits_need_their_allowance():
    terms, ones = [2048, 1, -2048], [1, 1, 1]
    assert accepted(dot(terms, ones, "float16"), 0, 1) == [1]
    assert accepted(dot(terms, ones, "float16", allow=["16-bit-sums"]), 0, 1, 16) == [0, 1]


def test_an_overflow_is_open_only_if_both_signs_may_have_it():
    results = 0, 3e38, INF, -INF, NAN
    assert len(accepted(dot([3e38, 3e38], [2, -2]), *results)) == len(results)
    assert accepted(dot([3e38] * 3, [1, 1, -1]), *results) == [3e38, INF]
    assert accepted(dot([INF, 1], [0, 1]), 1, INF, NAN) == [NAN]


def test_a_factor_of_zero_may_hide_a_nan_in_gemm():
    for alpha, beta in product([0.0, 2.0], repeat=2):
        y = expected("GemmV3", "float32", [[NAN]], [[1]], [[3]], alpha=alpha, beta=beta)
        assert accepted(y, 3 * beta, NAN, 7) == [3 * beta] * (alpha == 0) + [NAN]
        y = expected("GemmV3", "float32", [[3]], [[1]], [[NAN]], alpha=alpha, beta=beta)
        assert accepted(y, 3 * alpha, NAN) == [3 * alpha] * (beta == 0) + [NAN]


def test_an_int32_sum_is_exact_and_open_if_it_does_not_fit():
    bias = [2**30, 2**31 - 1]
    y = expected("QuantBatchMatmulV3", "int32", [[1]], [[1, 1]], [5], None, bias)
    assert wrong(y, [2**30 + 1, 0]) == [] and wrong(y, [2**30, 0]) == [0]


def test_an_int8_tie_goes_to_even_before_or_after_the_offset():
    half = 1 << 46 | 0x3F000000
    y = expected("QuantBatchMatmulV3", "int8", [[1]], [[5]], [half])
    assert accepted(y, 1, 2, 3) == [2]
    y = expected("QuantBatchMatmulV3", "int8", [[1]], [[5]], [half | 1 << 37], [1])
    assert accepted(y, 2, 3, 4, 5) == [3, 4]
