"""Whether two faults are one.

Shrinking finds one way into a fault, and there may be several: a tile's tail along either axis,
say, or an overflow that gives infinity on some inputs and NaN on others.
"""

from collections.abc import Mapping, Sequence

from opcert.conformance.triage.faults.fault import Fault
from opcert.conformance.triage.faults.sighting import Symptom, is_nan_input
from opcert.conformance.triage.faults.traits import is_slight, is_structural, size_of
from opcert.conformance.triage.faults.trigger import TRAIT_BITS, Traits, as_large, bits_to_tell
from opcert.specs.dtypes import is_float

#: Small errors run on into large ones if no more than this factor lies between them.
_GAP = 2
#: As a power of two.
_TELLING_SIZE = 4


def groups_of(faults: Sequence[Fault], cases: Mapping[int, Traits]) -> list[list[Fault]]:
    """The faults that are one, in groups. `cases` are those in which any fault could have shown."""
    groups: list[list[Fault]] = []
    for fault in faults:
        alike = [g for g in groups if any(_are_one(other, fault, cases) for other in g)]
        groups = [group for group in groups if group not in alike]
        groups.append([*(other for group in alike for other in group), fault])
    return groups


def _are_one(a: Fault, b: Fault, cases: Mapping[int, Traits]) -> bool:
    if a.trigger.kind is not b.trigger.kind or a.is_steady != b.is_steady:
        return False
    if not a.is_steady:
        return True
    same_symptom = a.trigger.symptom == b.trigger.symptom
    if not isinstance(a.trigger.symptom, Symptom):
        return same_symptom and _one_rule_fits(a, b, cases)
    if a.is_arithmetic and b.is_arithmetic:
        return _are_one_in_arithmetic(a, b, cases)
    if not _need_like_tensors(a, b):
        return same_symptom and not a.is_arithmetic and _is_remainder(a, b, cases)
    if same_symptom:
        return _start_alike(a, b) or _one_rule_fits(a, b, cases)
    return _may_show_together(a, b) and (_start_alike(a, b) or _one_rule_fits(a, b, cases))


def _need_like_tensors(a: Fault, b: Fault) -> bool:
    sizes = sorted(size_of(fault.example.traits) for fault in (a, b))
    needs = [set(filter(is_structural, fault.trigger.needs)) for fault in (a, b)]
    return needs[0] == needs[1] and (sizes[0] > 0) == (sizes[1] > 0) and sizes[1] - sizes[0] <= 4


def _start_alike(a: Fault, b: Fault) -> bool:
    """Whether both start at one size, and that is too large to be a coincidence."""
    sizes = {size_of(fault.example.traits) for fault in (a, b)}
    return len(sizes) == 1 and sizes.pop() >= _TELLING_SIZE and a.trigger.needs == b.trigger.needs


def _is_remainder(a: Fault, b: Fault, cases: Mapping[int, Traits]) -> bool:
    """Whether the later fault is only what the earlier one's trigger was too narrow for."""
    needed = {trait for trait in a.trigger.traits if trait.need}
    within = needed <= b.example.traits and a.trigger.specials <= b.trigger.specials
    return within and _one_rule_fits(a, b, cases, strict=True)


def _may_show_together(a: Fault, b: Fault) -> bool:
    """For two faults with different symptoms."""
    specials = a.trigger.specials, b.trigger.specials
    apart = all(specials) and not specials[0] & specials[1]
    return not apart and a.facts.excuses.single == b.facts.excuses.single


def _are_one_in_arithmetic(a: Fault, b: Fault, cases: Mapping[int, Traits]) -> bool:
    if a.facts.excuses.single & b.facts.excuses.single:
        return True
    if a.is_narrow and b.is_narrow:
        return True
    if _conflict(a, b):
        return False
    if _spills_into(a, b) or _spills_into(b, a):
        return True
    needs, symptoms = (a.trigger.needs, b.trigger.needs), {a.trigger.symptom, b.trigger.symptom}
    same_parameter = (needs[0] - a.trigger.specials) & (needs[1] - b.trigger.specials)
    low, high = sorted((a, b), key=lambda fault: fault.errors)
    runs_on = high.errors[0] <= _GAP * low.errors[1]
    if len(symptoms) == 1:
        if needs[0] & needs[1] or needs[0] == needs[1]:
            return True
        about_nan = {any(map(is_nan_input, fault.trigger.specials)) for fault in (a, b)}
        alike = runs_on and len(about_nan) == 1
        return alike and (_is_remainder(a, b, cases) or _is_remainder(b, a, cases))
    if not _may_show_together(a, b):
        return False
    if same_parameter:
        return _one_rule_fits(a, b, cases)
    if not is_float(a.finding.got.dtype):  # among integers, zero is a number like any other
        return runs_on and (needs[0] <= needs[1] or needs[1] <= needs[0])
    finite = {Symptom.WRONG_NUMBER, Symptom.SMALL_ERROR, Symptom.ZERO}
    return symptoms <= finite and runs_on and needs[0] == needs[1]


def _spills_into(a: Fault, b: Fault) -> bool:
    """A formula that is wrong nearly everywhere is also wrong at zeros and at the range's ends."""
    if not a.is_dense or not a.trigger.needs <= b.trigger.needs:
        return False
    about_nan = b.trigger.symptom == Symptom.NAN or any(map(is_nan_input, b.trigger.specials))
    if a.trigger.symptom == Symptom.WRONG_NUMBER and not about_nan:
        return True
    return a.trigger.symptom == b.trigger.symptom


def _conflict(a: Fault, b: Fault) -> bool:
    """Whether each needs some parameter to have values that the other never has."""
    for one, other in ((a, b), (b, a)):
        needed = {t.subject for t in one.trigger.traits if t.need}
        needed &= {t.subject for t in other.trigger.traits if t.need}
        own = {t for t in one.trigger.traits if t.subject in needed and not is_slight(t)}
        if any(own <= case for case in other.cases.values()):
            return False
    return True


def _one_rule_fits(a: Fault, b: Fault, cases: Mapping[int, Traits], strict: bool = False) -> bool:
    """Whether the cases of both are about as cheap to describe together as apart."""
    both = a.cases | b.cases
    if not (a.cases and b.cases):
        return True
    passed = as_large([*both.values()], [traits for n, traits in cases.items() if n not in both])
    only_b = [traits for n, traits in b.cases.items() if n not in a.cases]
    apart = _description_bits([*a.cases.values()], passed) + _description_bits(only_b, passed)
    return _description_bits([*both.values()], passed) <= apart + (0 if strict else TRAIT_BITS)


def _description_bits(failed: Sequence[Traits], passed: Sequence[Traits]) -> float:
    """The cost of naming some traits that the failing cases share, and then listing the cases."""
    shared, spent = sorted(frozenset.intersection(*failed), key=repr) if failed else [], 0
    while shared:
        left = {trait: sum(trait in case for case in passed) for trait in shared}
        best = min(left, key=left.__getitem__)
        saved = bits_to_tell(len(failed), len(passed)) - bits_to_tell(len(failed), left[best])
        if saved <= TRAIT_BITS:
            break
        passed, spent = [case for case in passed if best in case], spent + TRAIT_BITS
    return spent + bits_to_tell(len(failed), len(passed))
