"""Which wrong elements show only with NaN, infinities, or values near the ends of the range.

These are the *special* values. To find out, *controls* run the failing case again with ordinary
values in their place. *Marks* are arrays with one boolean for each wrong element of the finding,
and a `Question` is a function that gives such marks.
"""

import numpy as np

from opcert.conformance.grading.marks import Question, all_of, none_of
from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.grading.narrower.sizes import is_near, is_negligible, values_of
from opcert.conformance.judging.elements import lined_up
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement
from opcert.reports.records import SpecialValue
from opcert.specs.dtypes import DTYPES, Array, is_float
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.shrinking import variants

#: The function that finds each kind of special value, in the order in which they are replaced.
_MARKERS = {
    SpecialValue.NAN: variants.is_nan,
    SpecialValue.INFINITY: variants.is_infinite,
    SpecialValue.HUGE: variants.is_huge,
    SpecialValue.TINY: variants.is_tiny,
}


class SpecialInputs:
    """Runs a finding's case with ordinary values in place of its special ones.

    Each method takes `among`, which marks the wrong elements to examine, and marks some of them.
    """

    def __init__(self, finding: Finding, controls: Controls) -> None:
        self._finding = finding
        self._controls = controls
        arrays = controls.case.first_periods.values() if controls.case else ()
        #: The kinds of special value that the inputs contain, each with the function that finds it.
        self._held = {
            name: marker
            for name, marker in _MARKERS.items()
            if any(marker(x).any() for x in arrays)
        }

    def wrong_without_them(self, among: Array, question: Question) -> Array:
        """Marks the elements that are still wrong once every special input is replaced.

        Only those count that `question` marks in that control's finding.
        """
        control = self._controls.without(*self._held.values()) if self._held else None
        return self._wrong_in(control, among, question)

    def wrong_again(self, among: Array) -> Array:
        """Marks the elements that are wrong again when the same call is repeated.

        An element that is wrong only now and then may come right in a control by luck. It would
        then seem to need whichever value the control had replaced.
        """
        control = self._controls.again() if among.any() else None
        return self._wrong_in(control, among, all_of) if control else among

    def needed_by(self, among: Array) -> dict[SpecialValue, Array]:
        """For each kind of special value, marks the elements whose error needs it.

        The first control replaces one kind, the next two kinds, and so on. An element needs the
        kind whose replacement ends its error. For example, if it is still wrong without NaN, but
        right without NaN and infinities, then it needs an infinity.
        """
        controls, markers = self._controls, list(self._held.values())
        if not controls.case or (markers and not controls.without(*markers)):
            return self._guessed_from_inputs(among)
        needs = {}
        undecided = among
        for count, name in enumerate(self._held, 1):
            control = controls.without(*markers[:count]) if undecided.any() else None
            if control:
                still_far_off = self._wrong_in(control, undecided, _is_far_off)
                needs[name] = undecided & ~still_far_off
                undecided = still_far_off
        if needs:
            # The remaining elements are far off even without special inputs, but not so far as to
            # be gross. They are assigned to the last kind, unless their own result is huge or tiny.
            last = list(self._held)[-1]
            has_special_result = has_huge_result(self._finding) | has_tiny_result(self._finding)
            needs[last] = needs.get(last, False) | (undecided & ~has_special_result)
        return needs

    def _wrong_in(self, control: Judgement | None, among: Array, question: Question) -> Array:
        """Marks the elements that are wrong in the control too, and that `question` marks there."""
        flat, marks = self._finding.flat, none_of(self._finding)
        for other in control.findings if control else ():
            if other.wrong is None or other.output != self._finding.output:
                continue
            # Either finding may list only a sample of its wrong elements. `includes` knows all.
            shared = among & other.includes(flat)
            if other.is_unwritten:
                marks |= shared
            elif shared.any():
                marks[shared] = question(other.with_wrong(flat[shared]))
        return marks

    def _guessed_from_inputs(self, among: Array) -> dict[SpecialValue, Array]:
        """As `needed_by`, for when no control can be run.

        An element is taken to need the first kind of special value that its inputs contain.
        """
        finding, space = self._finding, self._controls.space
        is_stored = not isinstance(finding.case, GeneratedCase)
        # A stored example has been shrunk, so any special value that is left in it may be needed.
        any_input_counts = is_stored and not space.operator.meaning.is_pointwise
        # The inputs of each wrong element, from the tensors that line up with the output.
        operands = [finding.at_wrong(x) for _, x in lined_up(finding.case, space, finding.output)]
        needs = {}
        for name, marker in _MARKERS.items():
            marks = none_of(finding)
            if any_input_counts:
                marks[:] = any(marker(x).any() for x in finding.case.arrays)
            else:
                for values in operands:
                    marks |= marker(values)
            needs[name] = among & marks
            among = among & ~marks
        return needs


def has_huge_result(finding: Finding) -> Array:
    """Marks where the expected result is not finite, or is huge and the kernel's is not finite."""
    got, _ = values_of(finding)
    right = finding.right.values_at(finding.flat)
    has_overflowed = variants.is_huge(right) & ~np.isfinite(got)
    return np.asarray(~np.isfinite(right) | has_overflowed)


def has_tiny_result(finding: Finding) -> Array:
    """Marks where the exact result and the kernel's are both zero or near underflow."""
    if not is_float(finding.got.dtype):
        return none_of(finding)
    got, exact = values_of(finding)
    least, _ = variants.ordinary_range(finding.got.dtype)
    # Everyday rounding errors are as large as the subnormals of float16. So the kernel's result
    # must be tiny by the measure of float32 too.
    least_in_float32, _ = variants.ordinary_range(DTYPES["float32"])
    return np.asarray((abs(exact) < least) & (abs(got) < min(least, least_in_float32)))


def _is_far_off(finding: Finding) -> Array:
    """Marks the errors that are more than rounding, and the results that underflowed."""
    return np.asarray(~(is_near(finding) | is_negligible(finding)) | has_tiny_result(finding))
