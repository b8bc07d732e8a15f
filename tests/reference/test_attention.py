"""Attention and RotaryEmbedding, against ONNX's reference evaluator and values worked by hand."""

import math
from functools import cache
from random import Random

import numpy as np
import pytest
from directed import first_round
from onnx import helper
from onnx.reference import ReferenceEvaluator
from oracles import evaluate

from opcert.reference.catalogue import catalogue
from opcert.specs.dtypes import DTYPES
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.valid.space import Space

NAN, INF, F32 = math.nan, math.inf, np.float32


@cache
def space_of(op, dtype, last):
    """`last` is the dtype of the mask, or of the positions."""
    own = (e for e in catalogue().entries if e.op == op)
    return Space(next(e for e in own if (e.inputs[0].dtype, e.inputs[3].dtype) == (dtype, last)))


def expected(op, dtype, values, last, attrs):
    space = space_of(op, dtype, last)
    inputs = [
        None if own is None else np.array(own, DTYPES[spec.dtype])
        for own, spec in zip(values, space.entry.inputs, strict=True)
    ]
    entry = space.entry.without([3] * (values[3] is None), ())
    return evaluate(entry, inputs, [1] * 4, space.defaults | attrs)[0]


def one_head(q, k, v, mask=None, dtype="float32", **attrs):
    last = "bool" if np.asarray(mask).dtype == bool else dtype
    return expected("Attention", dtype, [[[q]], [[k]], [[v]], mask], last, attrs)


def compared(right, values):
    got = np.array(values).astype(right.dtype).reshape(right.shape)
    with np.errstate(all="ignore"):
        return right.compare(got, [got])


def wrong(right, values):
    return compared(right, values).wrong.tolist()


def small_cases(space, wanted):
    recipes = first_round(space, Level.STANDARD)
    recipes = [r for r in recipes if wanted(r) and math.prod(r.shape) < 600]
    assert len(recipes) > 15
    return [build(space, recipe) for recipe in Random(0).sample(recipes, min(len(recipes), 80))]


def by_onnx(op, inputs, **attrs):
    """In float64."""
    with np.errstate(all="ignore"):
        given = [x if x.dtype.kind in "bi" else x.astype(float) for x in inputs if x is not None]
        feeds = {str(i): x for i, x in enumerate(given)}
        node = helper.make_node(op, list(feeds), ["y"], **attrs)
        return ReferenceEvaluator(node, opsets={"": 23}).run(None, feeds)[0]


@pytest.mark.parametrize(
    ("dtype", "mask_dtype"), [("float32", "float32"), ("float16", "bool"), ("bfloat16", "bfloat16")]
)
def test_attention_against_onnx(dtype, mask_dtype):
    seen = set()
    for case in small_cases(space_of("Attention", dtype, mask_dtype), lambda recipe: recipe.aim):
        (q, k, v, mask), attrs, (right,) = case.call.inputs, case.call.attrs, case.expected
        # The evaluator takes the causal limit from the mask's shape, so each query needs a row.
        rows = mask if mask is None else mask.repeat(q.shape[2] // mask.shape[-2], -2)
        given = {name: value for name, value in attrs.items() if value}
        y = by_onnx("Attention", [q, k, v, rows], **given)
        assert y.shape == right.shape and not wrong(right, y)
        # The evaluator takes the root of the scale in float32, and V holds values of a few units.
        np.testing.assert_allclose(right.exact_at(np.arange(y.size)), y.ravel(), 1e-6, 1e-6)
        facts = {"grouped": q.shape[1] > k.shape[1], "other size of V": v.shape[3] != k.shape[3]}
        facts |= {"no mask": mask is None, "mask of lower rank": mask is not None and mask.ndim < 4}
        seen |= {name for name, value in (attrs | facts).items() if value}
    assert seen == {"is_causal", "scale", *facts, *["softcap"] * (dtype == "float32")}


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_rotary_embedding_against_onnx(dtype):
    seen = set()
    for case in small_cases(space_of("RotaryEmbedding", dtype, "int64"), lambda recipe: True):
        (_, cos, _, positions), attrs, (right,) = case.call.inputs, case.call.attrs, case.expected
        assert positions is None or 0 <= positions.min() <= positions.max() < len(cos)
        y = by_onnx("RotaryEmbedding", case.call.inputs, **attrs)
        # Products of float32 are exact in float64, so both round just once.
        np.testing.assert_array_equal(right.exact_at(np.arange(y.size)).reshape(right.shape), y)
        seen |= {(name, bool(value)) for name, value in attrs.items()} | {positions is None}
    assert len(seen) == 2 * len(attrs) + 2


def test_the_causal_limit_starts_at_the_first_key():
    y = one_head([[0], [0]], [[0], [0], [0]], [[6], [0], [12]], is_causal=1)
    assert wrong(y, [6, 3]) == [] and wrong(y, [3, 6]) == [0, 1]


@pytest.mark.parametrize("mask", [[[False, False], [False, True]], [[-INF, -INF], [-INF, 0]]])
def test_a_query_that_sees_no_key_gives_zero(mask):
    y = one_head([[1], [1]], [[1], [2]], [[4], [8]], mask)
    assert wrong(y, [0, 8]) == [] and wrong(y, [NAN, 8]) == wrong(y, [6, 8]) == [0]


def test_a_nan_is_open_only_where_it_is_hidden():
    y = one_head([[1], [1]], [[1], [2]], [[4, 4], [NAN, 8]], is_causal=1)
    assert (
        wrong(y, [4, 4, NAN, y.values.flat[3]]) == wrong(y, [NAN, 4, NAN, y.values.flat[3]]) == []
    )
    assert wrong(y, [4, NAN, 4, NAN]) == [1, 2, 3]


def test_the_soft_cap_comes_before_the_mask():
    def weight(score):
        return 1 / (1 + math.exp(-score))

    y = one_head([[1]], [[0], [3]], [[0], [1]], [[0.0, -2.0]], softcap=2.0)
    assert wrong(y, weight(2 * math.tanh(1.5) - 2)) == []
    assert wrong(y, weight(2 * math.tanh(0.5))) == wrong(y, weight(1)) == [0]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_weights_may_be_rounded_to_the_dtype_of_the_inputs_but_scores_may_not(dtype):
    rng = np.random.default_rng(0)

    def stored(x, dtype=dtype):
        return x.astype(DTYPES[dtype]).astype(F32)

    q, k, v = stored(rng.normal(size=(3, 24, 8)))
    q[:, 0] = k[:, 0] = 16  # every score is near 256, where 16 bits are coarse
    right = one_head(q, k, v, dtype=dtype, scale=1.0)

    def flash(scores, weights_dtype):
        weights = np.exp(scores - scores.max(1, keepdims=True))
        return stored(weights, weights_dtype) @ v / weights.sum(1, keepdims=True)

    assert not wrong(right, flash(q @ k.T, dtype))
    assert wrong(right, flash(stored(q @ k.T, "float16"), dtype))
    assert bool(wrong(right, flash(q @ k.T, "bfloat16"))) == (dtype != "bfloat16")


def test_a_quarter_turn_pairs_halves_or_neighbours_and_copies_the_rest():
    values = [[[[[1, 2, 3, 4, 5, 6]]]], [[1, 1], [0, 0]], [[0, 0], [1, 1]], [[1]]]
    results = [-3, -4, 1, 2, 5, 6], [-2, 1, -4, 3, 5, 6]
    for interleaved in 0, 1:
        attrs = {"interleaved": interleaved, "rotary_embedding_dim": 4}
        y = expected("RotaryEmbedding", "float32", values, "int64", attrs)
        assert wrong(y, results[interleaved]) == []
        assert wrong(y, results[1 - interleaved]) == [0, 1, 2, 3]


def test_the_products_of_a_rotation_may_not_be_rounded_to_16_bits():
    a, c = 1 + 2.0**-10, 1 + 2.0**-9
    y = expected("RotaryEmbedding", "float16", [[[[[a, 1]]]], [[[a]]], [[[c]]], None], "int64", {})
    assert wrong(y, [2.0**-20, a + a * c]) == [] and wrong(y, [0, a + a * c]) == [0]
