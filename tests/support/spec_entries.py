"""Spec entries written in a few words, and the calls that are planned for them."""

import json

from opcert.specs.schema import parse_entries
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.choices import replaying
from opcert.strategies.valid.space import Space, why_untestable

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


def addr(x1=ANY, x2=ANY, x3=ANY, beta=ANY, alpha=ANY, y=ANY):
    return entry("Addr", [x1, x2, x3, beta, alpha], [y])
