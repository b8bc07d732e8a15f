"""Which wrong elements show only with NaN, infinities, or values near the ends of the range."""

import numpy as np

from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.grading.narrower.explained import Test
from opcert.conformance.grading.narrower.sizes import is_near, is_negligible, values_of
from opcert.conformance.judging.elements import lined_up
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement
from opcert.reference.arithmetic.subsets import Subset
from opcert.reports.records import SpecialValue
from opcert.specs.dtypes import DTYPES, Array, is_float
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.shrinking import variants

_MARKERS = {
    SpecialValue.NAN: variants.is_nan,
    SpecialValue.INFINITY: variants.is_infinite,
    SpecialValue.HUGE: variants.is_huge,
    SpecialValue.TINY: variants.is_tiny,
}


class SpecialInputs:
    """Runs a finding's case with ordinary values in place of its special ones."""

    def __init__(self, finding: Finding, controls: Controls) -> None:
        assert finding.wrong is not None
        self._finding, self._wrong, self._controls = finding, finding.wrong, controls
        arrays = controls.case.data.values() if controls.case else ()
        self._held = {
            name: marker
            for name, marker in _MARKERS.items()
            if any(marker(x).any() for x in arrays)
        }

    def stays_wrong(self, among: Array, test: Test) -> Array:
        """Marks those that are wrong with no special input too, and there pass the test."""
        control = self._controls.without(*self._held.values()) if self._held else None
        return self._wrong_in(control, among, test)

    def repeated(self, among: Array) -> Array:
        """Marks those that are wrong again. Any other would seem to need whatever was replaced."""
        control = self._controls.again() if among.any() else None
        return self._wrong_in(control, among, _always) if control else among

    def needed_by(self, among: Array) -> dict[SpecialValue, Array]:
        """The kinds are replaced in turn. An element needs the one that ends its error."""
        controls, markers = self._controls, list(self._held.values())
        if not controls.case or (markers and not controls.without(*markers)):
            return self._by_inspection(among)
        left, needs = among, {}
        for count, name in enumerate(self._held, 1):
            if left.any() and (control := controls.without(*markers[:count])):
                stays = self._wrong_in(control, left, _is_far)
                needs[name], left = left & ~stays, stays
        if needs:  # what is left is far off without them too, but not grossly
            needs[name] = needs.get(name, False) | (left & ~self._has_special_result())
        return needs

    def _has_special_result(self) -> Array:
        return np.asarray(has_huge_result(self._finding) | has_tiny_result(self._finding))

    def _wrong_in(self, control: Judgement | None, among: Array, test: Test) -> Array:
        marks = np.zeros(among.size, bool)
        for other in control.findings if control else ():
            if other.wrong is None or other.output != self._finding.output:
                continue
            # Each of the two may list only a sample of its wrong elements.
            shared = among & other.includes(self._wrong)
            if other.is_unwritten:
                marks |= shared
            elif shared.any():
                marks[shared] = test(other.with_wrong(self._wrong[shared]))
        return marks

    def _by_inspection(self, among: Array) -> dict[SpecialValue, Array]:
        """An element's own inputs count. In a stored example, so does all that shrinking left."""
        finding, space, needs = self._finding, self._controls.space, {}
        select = Subset(finding.got.shape, self._wrong)
        own = [select(x) for _, x in lined_up(finding.case, space, finding.output)]
        is_shrunk = (
            not isinstance(finding.case, GeneratedCase) and not space.operator.meaning.is_pointwise
        )
        for name, marker in _MARKERS.items():
            marks = np.zeros(among.size, bool)
            for x in finding.case.arrays if is_shrunk else own:
                marks |= marker(x).any() if is_shrunk else marker(x)
            needs[name], among = among & marks, among & ~marks
        return needs


def has_huge_result(finding: Finding) -> Array:
    """Marks where the right result is not finite, or is near overflow and has overflowed."""
    assert finding.wrong is not None
    right = finding.expected[finding.output].values_at(finding.wrong)
    has_overflowed = variants.is_huge(right) & ~np.isfinite(values_of(finding)[0])
    return np.asarray(~np.isfinite(right) | has_overflowed)


def has_tiny_result(finding: Finding) -> Array:
    """Marks where the right result is zero or near underflow, and the kernel's has all but gone."""
    got, exact = values_of(finding)
    if not is_float(finding.got.dtype):
        return np.zeros(got.size, bool)
    # Small errors reach into the subnormals of float16, so the kernel's is judged by float32's.
    least, vanishing = (
        variants.ordinary_range(d)[0] for d in (finding.got.dtype, DTYPES["float32"])
    )
    return np.asarray((abs(exact) < least) & (abs(got) < min(least, vanishing)))


def _is_far(finding: Finding) -> Array:
    return np.asarray(~(is_near(finding) | is_negligible(finding)) | has_tiny_result(finding))


def _always(finding: Finding) -> Array:
    assert finding.wrong is not None
    return np.ones(finding.wrong.size, bool)
