"""A few words on a failed kernel: the inputs on which it is still right, and how it fails."""

from collections.abc import Sequence

from opcert.reports.records import A_VIEW, Failure, FailureKind, Severity, SpecialValue

#: The words for each kind of failure, except a wrong value.
_KINDS = {
    FailureKind.SHAPE: "returns a wrong shape",
    FailureKind.DTYPE: "returns a wrong dtype",
    FailureKind.EXCEPTION: "raises",
    FailureKind.INPUT_CHANGED: "changes an input",
    FailureKind.ALIASING: "shares memory wrongly",
    FailureKind.NONDETERMINISTIC: "is wrong now and then",
    FailureKind.OUT_OF_BOUNDS: "goes out of bounds",
    FailureKind.RACE: "has a race",
    FailureKind.CRASH: "crashes",
    FailureKind.TIMEOUT: "hangs",
}
_KINDS_WITH_RIGHT_VALUES = FailureKind.DTYPE, FailureKind.INPUT_CHANGED, FailureKind.ALIASING
_SPECIAL = {
    SpecialValue.NAN: "is wrong on NaN",
    SpecialValue.INFINITY: "is wrong on infinities",
    SpecialValue.HUGE: "is wrong near overflow",
    SpecialValue.TINY: "is wrong at or near zero",
}


def outlook(failures: Sequence[Failure]) -> str:
    """Such as "right on finite inputs; drops NaN". It speaks of the cases that ran."""
    fails = dict.fromkeys(words for failure in failures for words in _what_fails(failure))
    return "; ".join(filter(None, [_what_holds(failures), ", ".join(fails)]))


def _what_holds(failures: Sequence[Failure]) -> str | None:
    """What is still right in spite of these failures, or None if nothing can be said."""
    if all(A_VIEW in failure.needs for failure in failures):
        return "right on contiguous inputs"
    severities = {s for failure in failures for s in (failure.severity, *failure.cases)}
    if severities == {Severity.SPECIAL_VALUES}:
        values = {value for failure in failures for value in failure.special_values}
        are_not_finite = values and values <= {SpecialValue.NAN, SpecialValue.INFINITY}
        return "right on finite inputs" if are_not_finite else "right on ordinary inputs"
    if severities <= {Severity.SPECIAL_VALUES, Severity.SMALL}:
        return "nearly right on ordinary inputs"
    if all(failure.kind in _KINDS_WITH_RIGHT_VALUES for failure in failures):
        return "its values are right"
    return None


def _what_fails(failure: Failure) -> list[str]:
    """The phrases that describe one failure, such as "crashes" or "is wrong on NaN"."""
    if failure.kind is not FailureKind.VALUE:
        return [_KINDS[failure.kind]]
    if failure.severity is Severity.SMALL:
        return ["has small errors"]
    if failure.severity is not Severity.SPECIAL_VALUES:
        inputs = "non-contiguous" if A_VIEW in failure.needs else "ordinary"
        return [f"is wrong on {inputs} inputs"]
    phrases = {value: _SPECIAL[value] for value in failure.special_values}
    mismatch = failure.mismatch
    # The example should have given NaN, and did not.
    if SpecialValue.NAN in phrases and mismatch and mismatch.accepted[0][0].text == "nan":
        phrases[SpecialValue.NAN] = "drops NaN"
    return list(phrases.values()) or ["is wrong on special values"]
