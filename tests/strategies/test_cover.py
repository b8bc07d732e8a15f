"""What the directed cases cover, judged from the cases themselves and not from their rows."""

from dataclasses import replace
from functools import cache
from itertools import combinations, permutations, product
from math import prod

import numpy as np
import pytest
from directed import first_round
from hypothesis import given, settings
from hypothesis import strategies as st
from inprocess import entry_for, result_on

from opcert.backends.numpy import NumpyBackend
from opcert.reference.domain.forms import Values
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.factors.contents import COMPUTED_CLASSES, VIEWS, filler_classes
from opcert.strategies.factors.covering import packed
from opcert.strategies.factors.rows import Factor, at_strength, levels
from opcert.strategies.levels import digest, recipes_for
from opcert.strategies.recipe import Strides
from opcert.strategies.valid.choices import replaying
from opcert.strategies.valid.space import Space

SEEDS = pytest.mark.parametrize("seed", [0, 7])
LEVELS = pytest.mark.parametrize("level", [Level.STANDARD, Level.THOROUGH])


@cache
def planned(op, seed, level=Level.STANDARD):
    """Each directed recipe of the level's first round, with its form."""
    space = Space(entry_for(op, "float32"))
    recipes = first_round(space, level, seed, strided=True)
    return [(r, space.form(r.shape, replaying(r.answers)).form) for r in recipes]


def dense(op, seed, level=Level.STANDARD):
    return [(r, f) for r, f in planned(op, seed, level) if set(r.strides) == {Strides.CONTIGUOUS}]


def axes_in(recipe, form):
    return tuple(int(axis) % len(recipe.shape) for axis in np.ravel(form.inputs[1].values))


@settings(max_examples=30)
@given(st.lists(st.integers(1, 5), min_size=3, max_size=7), st.integers(1, 3))
def test_a_cover_has_every_combination_at_its_strength(counts, strength):
    factors = [Factor("f", k) for k in range(len(counts))]
    wanted = at_strength(
        strength, [levels(f, range(n)) for f, n in zip(factors, counts, strict=True)]
    )
    rows = packed(wanted)
    for group in combinations(range(len(counts)), strength):
        seen = {tuple(row.get(factors[k]) for k in group) for row in rows}
        assert set(product(*(range(counts[k]) for k in group))) <= seen
    assert len(rows) <= 3 * prod(sorted(counts)[-strength:]) + 8


@SEEDS
@pytest.mark.parametrize("level, most_unit_axes", [(Level.STANDARD, 0), (Level.THOROUGH, 1)])
def test_every_broadcast_pattern_up_to_rank_4(seed, level, most_unit_axes):
    def pattern(recipe, form):
        padded = [(1,) * (len(recipe.shape) - len(x.shape)) + x.shape for x in form.inputs]
        return tuple((a > 1, b > 1) for a, b in zip(*padded, strict=True))

    shown = [(r, form) for r, form in dense("Add", seed, level) if 0 not in r.shape]
    seen = {pattern(r, form) for r, form in shown if set(r.values) <= {"mixed", "ordinary"}}
    axes = list(product([False, True], repeat=2))
    patterns = [p for rank in range(5) for p in product(axes, repeat=rank)]
    assert {p for p in patterns if p.count(axes[0]) <= most_unit_axes} <= seen
    unit_axes = {(len(p), p.index(axes[0])) for p in seen if p.count(axes[0]) == 1}
    assert {(rank, axis) for rank in (2, 3, 4) for axis in range(rank)} <= unit_axes


@SEEDS
def test_every_subset_of_axes_is_summed_on_values_that_show_a_lost_term(seed):
    shown = [(r, f) for r, f in dense("ReduceSum", seed) if r.aim == "visible terms"]
    seen = {(len(r.shape), *sorted(axes_in(r, f))) for r, f in shown if min(r.shape, default=0) > 1}
    for rank in range(1, 5):
        subsets = (s for k in range(1, rank + 1) for s in combinations(range(rank), k))
        assert {(rank, *subset) for subset in subsets} <= seen


def assert_meet(seen, firsts, seconds, level):
    """Some pair has each of the firsts, and each of the seconds. `thorough` has every pair."""
    wanted = set(product(firsts, seconds))
    seen = seen & wanted
    assert {first for first, _ in seen} == set(firsts)
    assert {second for _, second in seen} == set(seconds)
    assert seen == wanted or level is not Level.THOROUGH


@SEEDS
@LEVELS
def test_each_axis_passes_2_to_the_16_with_each_permutation_and_more_than_one_row(seed, level):
    long = [(r, f) for r, f in dense("Transpose", seed, level) if min(r.shape, default=0) > 1]
    seen = {(axes_in(r, f), axis) for r, f in long for axis, n in enumerate(r.shape) if n > 65536}
    for rank in (2, 3):
        _, *moving = permutations(range(rank))
        assert_meet(seen, moving, range(rank), level)


@SEEDS
@LEVELS
def test_large_tensors_are_also_views_on_each_path(seed, level):
    large = [r for r, _ in planned("ConcatD", seed, level) if prod(r.shape) > 1 << 20]
    seen = {(r.strides[0], r.answers["concat_dim"][0] % len(r.shape)) for r in large}
    assert_meet(seen, ["contiguous", "permuted", "padded", "stride-0"], [0, 1], level)


@SEEDS
def test_each_power_of_two_and_the_sizes_of_models_occur(seed):
    last = {r.shape[-1] for r, _ in dense("Exp", seed) if r.shape}
    wanted = {2**k + step for k in range(1, 16) for step in (-1, 0, 1)}
    assert wanted | {64, 80, 128, 768, 4096, 11008, 50257} <= last


@SEEDS
@LEVELS
def test_the_layouts_of_one_input_meet_those_of_the_other_and_the_classes_of_values(seed, level):
    recipes = [r for r, _ in planned("Add", seed, level)]
    assert_meet({r.strides for r in recipes}, Strides, Strides, level)
    matrices = {r.strides for r in recipes if sum(n > 1 for n in r.shape) > 1}
    for kind in Strides:
        assert {(kind, kind), (kind, Strides.CONTIGUOUS), (Strides.CONTIGUOUS, kind)} <= matrices
    seen = {(r.strides[1], r.values[1]) for r in recipes}
    assert_meet(seen, VIEWS, COMPUTED_CLASSES, level)


@pytest.mark.parametrize("op", ["Acos", "Equal", "IsNan", "Add"])
def test_shapes_are_tested_on_values_whose_results_differ(op):
    space = Space(entry_for(op, "float32"))
    large, small = filler_classes(space)
    assert (large is Values.MIXED) == (op == "Add") and small is not Values.MIXED
    whole = (r for r, form in dense(op, 0) if {x.shape for x in form.inputs} == {r.shape})
    recipe = next(r for r in whole if prod(r.shape) > 1 << 16 and r.values[0] is large)
    results = build(space, recipe).expected[0].values.ravel()
    assert np.mean(results[1:] != results[:-1]) > 0.08 and np.mean(results != results) < 0.5


def test_a_special_value_sits_alone_in_each_spot():
    space, places = Space(entry_for("Exp", "float32")), set()
    for recipe in (r for r, _ in planned("Exp", 0) if r.spot):
        (x,) = build(space, recipe).arrays
        hard = np.flatnonzero(~(abs(x) <= 5))
        assert hard.size <= 1
        places |= {int(k) if k < x.size - 1 else -1 for k in hard}
    assert places == {0, 511, -1}


class Limited(NumpyBackend):
    max_rank = 4


def test_a_result_names_only_the_crossings_that_ran_whole():
    entry = entry_for("Pack", "int8")
    whole = set(result_on("numpy", entry, "standard").covered["crossings"])
    assert {"paths up to rank 4", "each factor", "paths past 2^20", "views × paths"} <= whole
    limited = set(result_on(Limited, entry, "standard").covered["crossings"])
    assert "rows × exact sizes" in limited and "paths up to rank 4" in whole - limited
    small = set(result_on("numpy", entry, "standard", max_elements=1 << 18).covered["crossings"])
    assert "paths up to rank 4" in small and "paths past 2^20" not in small
    assert "paths up to rank 4" not in result_on("numpy", entry).covered["crossings"]


def test_the_entries_of_a_large_file_share_the_sample_of_smoke_and_each_has_all_of_standard():
    alone = entry_for("Add", "float32")
    one, other = (replace(alone, bin_filename=name, in_file=400) for name in "ab")
    whole, first, second = (recipes_for(Space(e), Level.SMOKE) for e in (alone, one, other))
    assert len(first) < len(whole) / 2
    assert {r.shape for r in first} != {r.shape for r in second}
    assert all(any("each factor" in r.crossings for r in recipes) for recipes in (first, second))
    standard = recipes_for(Space(replace(alone, in_file=400)))
    assert digest(standard) == digest(recipes_for(Space(alone)))
