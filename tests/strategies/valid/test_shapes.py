"""Every planned case has the shapes that its entry demands, and what is left free is varied."""

from math import prod

import pytest
from hypothesis import HealthCheck, given, settings
from spec_entries import (
    ANY,
    INDEX,
    MASK,
    SCALAR,
    addr,
    assert_meets,
    attr_values,
    entry,
    index,
    planned,
    shapes,
    sizes,
    tensor,
    values,
)

from opcert.strategies import calls
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space


def test_a_fixed_shape_is_the_only_one():
    assert shapes(planned(entry("Exp", [tensor(3, 4)], [tensor(3, 4)]))) == {(3, 4)}


def test_a_shape_fixed_on_the_output_alone_fixes_the_input():
    assert shapes(planned(entry("Round", [ANY], [tensor(7, 1, 2)]))) == {(7, 1, 2)}


def test_an_empty_shape_list_is_rank_0():
    assert shapes(planned(entry("Exp", [SCALAR], [ANY]))) == {()}


@pytest.mark.parametrize("low, high", [(1, 8), (10, 20), (1000, 1010)])
def test_a_range_is_covered_at_both_ends_and_inside(low, high):
    x = tensor(-1, (low, high))
    found = planned(entry("TensorMove", [x], [x]), level=Level.STANDARD)
    assert sizes(found, 0, 1) == set(range(low, high + 1))
    assert {0, 1, 31, 32, 33} <= sizes(found, 0, 0)
    assert max(sizes(found, 0, 0)) * high > 1 << 19


def test_a_range_with_no_maximum_reaches_large_sizes():
    found = sizes(planned(entry("TensorMove", [tensor((100, -1))], [ANY])), 0, 0)
    assert min(found) == 100 and max(found) > 1 << 16 and len(found) > 20


def test_ranges_on_input_and_output_are_intersected():
    found = planned(entry("Exp", [tensor((2, 9))], [tensor((6, 40))]))
    assert sizes(found, 0, 0) == {6, 7, 8, 9}


def test_a_long_fixed_axis_does_not_multiply_the_large_cases():
    space = Space(entry("Exp", [tensor(-1, 4096, dtype="float16")], [tensor(dtype="float16")]))
    elements = [prod(recipe.shape) for recipe in recipes_for(space, Level.STANDARD)]
    huge = [count for count in elements if count > 1 << 22]
    assert len(huge) == 1 and Level.STANDARD.elements < huge[0] < 1.1 * Level.STANDARD.elements


@pytest.mark.parametrize("layout, rank", [("NCHW", 4), ("NHWC", 4), ("NCDHW", 5)])
@pytest.mark.parametrize("side", ["input", "output"])
def test_a_format_fixes_the_rank_and_nothing_else(layout, rank, side):
    x, y = (tensor(format=layout), ANY)[:: 1 if side == "input" else -1]
    found = planned(entry("TensorMove", [x], [y]))
    assert {len(shape) for shape in shapes(found)} == {rank}
    assert all(len(sizes(found, 0, axis)) > 3 for axis in range(rank))


def test_the_length_of_perm_fixes_the_rank_and_no_size():
    found = planned(entry("Transpose", [ANY, index(3)], [ANY]))
    assert all(len(sizes(found, 0, axis)) > 5 for axis in range(3))
    assert len({tuple(call.inputs[1] % 3) for call in found}) == 6


def test_a_range_on_perm_is_a_range_of_ranks():
    assert list(Space(entry("Transpose", [ANY, index((2, 4))], [ANY])).ranks) == [2, 3, 4]


def test_a_fixed_output_of_transpose_comes_from_every_permutation():
    found = planned(entry("Transpose", [ANY, INDEX], [tensor(2, 3, 4)]))
    assert len(shapes(found)) == 6


def test_fixed_input_and_output_leave_transpose_one_permutation():
    found = planned(entry("Transpose", [tensor(2, 3, 4, 5), INDEX], [tensor(4, 2, 5, 3)]))
    assert {tuple(call.inputs[1] % 4) for call in found} == {(2, 0, 3, 1)}


def test_the_length_of_expands_shape_fixes_the_output_rank_alone():
    found = planned(entry("Expand", [ANY, index(3)], [ANY]))
    assert {len(shape) for shape in shapes(found)} == {0, 1, 2, 3}
    assert all(len({call.outputs[0].shape[axis] for call in found}) > 5 for axis in range(3))


@pytest.mark.parametrize("op", ["Expand", "BroadcastTo"])
def test_a_fixed_unit_axis_is_still_broadcast(op):
    found = planned(entry(op, [tensor(1, 5), INDEX], [ANY]))
    outputs = {call.outputs[0].shape for call in found}
    assert len({shape[-2] for shape in outputs}) > 5
    assert len({len(shape) for shape in outputs}) > 3


def test_addrs_vectors_fix_their_own_axes():
    found = planned(addr(x2=tensor(5), x3=tensor((2, 6))))
    assert {call.outputs[0].shape for call in found} == {(5, m) for m in range(2, 7)}
    assert {(5, 1), (1, 1), (1,), (5, 3), (3,), (1, 3)} <= shapes(found)


def test_a_broadcast_axis_of_addrs_matrix_leaves_the_vector_free():
    found = planned(addr(x1=tensor(1, -1)))
    assert len(sizes(found, 1, 0)) > 10 and len(sizes(found, 0, 1)) > 10
    assert max(prod(call.outputs[0].shape) for call in found) > 1 << 16


def test_addrs_scalars_keep_their_ranks():
    found = planned(addr(x1=tensor(-1), beta=tensor(1), alpha=SCALAR))
    assert (shapes(found, 3), shapes(found, 4)) == ({(1,)}, {()})
    assert len(sizes(found, 1, 0)) > 10 and len(sizes(found, 0, 0)) > 10


def test_inputs_of_different_fixed_ranks_broadcast():
    found = planned(entry("SelectV2", [MASK, tensor(-1), tensor(-1, -1, -1, 6)], [ANY]))
    assert shapes(found, 1) == {(1,), (6,)}
    assert all(len(sizes(found, 2, axis)) > 3 for axis in range(3))


def test_sizes_that_differ_between_input_and_output_are_met_by_the_index_tensor():
    found = planned(entry("Pad", [tensor(-1, 6), INDEX], [tensor(-1, 9)]))
    assert len({tuple(call.inputs[1][1]) for call in found}) > 2
    assert len(sizes(found, 0, 0)) > 10
    found = planned(entry("Tile", [tensor(4), INDEX], [tensor(12)]))
    assert values(found, 1) == {"[3]"}


def test_every_tensor_of_a_dynamic_input_meets_the_entry():
    limited = entry("ConcatD", [[tensor(-1, 4)]], [ANY], concat_dim=None, N=None)
    found = planned(limited)
    assert len({len(call.inputs) for call in found}) > 5
    assert attr_values(found, "concat_dim") == {"-2", "-1", "0", "1"}
    assert any(len({x.shape for x in call.inputs}) > 1 for call in found)


def test_every_tensor_of_a_dynamic_output_meets_the_entry():
    limited = entry("Split", [INDEX, ANY], [[tensor(3, (2, 5))]], num_split=None)
    found = planned(limited)
    assert {call.outputs[0].shape[1] for call in found} == {2, 3, 4, 5}
    assert len({len(call.outputs) for call in found}) > 5


def test_dynamic_is_also_written_without_the_list():
    limited = entry("Pack", [tensor(paramType="dynamic")], [ANY], axis=None, N=None)
    calls = planned(limited)
    assert all(call.attrs["N"] in (len(call.inputs), 1) for call in calls)
    assert {call.attrs["N"] == 1 for call in calls if len(call.inputs) > 1} == {False, True}


def test_an_optional_input_that_is_left_out_arrives_as_none():
    found = planned(entry("PadV2", [ANY, INDEX, None], [ANY]))
    assert all(call.inputs[2] is None for call in found)


def test_an_optional_output_that_is_left_out_is_not_expected(declare):
    declare("Both", outputs=2, moves=True)(lambda x: (x, x.reshape(-1)))
    found = planned(entry("Both", [ANY], [None, tensor(6)]))
    assert {call.outputs[0].shape for call in found} == {(6,)}
    assert len(shapes(found)) > 3


def test_a_backend_without_degenerate_shapes_gets_none_from_a_range_that_has_them():
    limited = entry("TensorMove", [tensor((0, 3), -1)], [ANY])
    assert sizes(planned(limited), 0, 0) == {0, 1, 2, 3}
    assert sizes(planned(limited, degenerate=False), 0, 0) == {1, 2, 3}


def test_an_entry_that_is_only_for_empty_tensors_is_tested_on_them():
    found = planned(entry("Exp", [tensor(0, -1)], [ANY]), degenerate=False)
    assert sizes(found, 0, 0) == {0}


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(calls(entry("Transpose", [tensor((2, 5), -1, 7), INDEX], [tensor(-1, 7, -1)])))
def test_the_public_strategy_meets_the_entry(call):
    assert_meets(call, (1, 1))
