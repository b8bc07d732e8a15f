"""When a fault shows, as far as its example and the test's other cases tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from math import log2

import numpy as np

from opcert.conformance.triage.faults.sighting import Sighting, Symptom, is_nan_input
from opcert.conformance.triage.faults.traits import RANK_ZERO, Trait, size_of
from opcert.reports.records import FailureKind
from opcert.specs.dtypes import Array

Traits = frozenset[Trait]

#: What naming one trait costs, in bits. A case has about a hundred.
TRAIT_BITS = 7
#: A trait joins a trigger only if cases without it fail this many times less often.
_RARER = 8
#: From 2 to this power of elements, a case has room for most of the values that a fault may need.
_ROOMY = 6


class Direction(Enum):
    FLAT = auto()
    COLUMN = auto()
    ROW = auto()

    def places(self, sighting: Sighting) -> tuple[Array, int]:
        """Where the wrong elements lie in this direction, and the output's length in it."""
        wrong, got = sighting.finding.wrong, sighting.finding.got
        assert wrong is not None
        width = got.shape[-1] if got.ndim else 1
        if self is Direction.FLAT:
            return wrong, got.size
        if self is Direction.COLUMN:
            return wrong % width, width
        return wrong // width, got.size // width


@dataclass(frozen=True)
class Tail:
    """The last places of an output, in one direction."""

    direction: Direction
    length: int

    def holds(self, sighting: Sighting) -> Array:
        places, length = self.direction.places(sighting)
        return np.asarray(length - places <= self.length)


@dataclass(frozen=True)
class Trigger:
    kind: FailureKind
    #: That of the example.
    symptom: str
    traits: Traits
    specials: frozenset[str]
    tails: tuple[Tail, ...] = ()

    @property
    def needs(self) -> frozenset[str]:
        return frozenset(trait.need for trait in self.traits if trait.need) | self.specials

    def within(self, sighting: Sighting) -> Array:
        """Marks the wrong elements at which the fault could show, whatever their symptom."""
        if sighting.finding.kind is not self.kind or not self.traits <= sighting.traits:
            return ~sighting.everything
        marks = [sighting.specials.get(name, False) for name in self.specials]
        marks += [tail.holds(sighting) for tail in self.tails]
        # What goes wrong for plain numbers says nothing of NaN, which takes a path of its own.
        plain = self.symptom != Symptom.UNWRITTEN and not any(trait.need for trait in self.traits)
        if plain and not any(map(is_nan_input, self.specials)):
            marks.append(~sighting.from_nan)
        inside = sighting.everything
        for mark in marks:
            inside &= mark
        return inside

    def shown(self, sighting: Sighting) -> Array:
        """Marks the wrong elements that look like the example's."""
        return np.asarray(self.within(sighting) & sighting.showing(self.symptom))

    def covers(self, sighting: Sighting) -> Array:
        """Marks the wrong elements that the fault accounts for."""
        shown = self.shown(sighting)
        # A kernel that takes a wrong path gives all sorts of values there, NaN and zero included.
        if self.symptom == Symptom.WRONG_NUMBER and self.needs and shown.any():
            return self.within(sighting)
        return shown


def trigger_of(example: Sighting, symptom: str) -> Trigger:
    """What shrinking could not take away from an example."""
    shown = example.showing(symptom)
    specials = frozenset(name for name, marks in example.specials.items() if marks[shown].all())
    traits = frozenset(trait for trait in example.traits if trait.need)
    return Trigger(example.finding.kind, symptom, traits, specials)


def narrowed(
    trigger: Trigger,
    examples: Sequence[Sighting],
    failing: Sequence[tuple[Sighting, Array]],
    passing: Sequence[Traits],
) -> Trigger:
    """With what else the examples share with nearly all sightings of the fault.

    `failing` has each sighting with the marks of its elements that no other fault accounts for.
    """
    shown = [(one, marks) for one, free in failing if (marks := trigger.shown(one) & free).any()]
    if examples[0].finding.wrong is not None:
        trigger = replace(trigger, tails=tuple(_tails(trigger, examples, shown)))
    failed = [one.traits for one, marks in shown if (trigger.within(one) & marks).any()]
    passed = as_large(failed, [traits for traits in passing if trigger.traits <= traits])
    shared = set(frozenset.intersection(*(one.traits for one in examples)) - trigger.traits)
    if size_of(examples[0].traits) == 0:  # a shape can then only seem to matter, by chance
        shared = {trait for trait in shared if trait.of_parameter or trait == RANK_ZERO}
    while shared:
        gains = {trait: _gain(trait, failed, passed) for trait in sorted(shared, key=repr)}
        best = max(gains, key=gains.__getitem__)
        if gains[best] <= TRAIT_BITS:
            break
        trigger = replace(trigger, traits=trigger.traits | {best})
        failed, passed = ([case for case in cases if best in case] for cases in (failed, passed))
        shared.remove(best)
    return trigger


def as_large(failed: Sequence[Traits], passed: Sequence[Traits]) -> list[Traits]:
    """A case far smaller than most that failed may have passed only for want of the right value."""
    sizes = sorted(map(size_of, failed))
    least = min(sizes[len(sizes) // 4], _ROOMY) if sizes else 0
    return [case for case in passed if size_of(case) >= least]


def _tails(
    trigger: Trigger, examples: Sequence[Sighting], shown: Sequence[tuple[Sighting, Array]]
) -> Iterator[Tail]:
    """A tail is no longer than the tile before it, and the example is at least one tile long."""
    for direction in Direction:
        _, length = direction.places(examples[0])
        tail = Tail(direction, 1 << length.bit_length())
        if length < 3 or not all(tail.holds(one)[trigger.shown(one)].any() for one in examples):
            continue
        longer = [pair for pair in shown if direction.places(pair[0])[1] > 2 * tail.length]
        agree = sum(bool(tail.holds(one)[marks].all()) for one, marks in longer)
        if 2 * agree > len(longer):
            yield tail


def _gain(trait: Trait, failed: Sequence[Traits], passed: Sequence[Traits]) -> float:
    """How many bits the trait saves in telling which cases fail, if it nearly rules a case out."""
    fails, passes = (sum(trait in case for case in cases) for cases in (failed, passed))
    other_fails, other_passes = len(failed) - fails, len(passed) - passes
    if _RARER * other_fails * (fails + passes) > fails * (other_fails + other_passes):
        return 0
    whole = bits_to_tell(len(failed), len(passed))
    return whole - bits_to_tell(fails, passes) - bits_to_tell(other_fails, other_passes)


def bits_to_tell(failed: int, passed: int) -> float:
    """The information in which of these cases are the failing ones."""
    return -sum(count * log2(count / (failed + passed)) for count in (failed, passed) if count)
