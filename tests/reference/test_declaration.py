"""The arguments of `@operator`."""

import numpy as np
import pytest

from opcert.reference import Attr
from opcert.reference.context import Context
from opcert.reference.registry import operators
from opcert.strategies.valid.defaults import default_spec


@pytest.mark.parametrize(("a", "b"), [("a", "b"), (0, 1), ("a", 1)])
def test_an_input_is_given_by_name_or_by_position(declare, a, b):
    @declare(
        "Named",
        attrs={"alpha": Attr(2.0)},
        aims={"cancel": lambda rng, x, y, alpha, in_dtype: {b: -x, a: in_dtype}},
        valid=lambda x, y, alpha: {b: alpha},
        subject=b,
        in_place={0: b},
        masks=[b],
        pointwise={a: (0,), b: (1,)},
    )
    def named(a, b, alpha):
        return a + alpha * b

    op = operators()["Named"]
    assert (op.domain.subject, op.domain.masks) == (1, {1})
    assert (op.meaning.in_place, op.meaning.pointwise_axes) == ({0: 1}, {0: (0,), 1: (1,)})
    context = Context(op, default_spec(op).entries[0])
    changes = context.call(op.hints.aims["cancel"], [None, 3, 4], {"alpha": 2.0})
    assert list(changes.items()) == [(1, -3), (0, context.in_dtype)]
    assert context.call(op.domain.valid, [3, 4], {"alpha": 2.0}) == {1: 2.0}


@pytest.mark.parametrize(
    "keywords",
    [{"subject": "z"}, {"masks": ["z"]}, {"in_place": {0: "z"}}, {"pointwise": {"z": (0,)}}],
)
def test_an_unknown_input_is_refused(declare, keywords):
    with pytest.raises(TypeError, match="Named: unknown input 'z'; choose from a, b"):
        declare("Named", **keywords)(lambda a, b: a)


def test_new_values_for_an_unknown_input_are_refused(declare):
    declare("Named", aims={"aim": lambda rng, x: {"z": x}}, valid=lambda x: {"z": x})(lambda x: x)
    op = operators()["Named"]
    with pytest.raises(TypeError, match="Named: unknown input 'z'"):
        op.hints.aims["aim"](np.random.default_rng(0), np.ones(1))
    with pytest.raises(TypeError, match="Named: unknown input 'z'"):
        op.domain.valid(np.ones(1))


def test_a_function_names_each_attribute_or_takes_them_all(declare):
    declare("Named", attrs={"alpha": Attr(1.0)})(lambda x, **attrs: x)
    assert operators()["Named"].meaning.input_names == ("x",)
    with pytest.raises(TypeError, match=r"no parameter for \['alpha'\]"):
        declare("Named", attrs={"alpha": Attr(1.0)})(lambda x: x)
