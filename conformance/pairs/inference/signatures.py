"""The signature of a reference: from --inputs, from examples, or from a KernelBench problem."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

from opcert.conformance.pairs.calling.functions import Function
from opcert.conformance.pairs.inference.examples import from_examples, with_parameters
from opcert.conformance.pairs.inference.problems import from_problem
from opcert.conformance.pairs.inputs.language import InputsText
from opcert.conformance.pairs.inputs.signature import Signature
from opcert.conformance.pairs.kernelbench.problem import Problem
from opcert.conformance.pairs.modules.state import state_of
from opcert.specs.errors import InputError

#: A reference is traced by running it, so its smallest case may have no larger tensor than this.
_MOST_TRACED = 1 << 25


class Signatures(NamedTuple):
    """Two signatures of one reference. They differ only for a KernelBench problem."""

    #: With the limits of --inputs. Every case is within this one.
    tested: Signature
    #: The one that is used to learn about the reference. It may allow smaller sizes.
    traced: Signature


def signatures_for(
    source: Function | Problem,
    text: InputsText,
    get_examples: Callable[[], Sequence[Any]] | None,
    extra_state: Collection[str],
) -> Signatures:
    """The signatures of a reference. `get_examples` is used if the text names no tensor.

    `extra_state` names the tensors of a module that must be inputs, besides the usual ones.
    """
    unlimited = _unlimited(source, text, get_examples, extra_state)
    function = source.model(unlimited.small_sizes()) if isinstance(source, Problem) else source
    if not text.has_tensors:
        unlimited = text.with_scalars(unlimited, function)
    tested = traced = text.limited(unlimited, state_of(function))
    if isinstance(source, Problem):
        # The user's limits are dropped, since all the problem's own sizes are valid, and small ones
        # are quicker to trace. A hidden dimension, whose size no input shows, stays as it is
        # tested.
        hidden = {name: tested.allowed[name] for name in tested.hidden_dimensions}
        traced = replace(tested, allowed={**unlimited.allowed, **hidden})
    if max(map(prod, traced.least_shapes())) > _MOST_TRACED:
        raise InputError(
            f"--inputs: a tensor has more than {_MOST_TRACED:,} elements at its smallest"
        )
    return Signatures(tested, traced)


def _unlimited(
    source: Function | Problem,
    text: InputsText,
    get_examples: Callable[[], Sequence[Any]] | None,
    extra_state: Collection[str],
) -> Signature:
    """The signature without the limits of --inputs."""
    if isinstance(source, Problem):
        if text.has_tensors:
            raise InputError(
                "--inputs: a KernelBench problem has its own tensors; give only limits"
            )
        return from_problem(source, extra_state)
    if text.has_tensors:
        return with_parameters(text.signature(source), source, extra_state)
    if get_examples is None:
        raise InputError(
            '--inputs: name the axes of each tensor, as in "... n, n", '
            "or give the reference's file a get_inputs() that returns example arguments"
        )
    return from_examples(source, get_examples(), extra_state)
