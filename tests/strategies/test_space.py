"""Every planned case meets what its spec entry says, and what the entry allows is really varied."""

import json
from dataclasses import replace
from math import prod

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings

from opcert.reference import Attr, Data, Form, Shapes
from opcert.reference.catalogue import catalogue
from opcert.reference.registry import declared_for
from opcert.specs.errors import InputError
from opcert.specs.schema import parse_entries
from opcert.strategies.arrays.build import build
from opcert.strategies.drawn import calls
from opcert.strategies.levels import Level, recipes_for
from opcert.strategies.valid.choices import Choice, ChoiceKind, Chosen, replaying
from opcert.strategies.valid.space import Space, variants_of, why_untestable

ATTR_TYPES = {bool: "bool", int: "int", float: "float", str: "string", list: "list_int"}


def tensor(*shape, dtype="float32", **fields):
    """A size is a number, -1, or a (min, max) range. With no sizes, any rank."""
    ranges = [list(size) if isinstance(size, tuple) else [0, -1] for size in shape]
    sizes = [-1 if isinstance(size, tuple) else size for size in shape]
    return {"dtype": dtype, **({"shape": sizes, "range": ranges} if shape else {}), **fields}


def index(*shape):
    return tensor(*shape, dtype="int64")


ANY, INDEX, MASK = tensor(), index(), tensor(dtype="bool")
SCALAR = {"dtype": "float32", "shape": []}


def entry(op, inputs, outputs, rival=None, **attrs):
    """The first entry of a spec file. `rival` gives the attributes in which a second differs."""

    def written(name, values):
        listed = [
            {"name": key, "dtype": ATTR_TYPES.get(type(value), "int"), "value": value}
            for key, value in values.items()
        ]
        return {"bin_filename": name, "inputs": inputs, "outputs": outputs, "attrs": listed}

    entries = [written("own", attrs), *([written("rival", attrs | rival)] if rival else [])]
    return parse_entries(json.dumps({"op_type": op, "op_list": entries}).encode(), "test", None)[0]


def assert_meets(call, counts):
    """Against the entry's own numbers, without the code that the search uses."""
    specs = [t for t, count in zip(call.entry.inputs, counts, strict=True) for _ in range(count)]
    outputs = [spec for spec in call.entry.outputs if spec]
    specs += outputs * len(call.outputs) if outputs[0].dynamic else outputs
    for spec, array in zip(specs, [*call.inputs, *call.outputs], strict=True):
        assert (spec is None) == (array is None)
        if spec and spec.sizes is not None:
            assert len(array.shape) == len(spec.sizes)
            for size, (low, high) in zip(array.shape, spec.sizes, strict=True):
                assert low <= size <= (size if high is None else high)


def planned(entry, degenerate=True, level=Level.SMOKE):
    """The calls of a plan, each checked against the entry and replayed from its recipe."""
    assert why_untestable(entry) is None
    space, found = Space(entry, degenerate), []
    for recipe in recipes_for(space, level, seed=1, strided=True):
        again = space.form(recipe.shape, replaying(recipe.answers))
        assert (again.shape, again.chosen) == (recipe.shape, recipe.chosen)
        case = build(space, recipe)
        assert_meets(case.call, case.counts)
        found.append(case.call)
    return found


def sizes(found, position, axis):
    return {call.inputs[position].shape[axis] for call in found}


def shapes(found, position=0):
    return {call.inputs[position].shape for call in found}


def values(found, position):
    return {repr(call.inputs[position].tolist()) for call in found}


def attr_values(found, name):
    return {repr(call.attrs[name]) for call in found}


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
    space = Space(entry("Exp", [tensor(-1, 4096)], [ANY]))
    elements = [prod(recipe.shape) for recipe in recipes_for(space, Level.STANDARD)]
    assert 1 << 20 <= max(elements) <= 1 << 22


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


def addr(x1=ANY, x2=ANY, x3=ANY, beta=ANY, alpha=ANY, y=ANY):
    return entry("Addr", [x1, x2, x3, beta, alpha], [y])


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
    own = entry("ConcatD", [[tensor(-1, 4)]], [ANY], concat_dim=None, N=None)
    found = planned(own)
    assert len({len(call.inputs) for call in found}) > 5
    assert attr_values(found, "concat_dim") == {"-2", "-1", "0", "1"}
    assert any(len({x.shape for x in call.inputs}) > 1 for call in found)


def test_every_tensor_of_a_dynamic_output_meets_the_entry():
    own = entry("Split", [INDEX, ANY], [[tensor(3, (2, 5))]], num_split=None)
    found = planned(own)
    assert {call.outputs[0].shape[1] for call in found} == {2, 3, 4, 5}
    assert len({len(call.outputs) for call in found}) > 5


def test_dynamic_is_also_written_without_the_list():
    own = entry("Pack", [tensor(paramType="dynamic")], [ANY], axis=None, N=None)
    calls = planned(own)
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


def test_a_string_selects_the_entry():
    found = planned(entry("MirrorPad", [ANY, INDEX], [ANY], mode="SYMMETRIC"))
    assert attr_values(found, "mode") == {"'SYMMETRIC'"}
    assert any(call.inputs[1][-1, 0] == call.inputs[0].shape[-1] > 0 for call in found)


@pytest.mark.parametrize("value, seen", [(True, {"True"}), (None, {"True", "False"})])
def test_a_bool_selects_the_entry(declare, value, seen):
    declare("Flag", attrs={"on": Attr(False, True)}, moves=True)(lambda x, on: x)
    assert attr_values(planned(entry("Flag", [ANY], [ANY], on=value)), "on") == seen


def test_a_number_selects_only_where_entries_differ():
    alone = planned(entry("Round", [ANY], [ANY], decimals=7))
    assert {"0", "7"} < attr_values(alone, "decimals")
    selected = planned(entry("Round", [ANY], [ANY], rival={"decimals": 0}, decimals=7))
    assert attr_values(selected, "decimals") == {"7"}


def test_a_selected_float_is_never_sampled_and_a_missing_attribute_has_its_default():
    found = planned(entry("Exp", [ANY], [ANY], rival={"scale": 1.0}, scale=0.1, shift=None))
    assert attr_values(found, "scale") == {repr(float(np.float32(0.1)))}
    assert attr_values(found, "base") == {"-1.0"}
    assert len(attr_values(found, "shift")) > 3


@pytest.mark.parametrize("axis, lowest", [(2, 3), (-4, 4)])
def test_a_selected_axis_rules_out_the_ranks_that_lack_it(axis, lowest):
    own = entry("ConcatD", [[ANY]], [ANY], rival={"concat_dim": 0}, concat_dim=axis, N=None)
    assert list(Space(own).ranks) == list(range(lowest, 9))
    assert attr_values(planned(own), "concat_dim") == {str(axis)}


def test_a_selected_count_need_not_be_one_that_the_family_offers():
    found = planned(entry("Unpack", [ANY], [[ANY]], rival={"num": 2}, num=7, axis=None))
    assert {len(call.outputs) for call in found} == {7}
    assert len(shapes(found)) > 30


def test_a_selected_diagonal_may_lie_outside_the_matrix():
    found = planned(entry("Tril", [ANY], [ANY], rival={"diagonal": 0}, diagonal=-9))
    assert attr_values(found, "diagonal") == {"-9"}
    assert min(sizes(found, 0, -2)) < 9 < max(sizes(found, 0, -2))


def test_a_selected_position_lengthens_the_axis_that_must_hold_it(declare):
    def positions(shape, draw):
        return Form([Data(shape)], {"at": draw.integer("at", 0, shape[0] - 1)})

    family = Shapes(positions, ranks=(1, 2), empty=False)
    declare("Row", shapes=family, attrs={"at": Attr(0)}, moves=True)(lambda x, at: x[at])
    found = sizes(planned(entry("Row", [ANY], [ANY], rival={"at": 0}, at=20)), 0, 0)
    assert min(found) == 21 and len(found) > 5


def test_a_list_selects_by_its_length():
    rival = {"shifts": [0], "dims": [0]}
    found = planned(entry("Roll", [ANY], [ANY], rival, shifts=[1, 1, 1], dims=[0, 1, 2]))
    assert {(len(c.attrs["shifts"]), len(c.attrs["dims"])) for c in found} == {(3, 3)}
    assert len(attr_values(found, "shifts")) > 40 and len(attr_values(found, "dims")) > 15


@pytest.mark.parametrize("attr, seen", [(Attr([1]), 1), (Attr([1], [2, 3], [4, 5, 6]), 2)])
def test_a_list_that_no_form_sets_selects_by_its_length_too(declare, attr, seen):
    declare("Listed", attrs={"steps": attr}, moves=True)(lambda x, steps: x)
    found = planned(entry("Listed", [ANY], [ANY], rival={"steps": [1]}, steps=[7, 7]))
    assert {len(call.attrs["steps"]) for call in found} == {2}
    assert len(attr_values(found, "steps")) == seen


NO_CASE = "no case in the operator's domain"


@pytest.mark.parametrize(
    "own, reason",
    [
        (entry("Exp", [tensor(3)], [tensor(4)]), NO_CASE),
        (entry("Exp", [tensor(-1)], [tensor(-1, -1)]), NO_CASE),
        (entry("Exp", [tensor((1, 5))], [tensor((6, 9))]), NO_CASE),
        (entry("Exp", [tensor(*[1] * 9)], [ANY]), NO_CASE),
        (entry("Exp", [tensor(10**6, 10**6)], [tensor(10**6, 10**6)]), "more than 16,777,216"),
        (entry("Expand", [tensor(0), INDEX], [ANY]), NO_CASE),
        (entry("Expand", [tensor(-1, -1), index(1)], [ANY]), NO_CASE),
        (entry("Transpose", [tensor(2, 3), INDEX], [tensor(2, 4)]), NO_CASE),
        (entry("Transpose", [ANY, index(2, 2)], [ANY]), NO_CASE),
        (addr(x1=tensor(3, 4), x2=tensor(5)), NO_CASE),
        (addr(beta=tensor(2)), NO_CASE),
        (entry("Tril", [tensor(-1)], [ANY]), NO_CASE),
        (entry("MirrorPad", [ANY, INDEX], [ANY], mode="WRAP"), NO_CASE),
        (entry("Pack", [[ANY]], [ANY], rival={"axis": 0}, axis=8, N=None), NO_CASE),
        (entry("Split", [INDEX, ANY], [[ANY]], rival={"num_split": 1}, num_split=0), NO_CASE),
        (
            entry("Roll", [ANY], [ANY], {"shifts": [0], "dims": [0]}, shifts=[1, 1], dims=[0] * 3),
            NO_CASE,
        ),
        (entry("Exp", [None], [ANY]), "needs input 0"),
        (entry("Transpose", [ANY, None], [ANY]), "needs input 1"),
        (entry("Exp", [[ANY]], [ANY]), "input 0 is one tensor"),
        (entry("Pack", [ANY], [ANY]), "input 0 is a list"),
        (entry("Exp", [ANY], [[ANY]]), "output 0 is one tensor"),
        (entry("Unpack", [ANY], [ANY]), "output 0 is a list"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_an_entry_that_no_case_satisfies_is_reported_with_a_reason(own, reason):
    assert reason in why_untestable(own)
    with pytest.raises(InputError, match=reason):
        calls(own)


def test_a_selected_string_that_the_reference_does_not_list_is_untestable(declare):
    declare("Moded", attrs={"mode": Attr("a", "b")}, moves=True)(lambda x, mode: x)
    assert why_untestable(entry("Moded", [ANY], [ANY], mode="b")) is None
    assert "mode = 'c'" in why_untestable(entry("Moded", [ANY], [ANY], mode="c"))


def test_a_backend_without_degenerate_shapes_gets_none_from_a_range_that_has_them():
    own = entry("TensorMove", [tensor((0, 3), -1)], [ANY])
    assert sizes(planned(own), 0, 0) == {0, 1, 2, 3}
    assert sizes(planned(own, degenerate=False), 0, 0) == {1, 2, 3}


def test_an_entry_that_is_only_for_empty_tensors_is_tested_on_them():
    found = planned(entry("Exp", [tensor(0, -1)], [ANY]), degenerate=False)
    assert sizes(found, 0, 0) == {0}


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(calls(entry("Transpose", [tensor((2, 5), -1, 7), INDEX], [tensor(-1, 7, -1)])))
def test_the_public_strategy_meets_the_entry(call):
    assert_meets(call, (1, 1))


@pytest.mark.parametrize(
    "axes, answer, dropped, left",
    [(3, 2, 0, 1), (3, -1, 0, -1), (3, -3, 2, -2), (3, -1, 2, -1), (4, 3, 0, 2), (4, -4, 2, -3)],
)
def test_an_axis_keeps_its_place_when_another_is_dropped(axes, answer, dropped, left):
    """Of a main shape of rank 3. With 4 axes, the answer is where a new one goes."""
    chosen = Chosen(Choice("axis", ChoiceKind.AXIS, ((-axes, axes - 1),)), (answer,))
    assert chosen.without_axis(dropped, 3) == (left,)


def test_indices_and_scales_keep_their_dtype_when_an_entry_goes_by_width():
    def variants(op, dtype, marked):
        entry = next(e for e in catalogue().entries if (e.op, e.dtypes[0]) == (op, dtype))
        sides = {
            side: tuple(t and replace(t, by_width=t.name in marked) for t in getattr(entry, side))
            for side in ("inputs", "outputs")
        }
        return variants_of(replace(entry, **sides), declared_for(entry))

    gathers = variants("GatherNd", "int64", {"x", "indices", "y"})
    assert [entry.inputs[0].dtype for entry in gathers] == [
        "int64",
        "uint64",
        "double",
        "complex64",
    ]
    assert {entry.inputs[1].dtype for entry in gathers} == {"int64"}
    assert len(variants("QuantBatchMatmulV3", "int8", {"scale"})) == 1
