"""A signature from a KernelBench problem, by seeing how its shapes depend on its constants.

A *constant* is an integer in the problem's file, such as `batch_size = 16`, and its *stated* value
is the one written there. Each constant is doubled in turn. If an axis then grows 2 or 4 times, the
constant is a factor of that axis once or twice. This is its *power* in that axis.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from math import log2

import torch

from opcert.conformance.pairs.calling.functions import quietly
from opcert.conformance.pairs.calling.on_the_host import OnTheHost
from opcert.conformance.pairs.inference.examples import runs, signature_from
from opcert.conformance.pairs.inference.limits import Takes, allowed_sizes, doubled, free_groups
from opcert.conformance.pairs.inputs.allowed import AllowedSizes
from opcert.conformance.pairs.inputs.signature import Signature
from opcert.conformance.pairs.kernelbench.problem import Problem
from opcert.conformance.pairs.modules.state import varied_state
from opcert.reference.domain.axes import NamedSizes, SymbolicAxis, SymbolicShape
from opcert.specs.dtypes import Shape

#: A constant that shapes only parameters, and is no larger than this, is taken for a filter's size.
_WIDEST_FILTER = 11
#: How many times longer an axis gets when a dimension doubles, at the powers 0, 1, 2 and 3.
_GROWTHS = (1, 2, 4, 8)

#: For each axis of each tensor, how many times one dimension is a factor of its size.
_Powers = list[list[int]]


def from_problem(problem: Problem, extra_state: Collection[str] = ()) -> Signature:
    """The signature. Each dimension is a constant of the file, and goes up to its stated value."""
    stated = problem.constants
    shapes_at = partial(_shapes_at, problem, extra_state)
    stated_shapes = shapes_at(stated)
    takes = _test_of_sizes(problem)
    candidates = _constants_that_shape(problem, shapes_at)
    allowed: dict[str, AllowedSizes] = {}
    powers: dict[str, _Powers] = {}
    # A group is one constant, or several that must stay equal. Its first names the dimension.
    for group in free_groups(candidates, lambda some: takes({**stated, **some})):
        name = group[0]
        if found := _powers(stated_shapes, shapes_at(doubled(stated, group))):
            allowed[name] = replace(allowed_sizes(group, stated, takes), high=stated[name])
            powers[name] = found
            problem.tie(group)
    shapes = [_symbolic_shape(i, shape, powers, stated) for i, shape in enumerate(stated_shapes)]
    # A dimension that no axis has alone could not be read back from a call, so it is fixed.
    axes = {axis.names for shape in shapes for axis in shape}
    allowed |= {name: AllowedSizes.only(stated[name]) for name in allowed if (name,) not in axes}
    # Small sizes at which to make examples. They differ from each other, so that an input of
    # indices into one dimension is not taken to index another.
    small = {
        name: sizes.at_least(sizes.least + 3 + k) for k, (name, sizes) in enumerate(allowed.items())
    }
    model, examples = problem.model(small), problem.arguments(small)
    signature = signature_from(model, examples, shapes, allowed, small, extra_state)
    return replace(signature, stated={name: stated[name] for name in allowed})


def _shapes_at(problem: Problem, extra_state: Collection[str], sizes: NamedSizes) -> list[Shape]:
    """The shapes of the inputs, and then of the parameters."""
    with quietly(), torch.device("meta"):
        state = varied_state(problem.model(sizes), extra_state)
        tensors = [*problem.arguments(sizes), *state.values()]
    return [tuple(x.shape) for x in tensors if isinstance(x, torch.Tensor)]


def _test_of_sizes(problem: Problem) -> Takes:
    """A function that says whether the model takes some sizes.

    It uses tensors that have no memory, unless the model reads their values.
    """

    def takes_without_values(sizes: NamedSizes) -> bool:
        with suppress(Exception), quietly(), torch.device("meta"), OnTheHost():
            problem.model(sizes)(*problem.arguments(sizes))
            return True
        return False

    def takes_with_values(sizes: NamedSizes) -> bool:
        return runs(problem.model(sizes), problem.arguments(sizes))

    return takes_without_values if takes_without_values(problem.constants) else takes_with_values


def _constants_that_shape(
    problem: Problem, shapes_at: Callable[[NamedSizes], list[Shape]]
) -> NamedSizes:
    """The constants on which the shape of an input or a parameter depends, except filter sizes."""
    stated = problem.constants
    before = shapes_at(stated)
    inputs = len([x for x in problem.arguments_on("meta", stated) if isinstance(x, torch.Tensor)])
    found = {}
    for name, size in stated.items():
        with suppress(Exception):
            after = shapes_at(doubled(stated, [name]))
            if after[:inputs] != before[:inputs] or (after != before and size > _WIDEST_FILTER):
                found[name] = size
    return found


def _powers(before: Sequence[Shape], after: Sequence[Shape]) -> _Powers | None:
    """A dimension's power in each axis, from the shapes before and after it was doubled.

    None if an axis changed in some other way, as n + 1 would.
    """
    if list(map(len, before)) != list(map(len, after)):
        return None
    powers = []
    for old_shape, new_shape in zip(before, after, strict=True):
        growths = [new / (old or 1) for old, new in zip(old_shape, new_shape, strict=True)]
        if any(growth not in _GROWTHS for growth in growths):
            return None
        powers.append([int(log2(growth)) for growth in growths])
    return powers


def _symbolic_shape(
    position: int, shape: Shape, powers: Mapping[str, _Powers], stated: NamedSizes
) -> SymbolicShape:
    """The named axes of the tensor at `position`, which has `shape` at the stated sizes."""
    axes = []
    for k, size in enumerate(shape):
        names: tuple[str, ...] = ()
        for name, of_dimension in powers.items():
            names += (name,) * of_dimension[position][k]
        axes.append(SymbolicAxis(names, Fraction(size, SymbolicAxis(names).size(stated))))
    return tuple(axes)
