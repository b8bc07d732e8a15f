"""Sort and topk. NaN is the greatest value.

Here a *rank* is an index in the sorted row, and a *position* is an index in the input row.
"""

from typing import Any

import numpy as np

from opcert.reference.arithmetic.real import Real, Settled, settled_later
from opcert.reference.tracing.graph import CannotFollow, Node
from opcert.reference.tracing.rules.integers import between
from opcert.reference.tracing.rules.step import Step, Value, rule
from opcert.specs.dtypes import Array


@rule("sort", exact=True)
def sort(step: Step, x: Node, dim: int, descending: bool, stable: bool | None = False) -> Any:
    """The values and their positions. The work is done with `dim` moved to the last axis."""

    def rows(real: Real) -> Real:
        return real.moved(lambda a: np.moveaxis(np.atleast_1d(a), dim, -1))

    def restored(array: Array) -> Array:
        """Moves the last axis back to `dim`. For topk, only its first k elements are kept."""
        count = step.node.shape[dim] if x.shape else 1
        return np.moveaxis(array[..., :count], -1, dim)

    def values() -> Value:
        return _sorted(rows(step.unrounded(x)), descending).moved(restored)

    def positions() -> Value:
        order, least, greatest = map(restored, _order(rows(step.real(x)), descending, bool(stable)))
        return between(step, order, least, greatest)

    return values, positions  # functions, so that a result that is not used is not computed


@rule("topk", exact=True)
def topk(step: Step, x: Node, k: int, dim: int, largest: bool, sorted: bool) -> Any:
    if not sorted and k > 1:
        raise CannotFollow("aten.topk with sorted=False, whose results may be in any order")
    # `sort` cuts its results to this node's shape, which has k elements along `dim`.
    return sort(step, x, dim, largest)


def _sorted(rows: Real, descending: bool) -> Real:
    """The rows sorted along the last axis. One open element leaves its whole row open.

    Increasing an element never decreases the k-th smallest value. So its bounds are the k-th
    smallest lower bound and the k-th smallest upper bound.
    """

    def ranked(array: Array) -> Array:
        return np.flip(np.sort(array), -1) if descending else np.sort(array)

    def whole_rows(open: Array) -> Array:
        return np.broadcast_to(open.any(-1, keepdims=True), rows.shape)

    def settle() -> Settled:
        lo, hi, open = rows.settled()
        return Settled(ranked(lo), ranked(hi), whole_rows(open))

    open = None if rows.open is None else whole_rows(rows.open_mask)
    if rows.is_exact:
        return Real(ranked(rows.value), rows.precision, None, open)
    return settled_later(ranked(rows.value), rows.precision, settle, open)


def _order(rows: Real, descending: bool, stable: bool) -> tuple[Array, Array, Array]:
    """For each rank: the exact position, and the least and greatest that a kernel may give.

    Elements whose bounds overlap may swap, and so may ties unless the sort is stable.
    """
    lo, hi, open = rows.settled()
    # NaN sorts last. It becomes +∞, and the same call turns +∞ into the largest finite float.
    value, lo, hi = (np.nan_to_num(a, nan=np.inf) for a in (rows.value, lo, hi))
    if descending:
        value, lo, hi = -value, -hi, -lo
    order = value.argsort(stable=True)
    lo, hi = (np.take_along_axis(end, order, -1) for end in (lo, hi))
    # At each gap between two ranks: the greatest upper bound before it, and the least lower bound
    # after it. If before < after, no element can cross that gap.
    before = np.maximum.accumulate(hi, -1)[..., :-1]
    least_from_here_on = np.flip(np.minimum.accumulate(np.flip(lo, -1), -1), -1)
    after = least_from_here_on[..., 1:]
    # A stable sort of exact values has only one right order, even with ties.
    is_fixed = stable & (lo == hi).all(-1, keepdims=True)
    # True at the first rank of each group whose elements may swap.
    starts = np.ones(rows.shape, bool)
    starts[..., 1:] = ((before < after) | is_fixed) & ~open.any(-1, keepdims=True)
    # Number the groups. A rank may get any position from the least to the greatest in its group.
    group = starts.cumsum().reshape(rows.shape) - 1
    least = np.minimum.reduceat(order.ravel(), np.flatnonzero(starts))[group]
    greatest = np.maximum.reduceat(order.ravel(), np.flatnonzero(starts))[group]
    return order, least, greatest
