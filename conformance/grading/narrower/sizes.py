"""The errors that rounding typically causes. Bounds give the worst, which can be far larger.

A formula may magnify rounding, as where terms cancel. How much is measured by a trial: the inputs
are moved at random, by as much as a few roundings would move them, and the exact result is computed
again. Rounding can explain an error if the exact result moves as far. No trial calls the backend.

Example: x - y with x = 1000 and y = 999 is 1. Moving x by 1% moves the result by 10, so rounding
can explain an error of 3, although that is three times the result.
"""

from math import sqrt
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from opcert.conformance.grading.marks import none_of
from opcert.conformance.judging.comparing import FEW_OUTPUTS
from opcert.conformance.judging.finding import Finding
from opcert.reference.acceptance.expected import Expected
from opcert.reference.acceptance.gathered import Gathered
from opcert.reference.acceptance.sampled import Sampled
from opcert.reference.definition import OperatorCase
from opcert.reference.evaluation import expect_of_first_periods
from opcert.reports.examples.file import can_store
from opcert.specs.call import Case
from opcert.specs.dtypes import Array, is_float, spacing
from opcert.strategies.shrinking.variants import most_terms

#: The relative error of one rounding into bfloat16, the coarsest dtype that kernels compute in.
BFLOAT16_ROUNDING = 2.0**-8
FLOAT32_ROUNDING = 2.0**-24

#: A result is near the exact one within this many roundings,
NEAR_ROUNDINGS = 4
#: or within this many ULP of its own dtype, which is more for float8 and for subnormals.
_NEAR_ULPS = 2
#: A kernel has several steps that each round. So a trial moves inputs by up to this many roundings.
_ROUNDINGS_OF_A_KERNEL = 8
#: One trial may move a result by little, by chance. With many more, chance would explain too much.
_TRIALS = 4
#: A result moves smoothly if its second difference (`bend`) is at most this times its `slope`.
_MOST_BEND = 1 / 4
#: A relative move so small that float32 cannot represent it, though float64 can.
_TINY_MOVE = 2.0**-36
#: A narrow running sum is rounded about once for this many terms, at the end of each tile.
_TILE = 64

#: A cache of the trials' results by (share, trial), for cases that have many outputs.
_TRIAL_RESULTS = WeakKeyDictionary[Case, dict[tuple[float, int], list[Expected]]]()


class Moves(NamedTuple):
    """Marks the wrong elements whose exact result moves as far as their error, in some trial."""

    #: In any way, such as over a step, or from one winner of a softmax to another.
    at_all: Array
    #: In proportion to the inputs, as where terms cancel.
    smoothly: Array


def values_of(finding: Finding) -> tuple[Array, Array]:
    """What the kernel gave at the wrong elements, and their exact results, as float64."""
    exact = finding.right.exact_at(finding.flat)
    return finding.got.reshape(-1)[finding.flat].astype(float), exact.astype(float)


def bounded_part(finding: Finding) -> Expected:
    """What is accepted for the part of the output whose bounds were computed.

    That is all of it, unless a large case repeats a small one, or is judged only on a sample.
    """
    right = finding.right
    return right.part if isinstance(right, Gathered | Sampled) else right


def is_near(finding: Finding, rounding: float = BFLOAT16_ROUNDING) -> Array:
    """Marks the computed floats that are within a few roundings of their exact result."""
    if not finding.right.has_bounds:
        return none_of(finding)
    got, exact = values_of(finding)
    ulp = spacing(exact, finding.got.dtype)
    allowed = np.maximum(NEAR_ROUNDINGS * rounding * abs(exact), _NEAR_ULPS * ulp)
    return np.asarray(np.isfinite(exact) & (abs(got - exact) <= allowed))


def is_negligible(finding: Finding, scale: Array | float = 1) -> Array:
    """Marks the computed floats whose absolute error is a few float32 roundings of `scale`."""
    if not finding.right.has_bounds:
        return none_of(finding)
    got, exact = values_of(finding)
    return np.asarray(abs(got - exact) <= _ROUNDINGS_OF_A_KERNEL * FLOAT32_ROUNDING * scale)


def running_sum_growth(case: Case) -> float:
    """The typical error of the case's longest sum, in roundings, if it is kept in 16 bits.

    Independent errors add up to the square root of their number.
    """
    return sqrt(max(most_terms(case) / _TILE, 1))


def moves_as_far(finding: Finding, rounding: float = BFLOAT16_ROUNDING, growth: float = 1) -> Moves:
    """Marks the errors that rounding explains, because a trial moves the exact result as far.

    `rounding` is the relative error of one rounding. An error may be `growth` times the move, as
    where a running sum is rounded at each step.
    """
    got, exact = values_of(finding)
    error = abs(got - exact) / growth
    share = _ROUNDINGS_OF_A_KERNEL * rounding
    at_all, smoothly = none_of(finding), none_of(finding)
    for trial in range(_TRIALS):
        if (smoothly | ~np.isfinite(error)).all():
            break  # further trials could mark nothing more
        # The inputs move one way, and then the opposite way. A straight line gives up == -down.
        up = _exact_after_move(finding, share, trial) - exact
        down = _exact_after_move(finding, -share, trial) - exact
        slope = abs(up - down) / 2
        bend = abs(up + down) / 2
        at_all |= np.isfinite(error) & (np.fmax(abs(up), abs(down)) >= error)
        smoothly |= (slope >= error) & (bend <= slope * _MOST_BEND) & np.isfinite(slope)
    return Moves(at_all, smoothly)


def moves_smoothly(finding: Finding) -> Array:
    """Marks the errors that bfloat16 rounding would cause where terms cancel."""
    return moves_as_far(finding).smoothly


def is_on_a_step(finding: Finding) -> Array:
    """Marks the elements whose inputs lie exactly on a jump of the function, such as a tie.

    There, the tiniest move of the inputs changes the result by at least half of the error.
    """
    got, exact = values_of(finding)
    up = _exact_after_move(finding, _TINY_MOVE, trial=0) - exact
    down = _exact_after_move(finding, -_TINY_MOVE, trial=0) - exact
    return np.asarray(np.fmax(abs(up), abs(down)) >= abs(got - exact) / 2)


def _exact_after_move(finding: Finding, share: float, trial: int) -> Array:
    """The exact results at the wrong elements in one trial, or NaN if it cannot be run."""
    case, unknown = finding.case, np.full(finding.flat.size, np.nan)
    if not can_store(case):  # wide copies of its inputs might not fit in memory
        return unknown
    results = _TRIAL_RESULTS.setdefault(case, {}) if len(finding.outputs) > FEW_OUTPUTS else {}
    if (share, trial) not in results:
        results[share, trial] = expect_of_first_periods(case, _moved_inputs(case, share, trial))
    result = results[share, trial][finding.output]
    if result.shape != finding.got.shape:  # the inputs have left the reference's domain
        return unknown
    return result.exact_at(finding.flat).astype(float)


def _moved_inputs(case: OperatorCase, share: float, seed: int) -> list[Array | None]:
    """The inputs, with each float multiplied by a random 1 ± r, where share / 2 <= r <= share.

    With the same seed, a negative `share` gives the opposite moves. If the case repeats a small
    one, only the small case's inputs are returned.
    """
    rng = np.random.default_rng(seed)
    inputs = [None if x is None else case.first_period(i) for i, x in enumerate(case.call.inputs)]
    for i, x in enumerate(inputs):
        if x is not None and is_float(x.dtype):
            draw = rng.uniform(-0.5, 0.5, x.shape)
            factor = 1 + share * (draw + np.copysign(0.5, draw))
            inputs[i] = np.asarray(x.astype(float) * factor)
    return inputs
