"""Whether a passing kernel's error has grown by more than chance explains.

The worst error alone is a poor measure. It often comes from one case in which terms cancel, and can
change by a factor of 500 from one seed to the next. So two more measures are compared: the
*histogram* of all elements' errors in ULP, and the *curve*, which is the worst error in each range
of inputs of an operator with one input.
"""

from collections.abc import Iterator
from statistics import median

from opcert.reports.diff.known import has_faults
from opcert.reports.diff.pairing import ResultPair
from opcert.reports.records import HISTOGRAM_EDGES, Change, ChangeKind, Errors

#: A correctly rounded result is recorded as no error, but may be this far from exact.
_ROUNDING = 0.5
#: Summing in another order changes an error a little. So to count, an error must grow both by this
#: factor and by this many ULP.
_FACTOR = 1.5
_STEP = 0.5
#: On the same cases, it is growth if the fraction of elements above some edge of the histogram
#: rises by more than this.
_SHIFT = 0.05
#: On any cases, it is growth if more than this fraction of elements have over twice the old worst
#: error.
_CROWD = 0.01


def grown_errors(pair: ResultPair) -> Iterator[Change]:
    """At most one change, for a test that has no fault in either run but is now less accurate."""
    before, after = pair.before, pair.after
    if not (before and after and before.errors and after.errors):
        return
    if has_faults(before) or has_faults(after):
        return
    same_cases = (
        pair.same_cases
        and before.stored_cases == after.stored_cases
        and before.skipped_cases == after.skipped_cases
    )
    if text := _growth(before.errors, after.errors, same_cases):
        yield pair.change(ChangeKind.GROWN_ERROR, text)


def _growth(before: Errors, after: Errors, same_cases: bool) -> str | None:
    """How the error has grown, in words, if it has."""
    worst = f"the worst error was {before.worst_ulp:g} ULP, and is {after.worst_ulp:g}"
    if same_cases and _is_clearly_larger(before.worst_ulp, after.worst_ulp):
        return worst
    # At each edge of the histogram, compare the shares of elements whose error is above it.
    shares = _shares_past_edges(before), _shares_past_edges(after)
    for edge, was, now in zip((0, *HISTOGRAM_EDGES), *shares, strict=False):
        if edge >= 2 * max(before.worst_ulp, _ROUNDING) and now > _CROWD:
            return worst
        if same_cases and now > was + _SHIFT:
            what = f"more than {edge} ULP off" if edge else "not correctly rounded"
            return f"{was:.0%} of the elements were {what}, and {now:.0%} are"
    was, now = _typical(before), _typical(after)
    if before.curve and _is_clearly_larger(was, now):
        return f"the typical worst error per power of two was {was:.3g} ULP, and is {now:.3g}"
    return None


def _typical(errors: Errors) -> float:
    """The median of the curve's worst errors, over the ranges where some error is allowed.

    The curve spans all inputs whatever the seed, so this can be compared between different cases.
    """
    return median([point.worst for point in errors.curve if point.allowed] or [0])


def _is_clearly_larger(was: float, now: float) -> bool:
    was = max(was, _ROUNDING)
    return now > _FACTOR * was and now >= was + _STEP


def _shares_past_edges(errors: Errors) -> list[float]:
    """For each edge between two bins of the histogram, the fraction of elements above it."""
    total = sum(errors.histogram) or 1
    return [sum(errors.histogram[k:]) / total for k in range(1, len(errors.histogram))]
