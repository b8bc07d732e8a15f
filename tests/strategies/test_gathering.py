"""A gathered case accepts what its inputs would accept if they were bounded whole."""

from dataclasses import replace
from itertools import product
from math import prod
from random import Random

import numpy as np
import pytest
from directed import first_round, plain_case
from inprocess import main_dtype
from oracles import space_of

from opcert.conformance.judging.accepted import accepted_by
from opcert.reference import dimensions
from opcert.reference.acceptance.gathered import Gathered
from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.reference.catalogue import catalogue
from opcert.reference.evaluation import STANDARD, expect
from opcert.reference.registry import operators
from opcert.specs import load_entries
from opcert.specs.allowances import WIDER_BOUNDS
from opcert.specs.dtypes import bits
from opcert.strategies.arrays import periods
from opcert.strategies.arrays.build import build
from opcert.strategies.arrays.independence import independent_axes
from opcert.strategies.effort import Level
from opcert.strategies.required import ordinary
from opcert.strategies.valid.defaults import default_spec
from opcert.strategies.valid.space import Space

ENTRIES = [*(variant for entry in load_entries() for variant in entry.variants())]
ENTRIES += catalogue().entries
QUICK = [
    "Exp",
    "Addr",
    "Quantize",
    "DynamicQuant",
    "RotaryEmbedding",
    "Attention",
    "MaxPoolV3",
    "ReduceSum",
    "TopKV2",
]
#: No trial finds an independent axis in these. That costs time, but never gives a wrong verdict.
NEVER_GATHERED = [
    "CrossEntropyLoss",
    "NLLLoss",
    "Dot",
    "ForeachNonFiniteCheckAndUnscale",
    "ForeachNorm",
    "ReduceAll",
    "ReduceAny",
    "RmsNormGrad",
]
ACCURACIES = [*map(Accuracy, Profile), STANDARD.allowing(WIDER_BOUNDS)]


def exported(expected):
    """The open elements, and at the others a right value and the ends of each interval."""
    accepted = accepted_by(expected)
    ends = [end.reshape(expected.shape) for pair in accepted.intervals for end in pair]
    return accepted.open, [array[~accepted.open] for array in (expected.values, *ends)]


def assert_accepts_the_same(case, accuracy, rng):
    for ours, whole in zip(case.expected, expect(replace(case, repeats=()), accuracy), strict=True):
        assert (ours.shape, ours.dtype) == (whole.shape, whole.dtype)
        (our_open, our_arrays), (open, arrays) = exported(ours), exported(whole)
        np.testing.assert_array_equal(our_open, open)
        for one, other in zip(our_arrays, arrays, strict=True):
            assert ((one == other) | ((one != one) & (other != other))).all()

        got = np.array(whole.values, order="C")
        is_off = rng.random(got.shape) < 0.02
        bits(got)[is_off] ^= rng.choice([1, 2, 9, 120], is_off.sum()).astype(bits(got).dtype)
        if isinstance(ours, Gathered):
            np.testing.assert_array_equal(*(one.compare(got, ()).wrong for one in (ours, whole)))


def check_some(space, recipes, count):
    """Checks up to so many gathered cases, under each accuracy in turn. Gives their number."""
    rng, checked = np.random.default_rng(0), 0
    for recipe in Random(0).sample(recipes, len(recipes)):
        accuracy = ACCURACIES[checked % len(ACCURACIES)]
        case = build(space, recipe, accuracy)
        if case.repeats:
            assert_accepts_the_same(case, accuracy, rng)
            checked += 1
        if checked == count:
            break
    return checked


def costing(space, least, most):
    recipes = first_round(space, Level.STANDARD, strided=True)
    return [recipe for recipe in recipes if least < space.family.cost(recipe.shape) <= most]


@pytest.fixture
def gathering_small_cases(monkeypatch):
    """Small cases have far more forms between them, and cost little to bound whole."""
    monkeypatch.setattr(periods, "_MOST_WHOLE", 1 << 6)
    monkeypatch.setattr(periods, "_SMALL_CASE", 1 << 4)


@pytest.mark.parametrize("op", ["Add", "SoftmaxV2", "MatMulV3", "LayerNormV4", "Conv2DV2"])
def test_a_large_gathered_case_accepts_what_the_whole_does(op):
    space = space_of(op, "float16")
    assert check_some(space, costing(space, 1 << 15, 1 << 17), count=3) == 3


def operators_that_compute():
    """A test's parameters: one entry of each operator, in float16 if it has that."""
    chosen = {}
    for entry in sorted(ENTRIES, key=lambda entry: main_dtype(entry) != "float16"):
        chosen.setdefault(entry.op, entry)
    for op, entry in sorted(chosen.items()):
        if not operators()[op].meaning.moves:
            yield pytest.param(entry, id=op, marks=() if op in QUICK else pytest.mark.slow)


@pytest.mark.usefixtures("gathering_small_cases")
@pytest.mark.parametrize("entry", [*operators_that_compute()])
def test_every_operator_accepts_the_same_gathered_and_whole(entry):
    space = Space(entry)
    if space.operator.meaning.is_pointwise or entry.op.startswith("Foreach"):
        recipes, count = first_round(space, Level.SMOKE, strided=True), len(ACCURACIES)
        recipes = [recipe for recipe in recipes if 200 < prod(recipe.shape) <= 20_000]
    else:
        recipes, count = costing(space, 200, 20_000)[::2], 4 * len(ACCURACIES)
    assert check_some(space, recipes, count) or entry.op in NEVER_GATHERED


@pytest.mark.parametrize(
    "op, shape, answers, attrs, independent",
    [
        ("SoftmaxV2", (300, 200), {"along": (0,)}, {}, {1}),
        ("SoftmaxV2", (300, 200), {"along": (1,)}, {}, {0}),
        ("Cumsum", (300, 200), {"axis": (0,)}, {}, {1}),
        ("Cumsum", (300, 200), {"axis": (1,)}, {"reverse": True, "exclusive": True}, {0}),
        ("MatMulV3", (300, 200, 100), {}, {}, {0, 1}),
        ("BatchNormV3", (30, 40, 20, 20), {"is_training": (0,)}, {}, {1}),
        ("Attention", (8, 8, 130, 130), {}, {"is_causal": 0}, {0, 1, 2}),
        ("Attention", (8, 8, 130, 130), {}, {"is_causal": 1}, {0, 1}),
        ("ReduceSum", (300, 200), {"kept axes": (0, 0)}, {}, set()),
    ],
)
def test_only_independent_axes_are_gathered(op, shape, answers, attrs, independent):
    """They are numbered as in the output, which lacks the k of a product."""
    case = plain_case(op, shape, answers=answers, **attrs)
    found = independent_axes(space_of(op, "float32"), case.recipe, case.form, shortest=4)
    assert {axis.outputs[0] for axis in found} == independent >= set(case.periods)
    assert sorted(axis.length for axis in found) == sorted(
        case.expected[0].shape[k] for k in independent
    )


def test_a_saturated_softmax_does_not_hide_that_causal_queries_depend_on_their_position():
    entries = [e for e in ENTRIES if e.op == "Attention" and e.dtypes[0] == "float16"]
    for space in map(Space, entries):
        for recipe in costing(space, 200, 20_000):
            causal = replace(recipe, attrs={**recipe.attrs, "is_causal": 1, "scale": 1.0})
            form = space.form_of(recipe.shape, recipe.chosen)
            if min(recipe.shape[-2:]) > 4:  # the queries and the keys
                found = independent_axes(space, causal, form, shortest=2)
                assert {axis.outputs[0] for axis in found} <= {0, 1}


@pytest.mark.parametrize("op", ["ArgMaxV2", "Sort"])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_axis_whose_positions_are_an_output_is_not_gathered(op, axis):
    case = plain_case(op, (300, 200), answers={"axis": (axis,)})
    assert axis not in [repeat.inputs[0] for repeat in case.repeats]


def test_code_of_the_users_is_tried_at_late_positions_too(declare):
    def masked(x):
        return x * (np.arange(x.shape[-1]) < 250)

    declare("Masked", shapes=dimensions("m n"), dtypes=["float"])(masked)
    space = Space(default_spec(operators()["Masked"]).entries[0])
    assert set(build(space, ordinary(space, (200, 300), seed=0)).periods) == {0}


def test_rows_in_groups_of_their_own_scales_are_not_gathered():
    given = {"has input smooth_scales": (0,), "has input group_index": (0,)}
    grouped = plain_case("DynamicQuant", (30, 200, 16), "float16", given)
    assert grouped.call.inputs[2][0] > 100 and not grouped.periods
    plain = plain_case("DynamicQuant", (30, 200, 16), "float16", {"has input group_index": (1,)})
    assert set(plain.periods) == {0, 1}


@pytest.mark.parametrize("length", [64, 300, 5000, 70_000])
def test_a_period_divides_no_tile_and_no_limit_of_a_launch(length):
    tiles = [2**k * odd for k in range(17) for odd in (1, 3, 5, 7, 9)]
    shifts = [shift for shift in (*tiles, 255, 4095, 65535) if shift < length]
    for seed, cost in product(range(40), [4, 16, 256, 4096]):
        chosen = periods._slices([length, length], cost, 1, Random(seed))
        chosen += periods._slices([length], cost, 1, Random(seed))
        assert chosen[0] != chosen[1]
        assert all(shift % period for shift in shifts for period in chosen)
