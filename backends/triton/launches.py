"""Counting the Triton kernels that a call launches, and the work that the interpreter does.

A *program* is one instance of a kernel in its grid. The interpreter runs them one after another.
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from math import prod
from typing import Any
from weakref import WeakKeyDictionary

from opcert.backends.base import Unsupported
from opcert.backends.outcome import Tuning
from opcert.backends.triton.compiling import shortcuts_of
from opcert.backends.triton.internals import Private, patched
from opcert.backends.triton.references import name_of_kernel
from opcert.specs.allowances import Allowance

#: One unit of work is 0.1 µs, which is about what opcert takes to bound one element. The
#: interpreter takes about 1 ms to start a launch (2^13 units), and 25 µs for each value that it
#: makes (2^8 units), plus 6 ns for each element of the value (1/16 of a unit).
_WORK_OF_A_LAUNCH = 1 << 13
_WORK_OF_A_VALUE = 1 << 8
_ELEMENTS_IN_A_UNIT = 16
#: A call is given up if it would take more than this, which is about half a minute.
_MOST_WORK = 1 << 28
#: Once a launch's programs have done this much, the rest of its grid is estimated from them.
_TYPICAL_WORK = 1 << 20


class TooMuchWork(Unsupported):
    """Declines a call that would take the interpreter too long.

    In a case it is raised only between two programs, so one that never ends still counts as a hang.
    """


@dataclass
class Count:
    """What the Triton kernels of one case did."""

    #: The names of the kernels whose launches returned. One that raised is not counted, since the
    #: user's code may have caught the error and fallen back to PyTorch.
    launched: set[str] = field(default_factory=set)
    #: The shortcuts that their compiled code takes.
    shortcuts: set[Allowance] = field(default_factory=set)
    tunings: list[Tuning] = field(default_factory=list)
    #: The variants that were launched on a GPU for the first time in this process.
    new_variants: int = 0
    #: The interpreter's work. Unlike seconds, it is the same on any machine. It stays 0 on a GPU.
    work: int = 0

    def add(self, kernel: str, shortcuts: Iterable[Allowance]) -> None:
        self.launched.add(kernel)
        self.shortcuts.update(shortcuts)


#: The shortcuts of each variant that has been launched on a GPU.
_seen = WeakKeyDictionary[Any, frozenset[Allowance]]()


def counted_launches(count: Count) -> AbstractContextManager[None]:
    """Inside, each launch that Triton itself compiles is noted in `count`."""

    def run(original: Any, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        variant = original(kernel, *args, **kwargs)
        if variant is not None and not kwargs.get("warmup"):
            if variant not in _seen:
                _seen[variant] = shortcuts_of(variant.asm)
                count.new_variants += 1
            count.add(name_of_kernel(kernel), _seen[variant])
        return variant

    return patched([Private.RUN_COMPILED.wrapped_by(run)])


def counted_work(count: Count, runs_whole_grid: bool) -> AbstractContextManager[None]:
    """The context of one launch in the interpreter, whose work is added to `count`.

    A whole grid is given up as soon as its first programs show that it would take too long.
    """
    count.work += _WORK_OF_A_LAUNCH
    earlier_work = count.work

    def start_program(original: Any, builder: Any, x: int, y: int, z: int) -> Any:
        _, height, depth = builder.grid_dim
        programs_done = (x * height + y) * depth + z
        _give_up_if_too_slow(count, earlier_work, programs_done, prod(builder.grid_dim))
        return original(builder, x, y, z)

    def init_handle(original: Any, handle: Any, data: Any, *args: Any, **kwargs: Any) -> None:
        count.work += _WORK_OF_A_VALUE + data.size // _ELEMENTS_IN_A_UNIT
        original(handle, data, *args, **kwargs)

    counting = [Private.INIT_HANDLE.wrapped_by(init_handle)]
    if runs_whole_grid:
        counting.append(Private.START_PROGRAM.wrapped_by(start_program))
    return patched(counting)


def _give_up_if_too_slow(
    count: Count, earlier_work: int, programs_done: int, programs: int
) -> None:
    """Raise TooMuchWork if the work done, plus an estimate for this launch's rest, is too much."""
    work_of_launch = count.work - earlier_work
    work_to_come = 0
    if work_of_launch > _TYPICAL_WORK:
        work_to_come = work_of_launch * (programs - programs_done) // max(programs_done, 1)
    if count.work + work_to_come > _MOST_WORK:
        raise TooMuchWork("it would take Triton's interpreter too long")
