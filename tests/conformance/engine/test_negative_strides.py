"""Reversed views, for a backend that declares `negative_strides`."""

from dataclasses import replace

import pytest
from hypothesis import find

from opcert.backends.memory import InputBuffer
from opcert.reports.examples.file import decode, encode, read_example
from opcert.specs import InputError, load_entries
from opcert.specs.call import Layout
from opcert.strategies import calls
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space

IGNORES_THE_SIGN = """
negative_strides = True

def run(self, call):
    (x,) = call.inputs
    backwards = tuple(axis for axis, stride in enumerate(x.strides) if stride < 0)
    return np.flip(right(call), backwards) if broken() else right(call)
"""


def entry(op):
    return next(e for e in load_entries() if e.op == op and e.dtypes[0] == "float32")


def given_to_a_backend(op, **declared):
    space = Space(entry(op))
    recipes = recipes_for(space, Level.STANDARD, max_elements=1000, **declared)
    for case in (build(space, recipe) for recipe in recipes):
        for values, layout in zip(case.call.inputs, case.layouts, strict=True):
            if layout:
                yield values, InputBuffer(values, layout).array


def test_strided_alone_brings_no_negative_stride():
    views = [view for _, view in given_to_a_backend("Transpose", strided=True)]
    assert views and all(stride >= 0 for view in views for stride in view.strides)


@pytest.mark.parametrize("op", ["Exp", "Transpose"])
def test_each_axis_is_reversed_alone_and_the_view_holds_the_values(op):
    signs = set()
    for values, view in given_to_a_backend(op, strided=True, negative_strides=True):
        assert view.tobytes() == values.tobytes()
        signs.add("".join("-" if stride < 0 else "+" for stride in view.strides))
    assert signs >= {"-", "-+", "+-", "--", "-++", "+-+", "++-", "---"}


@pytest.mark.slow
def test_calls_draws_reversed_views():
    call = find(
        calls(entry("Exp"), negative_strides=True), lambda c: min((0, *c.inputs[0].strides)) < 0
    )
    assert call.inputs[0].size == 2


@pytest.mark.slow
def test_a_fault_in_reversed_views_is_found_named_and_replayed(project):
    backend = project.backend(IGNORES_THE_SIGN)
    status, output = project.smoke(backend)
    assert status == 1 and "have an input with a negative stride" in output, output
    assert "declares negative_strides" not in output  # it takes no case away
    assert len(project.result()["failures"]) == 1
    path = project.failures()["value"]["path"]
    example = read_example(path)
    assert example.case.shapes[0] == (2,) and example.case.layouts[0].strides == (-1,)
    assert project.opcert("replay", path, "--backend", backend)[0] == 1
    # A backend that does not declare them is given the same values without them.
    assert project.opcert("replay", path, "--backend", "numpy")[0] == 0
    project.fix()
    assert project.opcert("replay", path, "--backend", backend)[0] == 0

    outside = replace(example.case, layouts=(Layout((-1,), 0),))
    with pytest.raises(InputError, match="reaches back past the start"):
        decode(encode(replace(example, case=outside)), "an example")
