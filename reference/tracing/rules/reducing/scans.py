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

#: The absolute error of ln(1 + e^-t), in u: 3 of the exp's 3 + 2t ULP, 1 of the sum, 3 of the log,
#: and 1 for the difference t and for a partial result that is larger in size than the whole.
_LOG_ADD_EXP = 8


@rule("cumsum")
def cumsum(step: Step, x: Node, dim: int) -> Real:
    if step.is_alone:
        return summed([np.atleast_1d(step.real(x).value)], step.precision, running(dim))
    return added_up(step, "self")


def _running(ufunc: np.ufunc, x: Real, dim: int) -> Real:
    """A scan whose results rise with each element, so its bounds are the scans of the bounds."""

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
    ufunc = np.maximum if step.node.op == "cummax" else np.minimum
    return lambda: _running(ufunc, step.unrounded(x), dim), lambda: by_torch(step)


@rule("logcumsumexp")
def logcumsumexp(step: Step, x: Node, dim: int) -> Real:
    """k elements take k - 1 steps of logaddexp, in any order. Each rounds a result of about y.

    A kernel may also keep a running maximum and a sum, and then has a log of 3 ULP at the end.
    """
    y = _running(np.logaddexp, step.real(x), dim)
    count = np.ones(y.shape).cumsum(dim)
    y = y.within(lambda y, k: (k + 6) * step.precision.u * (abs(y) + _LOG_ADD_EXP), y, count)
    return with_fast_error(y, count * FAST_LOG_ERROR)
