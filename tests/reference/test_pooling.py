"""MaxPoolV3 and AvgPoolV2, against plain loops over each window and against PyTorch."""

import math
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch
from oracles import evaluate, space_of, wrong

from opcert.specs.dtypes import DTYPES
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for

NAN, INF = math.nan, math.inf


def along_a_row(op, size, stride, pads=(0, 0), **attrs):
    row = {"ksize": [1, 1, 1, size], "strides": [1, 1, 1, stride], "pads": [0, 0, *pads]}
    return space_of(op, "float32").defaults | row | attrs


def expected(op, row, *window, dtype="float32", **attrs):
    x, entry = np.array([[[row]]], DTYPES[dtype]), space_of(op, dtype).entry
    return evaluate(entry, [x], [1], along_a_row(op, *window, **attrs))[0]


@cache
def small_cases(op, dtype):
    space = space_of(op, dtype)
    recipes = [r for r in recipes_for(space, Level.SMOKE) if math.prod(r.shape) < 1500]
    return [build(space, recipe) for recipe in recipes if max(recipe.shape) < 1500]


def spans(n, size, stride, before, after, padding_mode, global_pooling, ceil_mode, **others):
    """For each window on one axis: the elements that it covers, and how many with the padding."""
    if global_pooling:
        return [(slice(n), n)]
    if padding_mode == "SAME":
        count = math.ceil(n / stride)
        total = max((count - 1) * stride + size - n, 0)
        before, after = total // 2, math.ceil(total / 2)
    else:
        before, after = (0, 0) if padding_mode == "VALID" else (before, after)
        count = (math.ceil if ceil_mode else math.floor)((n + before + after - size) / stride) + 1
        count -= (count - 1) * stride >= n + before
    starts = [i * stride - before for i in range(count)]
    return [(slice(max(at, 0), at + size), min(size, n + after - at)) for at in starts]


def by_loops(x, ksize, strides, pads, data_format, exclusive=None, divisor_override=0, **attrs):
    """The maximum, unless `exclusive` is given."""
    h, w = data_format.index("H"), data_format.index("W")
    down = spans(x.shape[h], ksize[h], strides[h], *pads[:2], **attrs)
    across = spans(x.shape[w], ksize[w], strides[w], *pads[2:], **attrs)
    with np.errstate(invalid="ignore"):
        x = np.moveaxis(x if x.dtype.kind in "iu" else x.astype(float), (h, w), (0, 1))
        y = np.empty((len(down), len(across), *x.shape[2:]), x.dtype)
        for (i, (rows, height)), (j, (columns, width)) in product(*map(enumerate, (down, across))):
            window = x[rows, columns]
            count = math.prod(window.shape[:2]) if exclusive else height * width
            if exclusive is None:
                y[i, j] = window.max((0, 1))
            else:
                y[i, j] = window.sum((0, 1)) / (divisor_override or count)
    return np.moveaxis(y, (0, 1), (h, w))


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("MaxPoolV3", "bfloat16"),
        ("MaxPoolV3", "int64"),
        ("AvgPoolV2", "float16"),
        ("AvgPoolV2", "float32"),
    ],
)
def test_against_loops(op, dtype):
    paths = set()
    for case in small_cases(op, dtype):
        (x,), attrs, (right,) = case.call.inputs, case.call.attrs, case.expected
        y = by_loops(x, **attrs)
        assert y.shape == right.shape and not wrong(right, y)
        names = "padding_mode", "ceil_mode", "global_pooling", "data_format"
        paths.add(tuple(attrs[name] for name in names))
    assert len(paths) == 10


@pytest.mark.parametrize("op", ["MaxPoolV3", "AvgPoolV2"])
def test_against_pytorch_with_its_even_padding(op):
    x = np.random.default_rng(0).normal(size=(2, 2, 7, 9)).astype(np.float32)
    space, wide = space_of(op, "float32"), torch.tensor(x).double()
    divisors = [(True, 0), (False, 0), (False, 3)] if op == "AvgPoolV2" else [None]
    for size, stride, pad, ceil, divisor in product([2, 3, 5], [1, 2, 4], [0, 1], [0, 1], divisors):
        geometry = (size, 4), (stride, 3), (pad, 2)
        attrs = {"ksize": [1, 1, size, 4], "strides": [1, 1, stride, 3], "pads": [pad, pad, 2, 2]}
        attrs["ceil_mode"] = ceil = bool(ceil)
        if divisor:
            attrs["exclusive"], attrs["divisor_override"] = exclusive, override = divisor
            y = torch.nn.functional.avg_pool2d(
                wide, *geometry, ceil, not exclusive, override or None
            )
        else:
            y = torch.nn.functional.max_pool2d(wide, *geometry, ceil_mode=ceil)
        (right,) = evaluate(space.entry, [x], [1], space.defaults | attrs)
        assert y.shape == right.shape and not wrong(right, y.numpy())
        assert len(wrong(right, y.numpy() + 1e-4)) == y.numel()


def test_cases_stay_within_the_definition():
    for case in small_cases("MaxPoolV3", "bfloat16") + small_cases("AvgPoolV2", "float32"):
        attrs, layout = case.call.attrs, case.call.attrs["data_format"]
        ksize, strides = (dict(zip(layout, attrs[n], strict=True)) for n in ("ksize", "strides"))
        assert ksize["N"] == ksize["C"] == strides["N"] == strides["C"] == 1
        assert all(0 <= pad < ksize[axis] for pad, axis in zip(attrs["pads"], "HHWW", strict=True))
        assert attrs["padding_mode"] == "CALCULATED" or not attrs["ceil_mode"]
        assert all(case.expected[0].shape[1:]) and 0 <= attrs.get("divisor_override", 0) <= 255


def test_padding_never_wins():
    y = expected("MaxPoolV3", [-INF, -3, -2], 2, 2, (1, 0))
    assert wrong(y, [-INF, -2]) == [] and wrong(y, [-3.4028235e38, -3]) == [0, 1]
    y = expected("MaxPoolV3", [-128, -3, -2], 2, 2, (1, 0), dtype="int8")
    assert wrong(y, [-128, -2]) == [] and wrong(y, [0, 0]) == [0, 1]


def test_a_maximum_keeps_nan_and_every_digit_but_not_the_sign_of_zero():
    y = expected("MaxPoolV3", [NAN, 1, 0.0, -0.0, 1, 1 + 2.0**-23], 2, 2)
    assert wrong(y, [NAN, -0.0, 1 + 2.0**-23]) == wrong(y, [NAN, 0.0, 1 + 2.0**-23]) == []
    assert wrong(y, [1, 0, 1]) == [0, 2]
    y = expected("MaxPoolV3", [2**62, 2**62 + 1], 2, 2, dtype="int64")
    assert wrong(y, [2**62 + 1]) == [] and wrong(y, [2**62]) == [0]


def test_the_divisor_counts_padding_but_never_what_lies_past_it():
    # The windows are (pad, 6, 12), (12, 18, 24) and (24, pad, past the padding).
    for attrs, means in [
        ({"exclusive": True}, [9, 18, 24]),
        ({"exclusive": False}, [6, 18, 12]),
        ({"divisor_override": 3}, [6, 18, 8]),
    ]:
        y = expected("AvgPoolV2", [6, 12, 18, 24], 3, 2, (1, 1), ceil_mode=True, **attrs)
        assert y.values.ravel().tolist() == means


def test_a_mean_may_scale_first_or_last_but_may_not_add_in_16_bits():
    terms = np.random.default_rng(0).uniform(1, 2, 49).astype(np.float32)
    y, share = expected("AvgPoolV2", terms, 49, 1), np.float32(1 / 49)
    for mean in terms.cumsum()[-1] * share, (terms * share).cumsum()[-1], (terms / 49).sum():
        assert wrong(y, [mean]) == []
    y = expected("AvgPoolV2", [2048, 1, -2048], 3, 1, dtype="float16")
    assert wrong(y, [1 / 3]) == [] and wrong(y, [0]) == [0]


def test_an_infinity_stays_in_its_own_windows():
    y = expected("AvgPoolV2", [-INF, INF, 1, 3], 2, 1)
    assert wrong(y, [NAN, INF, 2]) == [] and wrong(y, [INF, NAN, NAN]) == [0, 1, 2]
