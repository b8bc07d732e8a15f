"""Failures of the benchmark's kernels shrink to the smallest case that has the fault."""

import math
import time

import numpy as np
import pytest
import scoring
from directed import plain_case, space_of
from faults.kernel import kernels
from inprocess import entry_for

from opcert.reference.domain.forms import Values
from opcert.reference.evaluation import STANDARD
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.recipe import Recipe, Strides
from opcert.strategies.shrinking.shrink import shrink
from opcert.strategies.valid.space import Space

PLAIN = {"base": -1, "scale": 1, "shift": 0}


def shrunk(name):
    (result,) = scoring.shrink(scoring.Group((name,), kernels()[name].dtypes[0], "standard", 0))
    return result


@pytest.mark.parametrize(
    ("name", "attrs"),
    [
        ("exp.cast_truncates", PLAIN),
        ("exp.one_wrong_segment_in_4096", PLAIN),
        ("exp.fast_path_forgets_shift", PLAIN | {"shift": 1}),
        ("exp.path_without_shift_forgets_scale", PLAIN | {"base": 2, "scale": 2}),
        ("round.ties_away_from_zero", {"decimals": 0}),
        ("round.ties_away_only_with_decimals", {"decimals": 1}),
        ("round.negative_integer_ties_go_up", {"decimals": -1}),
        ("addr.outer_product_kept_in_storage", {}),
        ("addr.zero_beta_keeps_nan", {}),
        ("expand.passes_through_double", {}),
    ],
)
def test_a_value_fault_shrinks_to_one_element_and_the_simplest_attributes(name, attrs):
    result = shrunk(name)
    assert (result.elements, result.attrs) == (1, attrs)


@pytest.mark.parametrize(
    ("name", "output", "attrs"),
    [
        ("exp_loops.tail_forgets_shift", (129,), PLAIN | {"shift": 1}),
        ("exp_loops.tail_flushes", (9,), PLAIN),
        ("exp_loops.ignores_strides", (2,), PLAIN),
        ("exp_loops.tiling_divides_by_zero", (0,), PLAIN),
        ("round.tail_rounds_ties_away", (9,), {"decimals": 0}),
        ("addr_loops.corner_tile_is_skipped", (65, 65), {}),
        ("expand.middle_broadcast_is_tiled", (2, 2, 2), {}),
        ("expand.repeat_count_has_16_bits", (65536,), {}),
        ("transpose.whole_tiles_are_not_transposed_inside", (16, 16), {}),
    ],
)
def test_a_shape_fault_shrinks_to_its_smallest_shape(name, output, attrs):
    result = shrunk(name)
    assert (result.shapes[-1], result.attrs) == (output, attrs)


@pytest.mark.parametrize(
    "name", ["exp_loops.cache_key_lacks_attributes", "addr_loops.alpha_is_compiled_in"]
)
def test_a_fault_of_caching_is_found_on_a_tiny_shape(name):
    assert shrunk(name).elements <= 4


def test_a_fault_that_shows_deep_in_a_long_list_shrinks_to_one_tensor():
    space = Space(entry_for("ForeachAddScalarList", "float32"))
    cases = (build(space, recipe) for recipe in recipes_for(space, Level.STANDARD))
    start = next(case for case in cases if case.counts[0] > 100 and case.arrays[90].size > 1)
    x, scalar = start.arrays[90].flat[1], start.arrays[-1][90]

    def fails(case):
        pairs = zip(case.arrays[:-1], case.arrays[-1], strict=True)
        return () if any(other == scalar and x in tensor for tensor, other in pairs) else None

    small = shrink(space, STANDARD, start, (), fails, math.inf)
    assert [array.ravel().tolist() for array in small.arrays] == [[x], [scalar]]


def test_the_two_halves_of_a_gated_input_shrink_together():
    space = Space(entry_for("GLU", "float32"))
    start = build(
        space, Recipe((50,), (), space.defaults, (Values.ORDINARY,), (Strides.CONTIGUOUS,))
    )
    pair = start.arrays[0][[30, 80]].tolist()

    def fails(case):
        pairs = case.arrays[0].reshape(2, -1).T.tolist()
        return (pairs.index(pair),) if pair in pairs else None

    assert shrink(space, STANDARD, start, (30,), fails, math.inf).arrays[0].tolist() == pair


def shrunk_while(fails, seconds):
    space = Space(entry_for("Round", "float32"))
    recipe = Recipe((50,), (), {"decimals": 2}, (Values.ORDINARY,), (Strides.CONTIGUOUS,))
    start = build(space, recipe)
    return start, shrink(space, STANDARD, start, (), fails, time.monotonic() + seconds)


def test_nothing_runs_after_the_deadline():
    start, best = shrunk_while(lambda case: pytest.fail("a case was run"), -1)
    assert best is start


def test_values_that_a_failure_does_not_need_are_cleared():
    def fails(case):
        (x,) = case.call.inputs
        return () if x.size >= 40 and x.min() < -4 and x.max() > 4 else None

    _, best = shrunk_while(fails, 60)
    (x,) = best.call.inputs
    low, high = sorted(x[x != 1])
    assert x.size == 40 and -5 <= low < -4 and 4 < high <= 5
    # Each keeps only the first bit that takes it past 4.
    assert math.log2(-low - 4).is_integer() and math.log2(high - 4).is_integer()


def test_simpler_attributes_are_not_bought_with_a_larger_case():
    failed = []

    def fails(case):
        call = case.call
        if call.attrs["decimals"] != 2 and np.size(call.inputs[0]) < 1000:
            return None
        failed.append(case)
        return ()

    _, best = shrunk_while(fails, 60)
    assert (best.elements, best.call.attrs) == (1, {"decimals": 2})
    assert best is failed[-1]
    assert any(case.call.attrs["decimals"] == 0 for case in failed)


def test_a_gathered_failure_is_first_tried_on_its_small_case():
    case = plain_case("SoftmaxV2", (3000, 200), answers={"along": (1,)})
    (repeat,) = case.repeats
    tried = []

    def fails(smaller):
        tried.append(smaller.arrays[0])
        return (0, 0) if smaller.recipe.shape[-1] >= 100 else None

    space = space_of("SoftmaxV2", "float32")
    best = shrink(space, STANDARD, case, (2999, 0), fails, deadline=math.inf)
    assert np.array_equal(tried[0], case.arrays[0][: repeat.period])
    assert max(x.size for x in tried) == tried[0].size and best.arrays[0].size == 100
