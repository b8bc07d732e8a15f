"""Running sums, running extrema, and the running log-sum-exp."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opcert.reference.arithmetic.budgets import with_fast_error
from opcert.reference.arithmetic.real import Real, Settled, settled_later
from opcert.reference.primitives.elementary import FAST_LOG_ERROR
from opcert.reference.primitives.sums import running, summed
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.integers import by_torch
from opcert.reference.tracing.rules.reducing.contractions import added_up
from opcert.reference.tracing.rules.step import Step, rule
from opcert.specs.dtypes import Array

#: The absolute error, in u, of ln(1 + e^-t) in one step of logaddexp(a, b), where t = |a - b|. It
#: is 3 for the exp, 1 for the sum and 3 for the log. The last 1 covers the rounding of t, and a
#: partial result whose magnitude is above the final one's.
_LOG_ADD_EXP = 8


@rule("cumsum")
def cumsum(step: Step, x: Node, dim: int) -> Real:
    if step.is_alone:
        return summed([np.atleast_1d(step.real(x).value)], step.precision, running(dim))
    return added_up(step, "self")


def _running(ufunc: np.ufunc, x: Real, dim: int) -> Real:
    """The scan of x by a ufunc that never falls when an operand rises, such as np.maximum.

    So the scan of the lower bounds is a lower bound, and likewise for the upper ones.
    """

    def scan(step: np.ufunc) -> Callable[[Array], Array]:
        return lambda a: step.accumulate(np.broadcast_to(a, x.shape or (1,)), dim)

    values, opens = scan(ufunc), scan(np.logical_or)

    def settle() -> Settled:
        lo, hi, open = x.settled()
        return Settled(values(lo), values(hi), opens(open))

    open = None if x.open is None else opens(x.open)
    return settled_later(values(x.value), x.precision, settle, open)


@rule("cummax", "cummin", exact=True)
def running_extreme(step: Step, x: Node, dim: int) -> Any:
    """The running maximum or minimum, and its positions, which PyTorch computes."""
    ufunc = np.maximum if step.node.op == "cummax" else np.minimum
    return lambda: _running(ufunc, step.unrounded(x), dim), lambda: by_torch(step)


@rule("logcumsumexp")
def logcumsumexp(step: Step, x: Node, dim: int) -> Real:
    """y = log Σ e^x over each prefix, which has k elements.

    That takes k - 1 steps of logaddexp, in any order, and each errs by u·(|y| + _LOG_ADD_EXP). A
    kernel may instead keep a running maximum and a sum, and end with a log of 3 ULP, which is 6
    roundings. So k + 6 such errors are allowed.
    """
    y = _running(np.logaddexp, step.real(x), dim)
    count = np.ones(y.shape).cumsum(dim)
    y = y.within(lambda y, k: (k + 6) * step.precision.u * (abs(y) + _LOG_ADD_EXP), y, count)
    return with_fast_error(y, count * FAST_LOG_ERROR)
