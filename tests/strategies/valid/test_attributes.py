"""An attribute that selects an entry keeps its value, and the others are varied."""

import numpy as np
import pytest
from spec_entries import ANY, INDEX, attr_values, entry, planned, shapes, sizes

from opcert.reference import Attr, Data, Form, Shapes
from opcert.strategies.valid.space import Space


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
    limited = entry("ConcatD", [[ANY]], [ANY], rival={"concat_dim": 0}, concat_dim=axis, N=None)
    assert list(Space(limited).ranks) == list(range(lowest, 9))
    assert attr_values(planned(limited), "concat_dim") == {str(axis)}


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
