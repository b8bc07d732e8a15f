"""The quantisers, against exact fractions and against PyTorch in float64."""

import math
from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch
from inprocess import main_dtype
from oracles import evaluate, wrong

from opcert.reference.catalogue import catalogue
from opcert.reference.registry import operators
from opcert.specs.dtypes import DTYPES
from opcert.specs.entry import AttrSpec, Entry, TensorSpec
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space, why_untestable

NAN, INF = math.nan, math.inf
E4M3, E5M2 = "float8_e4m3fn", "float8_e5m2"
ROUNDINGS = {"round": round, "floor": math.floor, "ceil": math.ceil, "trunc": math.trunc}


@cache
def space_of(op, dtype, target):
    own = (e for e in catalogue().entries if e.op == op and main_dtype(e) == dtype)
    return Space(next(e for e in own if e.outputs[0].dtype == target))


def expected(op, dtype, target, *values, absent=(), **attrs):
    """Inputs past those that are given are left out, and so are the `absent` outputs."""
    space = space_of(op, dtype, target)
    inputs = [None] * len(space.entry.inputs)
    for i, own in enumerate(values):
        inputs[i] = None if own is None else np.array(own, DTYPES[space.entry.inputs[i].dtype])
    entry = space.entry.without([i for i, x in enumerate(inputs) if x is None], absent)
    return evaluate(entry, inputs, [1] * len(inputs), space.defaults | attrs)


def small_cases(op, dtype, target):
    """Those of the smoke cases that the aims fill, so that the aims and forms are checked too."""
    space = space_of(op, dtype, target)
    recipes = [r for r in recipes_for(space, Level.SMOKE) if r.aim and math.prod(r.shape) < 1100]
    cases = [build(space, recipe) for recipe in recipes[:: len(recipes) // 40 + 1]]
    assert len(cases) > 15
    return cases


def nearest(number, dtype, mode="round"):
    """A fraction in a dtype, by looking at each of a float8's values."""
    if dtype.kind in "iu":
        return min(max(ROUNDINGS[mode](number), np.iinfo(dtype).min), np.iinfo(dtype).max)
    values = enumerate(np.arange(128, dtype=np.uint8).view(dtype).astype(float).tolist())
    levels = [(abs(Fraction(v) - abs(number)), k % 2, v) for k, v in values if math.isfinite(v)]
    return math.copysign(min(levels)[2], number)


@pytest.mark.parametrize(
    ("op", "dtype", "target"),
    [
        ("Quantize", "float32", "int32"),
        ("Quantize", "bfloat16", "uint8"),
        ("Quantize", "float16", E4M3),
        ("AscendQuantV2", "float16", "int8"),
        ("AscendQuantV2", "float32", E5M2),
    ],
)
def test_static_quantisers_give_the_rounded_fraction(op, dtype, target):
    checked = 0
    for case in small_cases(op, dtype, target):
        (x, scales, points), attrs, (right,) = case.call.inputs, case.call.attrs, case.expected
        for index in list(np.ndindex(x.shape))[:: x.size // 6 + 1]:
            channel = index[attrs["axis"]] % scales.size
            if not np.isfinite(x[index]):
                continue
            power = -1 if op == "Quantize" else 1 + attrs["sqrt_mode"]
            y = Fraction(float(x[index])) * Fraction(float(scales.flat[channel])) ** power
            y += 0 if points is None else Fraction(float(points.flat[channel]))
            assert right.values[index] == nearest(y, right.dtype, attrs.get("round_mode", "round"))
            checked += 1
    assert checked > 50


def in_double(case):
    return [x if x is None else torch.tensor(x.astype(float)) for x in case.call.inputs]


def assert_accepted(case, results):
    for right, y in zip(case.expected, results, strict=True):
        if right.dtype.itemsize == 1:
            top = {"int8": 127, E4M3: 448, E5M2: 57344}[right.dtype.name]
            y = y.round().clamp(-128, top) if top == 127 else y.clamp(-top, top)
        assert y.shape == right.shape and not wrong(right, y.nan_to_num(0, INF, -INF).numpy())


@pytest.mark.parametrize(
    ("dtype", "target", "top"), [("bfloat16", "int8", 127), ("float16", E4M3, 448)]
)
def test_dynamic_quant_against_float64(dtype, target, top):
    groups = set()
    for case in small_cases("DynamicQuant", dtype, target):
        x, smooth, ends = in_double(case)
        if ends is not None:
            sizes = ends.long().diff(prepend=torch.zeros(1, dtype=torch.long))
            groups |= set(sizes.tolist())
            smooth = smooth.repeat_interleave(sizes, 0).reshape(x.shape)
        x = x if smooth is None else x * smooth
        scale = x.abs().amax(-1) / top
        assert_accepted(case, [x / scale[..., None], scale])
    assert {0, 1} < groups  # empty groups, single rows, and several


@pytest.mark.parametrize(
    ("op", "dtype", "target"),
    [
        ("RmsNormQuantV2", "bfloat16", E4M3),
        ("RmsNormQuantV3", "float32", "int8"),
        ("AddRmsNormQuant", "float32", "int8"),
        ("AddRmsNormQuantV2", "float16", E5M2),
    ],
)
def test_quantising_norms_against_float64(op, dtype, target):
    for case in small_cases(op, dtype, target):
        *addends, gamma, scales1, scales2, points1, points2, beta = in_double(case)
        x, attrs = sum(addends), case.call.attrs
        squares = x.square().mean(tuple(range(-gamma.dim(), 0)), keepdim=True) + attrs["epsilon"]
        if not squares.all():
            continue
        norm = torch.nn.functional.rms_norm(x, gamma.shape, gamma, attrs["epsilon"])
        y = norm if beta is None else norm + beta
        results = [
            (y / scales if attrs["div_mode"] else y * scales) + (0 if points is None else points)
            for scales, points in ((scales1, points1), (scales2, points2))
            if scales is not None
        ]
        results += [squares.rsqrt()] * attrs.get("output_rstd", False)
        results += [x] * (len(addends) - 1) + [norm] * attrs.get("output_res", False)
        assert_accepted(case, results)


def test_an_exact_tie_goes_to_even_after_the_zero_point_is_added():
    (y,) = expected("Quantize", "float32", "int8", [0.25, 0.75, -1.25], [0.5], [1], axis=0)
    assert wrong(y, [2, 2, -2]) == [] and wrong(y, [1, 3, -1]) == [0, 1, 2]


def test_only_a_quotient_within_its_error_of_a_tie_goes_either_way():
    (y,) = expected("Quantize", "float32", "int8", [7.5, 7.5001], [3], axis=0)
    assert wrong(y, [2, 3]) == wrong(y, [3, 3]) == [] and wrong(y, [4, 2]) == [0, 1]


@pytest.mark.parametrize(
    ("target", "low", "high"),
    [("int8", -128, 127), ("uint8", 0, 255), ("int32", -(2**31), 2**31 - 1),
     (E4M3, -448, 448), (E5M2, -57344, 57344)],
)  # fmt: skip
def test_every_dtype_saturates_and_nan_is_open(target, low, high):
    (y,) = expected("Quantize", "float32", target, [-INF, -1e10, 1e10, INF, NAN], [1], axis=0)
    assert wrong(y, [low, low, high, high, 5]) == [] and y.open.tolist() == [False] * 4 + [True]
    assert wrong(y, [high, high, low, low, 0]) == [0, 1, 2, 3]
    assert wrong(y, [low, low, INF if y.has_bounds else high - 1, high, 0]) == [2]


def test_each_round_mode_has_one_result_on_exact_values():
    x = [-2.5, -1, -0.25, 0, 0.25, 1, 1.5]
    for mode, other in product(ROUNDINGS, repeat=2):
        (y,) = expected("AscendQuantV2", "float16", "int8", x, [1], round_mode=mode, sqrt_mode=True)
        assert bool(wrong(y, list(map(ROUNDINGS[other], x)))) == (mode != other)


def test_a_row_of_zeros_has_a_scale_of_zero():
    y, scale = expected("DynamicQuant", "float16", "int8", [[0, 0], [1, -4]])
    assert wrong(y, [0, 0, 32, -127]) == [] and wrong(y, [-128, 0, 31, -128]) == [0, 2, 3]
    assert wrong(scale, [0, 4 / 127]) == [] and wrong(scale, [1e-12, 4 / 128]) == [0, 1]
    y, _ = expected("DynamicQuant", "float16", E4M3, [[0, 0, 0]])
    assert wrong(y, [0, NAN, 448]) == [2]


def test_a_norm_may_be_rounded_to_its_own_dtype_and_no_other():
    # The norm is 1, so the sum with beta is 100.5039, which is a tie in bfloat16 alone.
    inputs = [1], [100.5], [1], None, None, None, [2.0**-8]
    for dtype, accepted in ("bfloat16", []), ("float32", [0]):
        (y,) = expected("RmsNormQuantV2", dtype, "int8", *inputs, absent=[1], epsilon=0.0)
        assert wrong(y, [101]) == [] and wrong(y, [100]) == accepted and wrong(y, [102]) == [0]


def test_only_a_few_rows_keep_their_nan():
    x = np.full((32, 3), NAN, np.float16)
    changes = operators()["DynamicQuant"].domain.valid(x, np.array([INF, -INF, 3], x.dtype), None)
    assert np.flatnonzero(~np.isfinite(changes[0]).all(1)).tolist() == [1, 17]
    assert changes[1].tolist() == [1, -1, 3]


def test_an_entry_whose_attribute_names_another_dtype_is_refused():
    x, y = TensorSpec("x", "float32"), TensorSpec("y", "int8")
    entry = Entry("Quantize", "q", (x, x, None), (y,), (AttrSpec("dtype", "torch.quint8", True),))
    assert "not the output's dtype" in why_untestable(entry)
    assert "does not quantise" in why_untestable(Entry("Quantize", "q", (x, x, None), (x,)))
