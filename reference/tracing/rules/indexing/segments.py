"""scatter_reduce and embedding_bag, which reduce the elements that share an index."""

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

#: The reduction for each value of embedding_bag's argument `mode`.
_MODES = "sum", "mean", "amax"


def _reduced(x: Real, places: Array, count: int, how: str) -> Real:
    """`count` results along the last axis, each the sum, mean or extreme of its terms.

    x[k] is a term of result places[k], or of none if that is -1. A result with no terms is 0.
    """
    if how == "sum":
        return total_into(x, places, count)
    if how == "mean":
        terms = np.bincount(places[places >= 0], minlength=count).clip(1)
        # Two more roundings, for a kernel that multiplies each term by a rounded 1/n.
        y = quotient(total_into(x.within_roundings(2), places, count), terms)
        return y.within(np.multiply, terms, x.precision.underflow)  # if each term is scaled first
    if how not in ("amax", "amin"):
        raise CannotFollow(f"a {how} of the elements that have one index")

    def folded(ufunc: np.ufunc, terms: Array) -> Array:
        # An extra last row collects the terms whose place is -1. Each result starts as one of its
        # own terms, so that the initial 0 cannot win.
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
    """Flattens x and src into one list of terms, each with the flat position of its result."""
    # The coordinates of every element of `index`. A tensor of rank 0 counts as shape (1,).
    taken = tuple(np.indices(index.shape or (1,)).reshape(len(index.shape) or 1, -1))
    terms = step.real(src).reshape(src.shape or (1,))[taken]
    targets = list(taken)
    targets[dim] = exact_tensor(step, index).numpy().ravel()
    places = np.ravel_multi_index(targets, x.shape or (1,))
    places_of_x = np.arange(prod(x.shape))
    if not include_self:  # x still supplies the results that no index names
        places_of_x[places] = -1
    terms = concatenate([step.real(x).reshape(-1), terms], 0)
    y = _reduced(terms, np.concatenate([places_of_x, places]), places_of_x.size, reduce)
    return y.open_where(uncertain(step, index).any())


@rule("_embedding_bag_forward_only", "_embedding_bag")
def embedding_bag(step: Step, weight: Node, indices: Node, offsets: Node, **options: Any) -> Real:
    """Reduces the embeddings of each *bag*: the indices from one offset up to the next.

    Only the first result is given. The others serve only the gradient, which has no rule.
    """
    rows, starts = (exact_tensor(step, node).numpy() for node in (indices, offsets))
    # The bag of each index, or -1 for padding and for indices after the last bag.
    bags = np.searchsorted(starts, np.arange(rows.size), "right") - 1
    bags[(rows == options["padding_idx"]) | (bags >= step.node.shape[0])] = -1
    terms = step.real(weight)[rows].transpose()
    if factors := options["per_sample_weights"]:
        terms = terms * step.real(factors)
    y = _reduced(terms, bags, step.node.shape[0], _MODES[options["mode"]]).transpose()
    return y.open_where(uncertain(step, indices).any() | uncertain(step, offsets).any())
