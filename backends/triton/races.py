"""Finding the addresses at which two programs of one launch race.

A GPU runs a launch's programs in any order, or all at once. The interpreter runs them one after
another, so a race gives no wrong value there. Two programs *race* if they touch one element, and
one of them changes it with a plain store. A store of the value that is already there changes
nothing, so programs may all store the same value. A plain load also races with an atomic sum. It
does not with other atomics, since a program may look at a maximum before it tries to raise it.

Programs are numbered from 1, in the order in which they run. So when a program touches an element,
only earlier ones need be compared with it.
"""

from collections import defaultdict
from enum import Enum
from typing import NamedTuple

import numpy as np

from opcert.specs.dtypes import Array

_NOBODY = 0


class Access(Enum):
    """What a program does to an element, in words."""

    READ = "reads"
    WRITE = "writes"
    WRITE_UNCHANGED = "writes the present value to"
    ATOMIC = "atomically updates"
    ATOMIC_SUM = "atomically adds to"


#: The accesses of other programs with which each kind races.
_RIVALS = {
    Access.READ: [Access.WRITE, Access.ATOMIC_SUM],
    Access.WRITE: list(Access),
    Access.WRITE_UNCHANGED: [],
    Access.ATOMIC: [Access.WRITE],
    Access.ATOMIC_SUM: [Access.WRITE, Access.READ],
}


class Race(NamedTuple):
    element: int
    #: The earlier program, and what it did to the element.
    program: int
    access: Access


class History:
    """Which programs have touched each element of one tensor, in one launch."""

    def __init__(self, elements: int) -> None:
        #: For each kind of access and each element, a program that made it. For a write that is the
        #: latest, and otherwise the first.
        self._programs = defaultdict[Access, Array](lambda: np.zeros(elements, np.int32))

    def race_with(self, program: int, access: Access, elements: Array) -> Race | None:
        """A race between this access and an earlier program's, or None if there is none."""
        for rival in _RIVALS[access]:
            if rival in self._programs:
                others = self._programs[rival][elements]
                is_race = (others != _NOBODY) & (others != program)
                if is_race.any():
                    first = int(is_race.argmax())
                    return Race(int(elements[first]), int(others[first]), rival)
        return None

    def add(self, program: int, access: Access, elements: Array) -> None:
        if access is Access.WRITE_UNCHANGED and Access.WRITE in self._programs:
            # It would have made the same change, had it run first. So it may read the element.
            is_written = self._programs[Access.WRITE][elements] != _NOBODY
            self._programs[Access.WRITE][elements[is_written]] = program
        programs = self._programs[access]
        if access is not Access.WRITE:
            elements = elements[programs[elements] == _NOBODY]
        programs[elements] = program
