"""A signature from a KernelBench problem, by seeing which shapes follow each of its constants."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from math import log2

import torch

from opcert.conformance.pairs.calling.functions import quietly
from opcert.conformance.pairs.calling.on_the_host import OnTheHost
from opcert.conformance.pairs.inference.examples import described, runs
from opcert.conformance.pairs.inference.limits import free_groups, size_of
from opcert.conformance.pairs.inputs.signature import Axis, Signature, Size, Sizes
from opcert.conformance.pairs.kernelbench.problem import Problem
from opcert.conformance.pairs.modules.state import varied_state
from opcert.specs.dtypes import Shape

#: A constant that shapes only parameters, and is no larger than this, is taken for a filter's size.
_WIDEST_FILTER = 11


def from_problem(problem: Problem, updated: Collection[str] = ()) -> Signature:
    """Each dimension is a constant of the file, and goes up to the size that the file states."""
    skeleton = partial(_skeleton, problem, updated)
    stated, first = problem.constants, skeleton(problem.constants)
    count = sum(isinstance(x, torch.Tensor) for x in problem.arguments_on("meta", stated))

    def takes(sizes: Sizes) -> bool:
        with suppress(Exception), quietly(), torch.device("meta"), OnTheHost():
            problem.model(sizes)(*problem.arguments(sizes))
            return True
        return False

    if not takes(stated):  # it reads values, so its sizes must be tried with real ones
        takes = lambda sizes: runs(problem.model(sizes), problem.arguments(sizes))  # noqa: E731
    shaping = {}
    for name, size in stated.items():
        with suppress(Exception):
            other = skeleton({**stated, name: 2 * size})
            if other[:count] != first[:count] or (other != first and size > _WIDEST_FILTER):
                shaping[name] = size
    sizes, powers = dict[str, Size](), {}
    for group in free_groups(shaping, lambda some: takes({**stated, **some})):
        doubled = skeleton({**stated, **{name: 2 * stated[name] for name in group}})
        if own := _powers(first, doubled):
            sizes[group[0]] = replace(size_of(group, stated, takes), high=stated[group[0]])
            powers[group[0]] = own
            problem.tie(group)
    shapes = [
        tuple(
            _axis(size, {n: own[i][k] for n, own in powers.items()}, stated)
            for k, size in enumerate(shape)
        )
        for i, shape in enumerate(first)
    ]
    # A dimension that no axis has alone could not be read back from a call.
    alone = {axis.names for shape in shapes for axis in shape}
    sizes = {n: s if (n,) in alone else Size(choices=(stated[n],)) for n, s in sizes.items()}
    small = {
        name: size.at_least(size.options[0] + 3 + k) for k, (name, size) in enumerate(sizes.items())
    }
    model, examples = problem.model(small), problem.arguments(small)
    signature = described(model, examples, shapes, sizes, small, updated)
    return replace(signature, stated={name: stated[name] for name in sizes})


def _skeleton(problem: Problem, updated: Collection[str], sizes: Sizes) -> list[Shape]:
    """The shapes of the inputs, and then of the parameters."""
    with quietly(), torch.device("meta"):
        state = varied_state(problem.model(sizes), updated)
        tensors = [*problem.arguments(sizes), *state.values()]
    return [tuple(x.shape) for x in tensors if isinstance(x, torch.Tensor)]


def _powers(before: Sequence[Shape], after: Sequence[Shape]) -> list[list[int]] | None:
    """How often a dimension that was doubled is a factor of each axis, if it is only that."""
    if list(map(len, before)) != list(map(len, after)):
        return None
    ratios = [
        [b / (a or 1) for a, b in zip(*pair, strict=True)]
        for pair in zip(before, after, strict=True)
    ]
    if any(ratio not in (1, 2, 4, 8) for own in ratios for ratio in own):
        return None
    return [[int(log2(ratio)) for ratio in own] for own in ratios]


def _axis(size: int, powers: Mapping[str, int], stated: Sizes) -> Axis:
    names = tuple(name for name, power in powers.items() for _ in range(power))
    return Axis(names, Fraction(size, Axis(names).size(stated)))
