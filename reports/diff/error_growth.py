"""Whether a kernel's error has grown by more than chance explains.

The worst error of a test often comes from one case in which terms cancel. From one seed to the
next it can change five hundredfold, and on one seed it hides what happens to every other element.
"""

from collections.abc import Iterator
from statistics import median

from opcert.reports.diff.known import has_faults
from opcert.reports.diff.pairing import ResultPair
from opcert.reports.records import HISTOGRAM_EDGES, Change, ChangeKind, Errors

#: A correctly rounded result is recorded as no error, but may be this far from exact.
_ROUNDING = 0.5
#: Sums in another order move an error a little, so it must grow by a factor and by a step in ULP.
_FACTOR = 1.5
_STEP = 0.5
#: On the same cases: the share of all elements that must cross one edge of the histogram.
_SHIFT = 0.05
#: On other cases: the share of all elements that must be twice as far off as any was before.
_CROWD = 0.01


def grown_errors(pair: ResultPair) -> Iterator[Change]:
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
    """The median over ranges that allow any error. The curve has all inputs, on any seed."""
    return median([point.worst for point in errors.curve if point.allowed] or [0])


def _is_clearly_larger(was: float, now: float) -> bool:
    was = max(was, _ROUNDING)
    return now > _FACTOR * was and now >= was + _STEP


def _shares_past_edges(errors: Errors) -> list[float]:
    """For each bin of the histogram but the last, the share of elements in the later ones."""
    total = sum(errors.histogram) or 1
    return [sum(errors.histogram[k:]) / total for k in range(1, len(errors.histogram))]
