"""The errors that rounding typically causes. Bounds give the worst, which can be far larger.

How much a formula magnifies rounding is measured: the inputs are moved at random, by as much as a
few roundings would move them, and the exact result is computed again.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from opcert.conformance.judging.finding import Finding
from opcert.reference.acceptance.expected import Expected
from opcert.reference.evaluation import evaluate
from opcert.reports.examples.file import can_store
from opcert.specs.call import Case
from opcert.specs.dtypes import Array, is_float, spacing

#: The relative error of one rounding. bfloat16 is the coarsest dtype that kernels compute in.
BFLOAT16_ROUNDING, FLOAT32_ROUNDING = 2.0**-8, 2.0**-24

#: A result is near the exact one within this many roundings, or this many ULP of its own dtype.
NEAR_ROUNDINGS, _NEAR_ULPS = 4, 2
#: Inputs move by up to this many roundings, for the several steps of a kernel and their bad luck.
_ROUNDINGS = 8
#: One trial may move a result by little. With many more, chance would explain too much.
_TRIALS = 4
#: A move that no dtype under double can tell from none.
_HAIR = 2.0**-36

_FEW_OUTPUTS = 8
#: Each tensor of a long list may have a finding, and one trial serves them all.
_MOVED = WeakKeyDictionary[Case, dict[tuple[float, int], list[Expected]]]()


class Moves(NamedTuple):
    """Marks the wrong elements whose exact result moves as far as their error."""

    #: In any way, such as over a step, or from one winner of a softmax to another.
    at_all: Array
    #: In proportion to the inputs, as where terms cancel.
    smoothly: Array


def values_of(finding: Finding) -> tuple[Array, Array]:
    """The wrong elements and their exact results, as wide floats."""
    assert finding.wrong is not None
    exact = finding.expected[finding.output].exact_at(finding.wrong)
    return finding.got.reshape(-1)[finding.wrong].astype(float), exact.astype(float)


def is_near(finding: Finding, rounding: float = BFLOAT16_ROUNDING) -> Array:
    """Marks the computed floats that are within a few roundings of their exact result."""
    assert finding.wrong is not None
    if not finding.expected[finding.output].has_bounds:
        return np.zeros(finding.wrong.size, bool)
    got, exact = values_of(finding)
    ulp = spacing(exact, finding.got.dtype)
    reach = np.maximum(NEAR_ROUNDINGS * rounding * abs(exact), _NEAR_ULPS * ulp)
    return np.asarray(np.isfinite(exact) & (abs(got - exact) <= reach))


def is_negligible(finding: Finding, scale: Array | float = 1) -> Array:
    """Marks the computed floats whose error float32 would lose beside a number of this scale."""
    got, exact = values_of(finding)
    is_computed = finding.expected[finding.output].has_bounds
    return np.asarray(is_computed & (abs(got - exact) <= _ROUNDINGS * FLOAT32_ROUNDING * scale))


def moves_as_far(finding: Finding, rounding: float = BFLOAT16_ROUNDING, growth: float = 1) -> Moves:
    """An error may be `growth` times the move, as where a running sum is rounded at each step."""
    got, exact = values_of(finding)
    error = abs(got - exact) / growth
    at_all, smoothly = np.zeros((2, error.size), bool)
    for trial in range(_TRIALS):
        if (smoothly | ~np.isfinite(error)).all():
            break
        share = _ROUNDINGS * rounding
        up, down = _moved(finding, share, trial) - exact, _moved(finding, -share, trial) - exact
        slope, bend = abs(up - down) / 2, abs(up + down) / 2
        at_all |= np.isfinite(error) & (np.fmax(abs(up), abs(down)) >= error)
        smoothly |= (slope >= error) & (bend <= slope / 4) & np.isfinite(slope)
    return Moves(at_all, smoothly)


def is_on_a_step(finding: Finding) -> Array:
    """Marks the elements whose inputs lie exactly on a step of the function, such as a tie."""
    got, exact = values_of(finding)
    up, down = (_moved(finding, sign * _HAIR, 0) - exact for sign in (1, -1))
    return np.asarray(np.fmax(abs(up), abs(down)) >= abs(got - exact) / 2)


def _moved(finding: Finding, share: float, trial: int) -> Array:
    """The exact results once each float input has moved by half to all of this share, or NaN."""
    assert finding.wrong is not None
    case = finding.case
    if not can_store(case):  # wide copies of its inputs might not fit in memory
        return np.full(finding.wrong.size, np.nan)
    known = _MOVED.setdefault(case, {}) if len(finding.outputs) > _FEW_OUTPUTS else {}
    if (share, trial) not in known:
        rng, inputs = np.random.default_rng(trial), list(case.call.inputs)
        for i, x in enumerate(inputs):
            if x is not None and is_float(x.dtype):
                draw = rng.uniform(-0.5, 0.5, x.shape)
                factor = 1 + share * (draw + np.copysign(0.5, draw))
                inputs[i] = np.asarray(x.astype(float) * factor)
        known[share, trial] = evaluate(
            case.operator, case.call.entry, inputs, case.counts, case.call.attrs
        )
    result = known[share, trial][finding.output]
    if result.shape != finding.got.shape:  # the inputs have left the reference's domain
        return np.full(finding.wrong.size, np.nan)
    return result.exact_at(finding.wrong).astype(float)
