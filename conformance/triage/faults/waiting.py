"""A finding whose wrong elements have yet to be shared out among the faults."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from opcert.conformance.triage.faults.fault import Fault
from opcert.conformance.triage.faults.sighting import Sighting, Symptom
from opcert.specs.dtypes import Array


@dataclass(eq=False)
class Waiting:
    #: The place of its case among those that have run.
    number: int
    sighting: Sighting
    #: Marks the wrong elements that no fault accounts for yet.
    free: Array
    #: Elements that were seen to be a certain fault's, though its trigger may not say so.
    given: list[tuple[Fault, Array]] = field(default_factory=list)

    def give(self, fault: Fault, marks: Array) -> None:
        if marks.any():
            self.given.append((fault, marks))
            self.free = self.free & ~marks

    @property
    def assumed(self) -> Array:
        """Marks the large errors that were put down to a fault only by its trigger."""
        # Vector and scalar loops may well round differently, so small errors prove nothing.
        small = self.sighting.showing(Symptom.SMALL_ERROR) | self.sighting.narrow
        return np.asarray(~np.logical_or.reduce([self.free, small, *(m for _, m in self.given)]))

    @property
    def priority(self) -> tuple[object, ...]:
        """Simple cases go first, as a fault that needs little would also show in the others."""
        ambiguous, symptom = self.sighting.clearest_symptom(self.free)
        return ambiguous, symptom != Symptom.WRONG_NUMBER, *self.sighting.complexity

    def shares(self, faults: Sequence[Fault]) -> dict[Fault, Array]:
        """Each element goes to one fault: if it can, one with its symptom, and the narrowest."""
        sighting, left = self.sighting, self.sighting.everything
        steady = [fault for fault in faults if fault.is_steady]
        steady.sort(key=lambda fault: -len(fault.trigger.traits) - len(fault.trigger.specials))
        claims = [*self.given, *((fault, fault.trigger.shown(sighting)) for fault in steady)]
        claims += [(fault, fault.trigger.covers(sighting)) for fault in steady]
        shares: dict[Fault, Array] = {}
        for fault, marks in claims:
            shares[fault] = shares.get(fault, False) | (marks & left)
            left = left & ~marks
        return {fault: marks for fault, marks in shares.items() if marks.any()}
