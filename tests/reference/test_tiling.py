"""The calls that CANN's tiling refuses."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import space_of

from opcert.reference.catalogue import catalogue
from opcert.reference.definition import with_operator
from opcert.reference.left_out import beyond_tiling
from opcert.reference.registry import operators
from opcert.reference.tiling.table import LIMITS
from opcert.specs.call import Call, Case
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space


def why_refused(op, shapes, chip=None, **attrs):
    space = space_of(op, "float32")
    inputs = tuple(np.ones(shape, np.float32) for shape in shapes)
    call = Call(replace(space.entry, chip=chip), inputs, space.defaults | attrs, ())
    return beyond_tiling(with_operator(Case.of(call), operators()[op]))


@pytest.mark.parametrize("op", LIMITS)
def test_each_limit_takes_the_calls_of_its_operator(op):
    """It is not so if the limit's parameters do not fit the operator's inputs and attributes."""
    space = Space(next(entry for entry in catalogue().entries if entry.op == op))
    recipes = recipes_for(space, Level.SMOKE, max_elements=256)
    cases = (build(space, r) for r in recipes if space.operator.domain.shapes.cost(r.shape) < 256)
    assert any(beyond_tiling(case) is None for case in cases)


@pytest.mark.parametrize(
    ("op", "chip", "shapes", "attrs", "refused"),
    [
        ("HardSigmoidGrad", None, [1, 1], {}, False),
        ("HardSigmoidGrad", None, [1, 1], {"alpha": 0.0}, True),
        ("SwiGlu", "ascend310p", [32], {}, False),
        ("SwiGlu", "ascend310p", [16], {}, True),
        ("SwiGlu", "ascend950", [0], {}, False),
        ("SwiGluGrad", "ascend950", [0, 0], {}, True),
        ("GeGluV2", "ascend950", [2], {"approximate": 0}, False),
        ("GeGluV2", "ascend310p", [2], {"approximate": 0}, True),
        ("SoftmaxV2", None, [(2, 2)], {"axes": [0]}, False),
        ("SoftmaxV2", None, [(2, 2)], {"axes": [0, 1]}, True),
        ("SoftmaxV2", None, [(0, 2)], {"axes": [1]}, True),
        ("RmsNormGrad", "ascend910", [64, 64, 1, 64], {}, False),
        ("RmsNormGrad", "ascend910", [63, 63, 1, 63], {}, True),
        ("RmsNormGrad", "ascend310p", [8, 8, 1, 8], {}, False),
        ("RmsNormGrad", "ascend310p", [7, 7, 1, 7], {}, True),
        ("RmsNormGrad", "ascend950", [(0, 8), (0, 8), 0, 8], {}, False),
        ("RmsNormGrad", None, [(0, 8), (0, 8), 0, 8], {}, True),
    ],
)
def test_limits(op, chip, shapes, attrs, refused):
    assert bool(why_refused(op, shapes, chip, **attrs)) == refused


@pytest.mark.parametrize(
    ("within", "beyond", "attrs"),
    [
        ((255, 1), (256, 1), {}),
        ((1, 63), (1, 64), {}),
        ((2, 7), (2, 10), {"ceil_mode": True}),
        ((10, 10), (9, 10), {"padding_mode": "SAME"}),
    ],
)
def test_the_limits_of_averages(within, beyond, attrs):
    def why_window_is_refused(size, stride):
        window = {"ksize": [1, 1, 1, size], "strides": [1, 1, 1, stride]}
        return why_refused("AvgPoolV2", [(1, 1, 1, 260)], **window, **attrs)

    assert why_window_is_refused(*within) is None and why_window_is_refused(*beyond)


def test_an_operator_that_replaces_a_built_in_one_has_only_its_own_limits(declare):
    assert why_refused("SoftmaxV2", [0])
    declare("SoftmaxV2")(lambda x: x)
    assert why_refused("SoftmaxV2", [0]) is None
    declare("SoftmaxV2", tiling=lambda x, **attrs: f"{x.size} elements")(lambda x: x)
    assert why_refused("SoftmaxV2", [0]) == "0 elements"


def test_a_declared_limit_may_ask_for_the_entry(declare):
    space_of("Exp", "float32")
    declare("Exp", tiling=lambda x, entry, **attrs: entry.chip)(lambda x: x)
    assert why_refused("Exp", [1], "ascend950") == "ascend950"
