"""Reductions of the elements that indices bring together: scatter_reduce and embedding_bag."""

from math import prod
from typing import Any

import numpy as np

from opcert.reference.arithmetic.combining import concatenate
from opcert.reference.arithmetic.real import Real, Settled, settled_later
from opcert.reference.primitives.elementwise import quotient
from opcert.reference.primitives.reductions import total_into
from opcert.reference.tracing.graph import CannotFollow, Node
from opcert.reference.tracing.rules.integers import exact_tensor, uncertain
from opcert.reference.tracing.rules.step import Step, rule
from opcert.specs.dtypes import Array

#: By the number in embedding_bag's argument `mode`.
_MODES = "sum", "mean", "amax"


def _reduced(x: Real, places: Array, count: int, how: str) -> Real:
    """`count` results along the last axis, each the sum, mean or extreme of its terms.

    x[k] is a term of result places[k], or of none if that is -1. A result with no terms is 0.
    """
    if how == "sum":
        return total_into(x, places, count)
    if how == "mean":
        terms = np.bincount(places[places >= 0], minlength=count).clip(1)
        y = quotient(total_into(x.within_roundings(2), places, count), terms)
        return y.within(np.multiply, terms, x.precision.underflow)  # if each term is scaled first
    if how not in ("amax", "amin"):
        raise CannotFollow(f"a {how} of the elements that have one index")

    def folded(ufunc: np.ufunc, terms: Array) -> Array:
        # A last row takes the terms whose place is -1.
        results = np.zeros((count + 1, *terms.T.shape[1:]), terms.dtype)
        results[places] = terms.T
        ufunc.at(results, places, terms.T)
        return results[:-1].T

    extreme = np.maximum if how == "amax" else np.minimum

    def settle() -> Settled:
        return Settled(*map(folded, (extreme, extreme, np.logical_or), x.settled()))

    open = None if x.open is None else folded(np.logical_or, x.open_mask)
    return settled_later(folded(extreme, x.value), x.precision, settle, open)


@rule("scatter_reduce")
def scatter_reduce(
    step: Step, x: Node, dim: int, index: Node, src: Node, reduce: str, include_self: bool
) -> Real:
    # A tensor of rank 0 counts as one of shape (1,).
    taken = tuple(np.indices(index.shape or (1,)).reshape(len(index.shape) or 1, -1))
    terms = step.real(src).reshape(src.shape or (1,))[taken]
    targets = list(taken)
    targets[dim] = exact_tensor(step, index).numpy().ravel()
    places = np.ravel_multi_index(targets, x.shape or (1,))
    places_of_x = np.arange(prod(x.shape))
    if not include_self:
        places_of_x[places] = -1
    terms = concatenate([step.real(x).reshape(-1), terms], 0)
    y = _reduced(terms, np.concatenate([places_of_x, places]), places_of_x.size, reduce)
    return y.open_where(uncertain(step, index).any())


@rule("_embedding_bag_forward_only", "_embedding_bag")
def embedding_bag(step: Step, weight: Node, indices: Node, offsets: Node, **options: Any) -> Real:
    """The first result. The others serve only the gradient, which has no rule."""
    rows, starts = (exact_tensor(step, node).numpy() for node in (indices, offsets))
    bags = np.searchsorted(starts, np.arange(rows.size), "right") - 1
    bags[(rows == options["padding_idx"]) | (bags >= step.node.shape[0])] = -1
    terms = step.real(weight)[rows].transpose()
    if factors := options["per_sample_weights"]:
        terms = terms * step.real(factors)
    y = _reduced(terms, bags, step.node.shape[0], _MODES[options["mode"]]).transpose()
    return y.open_where(uncertain(step, indices).any() | uncertain(step, offsets).any())
