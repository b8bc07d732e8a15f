"""Counting the Triton kernels that a call launches, and the work that the interpreter does.

A *program* is one instance of a kernel in its grid. The interpreter runs them one after another.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from typing import Any

from opcert.backends.base import Unsupported
from opcert.backends.triton.internals import (
    Private,
    is_interpreter_imported,
    is_triton_imported,
    patched,
)
from opcert.backends.triton.interpreter import can_be_mended
from opcert.backends.triton.references import name_of_kernel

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

    It is raised only between two programs, so a program that never ends still counts as a hang.
    """


@dataclass
class Count:
    #: The names of the kernels whose launches returned. One that raised is not counted, since the
    #: user's code may have caught the error and fallen back to PyTorch.
    launched: set[str] = field(default_factory=set)
    #: The interpreter's work. Unlike seconds, it is the same on any machine. It stays 0 on a GPU.
    work: int = 0
    #: The work before the latest launch.
    earlier_work: int = 0


@contextmanager
def counted_launches() -> Iterator[Count]:
    """Count the launches inside. Nothing is counted if Triton has yet to be imported."""
    count = Count()

    def run_compiled(original: Any, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(kernel, *args, **kwargs)
        if not kwargs.get("warmup"):
            count.launched.add(name_of_kernel(kernel))
        return result

    def run_interpreted(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        count.work += _WORK_OF_A_LAUNCH
        count.earlier_work = count.work
        return run_compiled(original, *args, **kwargs)

    def start_program(original: Any, builder: Any, x: int, y: int, z: int) -> Any:
        _, height, depth = builder.grid_dim
        programs_done = (x * height + y) * depth + z
        _give_up_if_too_slow(count, programs_done, prod(builder.grid_dim))
        return original(builder, x, y, z)

    def init_handle(original: Any, handle: Any, data: Any, *args: Any, **kwargs: Any) -> None:
        count.work += _WORK_OF_A_VALUE + data.size // _ELEMENTS_IN_A_UNIT
        original(handle, data, *args, **kwargs)

    patches = []
    if is_triton_imported():
        patches.append(Private.RUN_COMPILED.wrapped_by(run_compiled))
    # No kernel is run in an interpreter that cannot be patched.
    if is_interpreter_imported() and can_be_mended():
        patches += [
            Private.RUN_INTERPRETED.wrapped_by(run_interpreted),
            Private.START_PROGRAM.wrapped_by(start_program),
            Private.INIT_HANDLE.wrapped_by(init_handle),
        ]
    with patched(patches):
        yield count


def _give_up_if_too_slow(count: Count, programs_done: int, programs: int) -> None:
    """Raise TooMuchWork if the work done, plus an estimate for this launch's rest, is too much."""
    work_of_launch = count.work - count.earlier_work
    work_to_come = 0
    if work_of_launch > _TYPICAL_WORK:
        work_to_come = work_of_launch * (programs - programs_done) // max(programs_done, 1)
    if count.work + work_to_come > _MOST_WORK:
        raise TooMuchWork("it would take Triton's interpreter too long")
