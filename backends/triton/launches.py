"""Counting the Triton kernels that a call launches, and the work that the interpreter does."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from math import prod
from typing import Any

from opcert.backends.base import Unsupported
from opcert.backends.triton.interpreter import can_be_mended
from opcert.backends.triton.references import name_of_kernel

#: Work is counted in elements: bounding one takes opcert about 0.1 µs. The interpreter takes about
#: 1 ms to start a launch, and 25 µs for each value that it makes, plus 6 ns for each element of it.
_WORK_OF_A_LAUNCH, _WORK_OF_A_VALUE, _ELEMENTS_IN_A_UNIT = 1 << 13, 1 << 8, 16
#: A call is given up if it would take more, which is half a minute. That is judged from the
#: programs so far, once they have done enough to be typical.
_MOST_WORK, _TYPICAL_WORK = 1 << 28, 1 << 20

_Note = Callable[..., None]


class TooMuchWork(Unsupported):
    """It is raised only between two programs, so one that never ends still counts as a hang."""


@dataclass
class Count:
    #: The names of the kernels whose launches came back. A fallback may hide one that raises.
    launched: set[str] = field(default_factory=set)
    #: The same on any machine, which seconds would not be. It stays 0 on a GPU.
    work: int = 0
    #: The work before the latest launch.
    earlier_work: int = 0


@contextmanager
def counted_launches() -> Iterator[Count]:
    """It counts nothing if Triton has yet to be imported."""
    count = Count()

    def launched(kernel: Any, /, *args: Any, warmup: bool = False, **kwargs: Any) -> None:
        if not warmup:
            count.launched.add(name_of_kernel(kernel))

    def interpreting(*args: Any, **kwargs: Any) -> None:
        count.work += _WORK_OF_A_LAUNCH
        count.earlier_work = count.work

    def next_program(builder: Any, x: int, y: int, z: int) -> None:
        _, height, depth = builder.grid_dim
        done, work = (x * height + y) * depth + z, count.work - count.earlier_work
        to_come = (
            work * (prod(builder.grid_dim) - done) // max(done, 1) if work > _TYPICAL_WORK else 0
        )
        if count.work + to_come > _MOST_WORK:
            raise TooMuchWork("it would take Triton's interpreter too long")

    def made(value: Any, data: Any, *args: Any, **kwargs: Any) -> None:
        count.work += _WORK_OF_A_VALUE + data.size // _ELEMENTS_IN_A_UNIT

    with ExitStack() as stack:
        if compiler := sys.modules.get("triton.runtime.jit"):
            stack.enter_context(_noting(compiler.JITFunction, "run", after=launched))
        # No kernel is run in an interpreter that cannot be mended, and it may lack these methods.
        if (interpreter := sys.modules.get("triton.runtime.interpreter")) and can_be_mended():
            kind, builder = interpreter.InterpretedFunction, interpreter.InterpreterBuilder
            stack.enter_context(_noting(kind, "run", before=interpreting, after=launched))
            stack.enter_context(_noting(interpreter.TensorHandle, "__init__", before=made))
            stack.enter_context(_noting(builder, "set_grid_idx", before=next_program))
        yield count


@contextmanager
def _noting(
    owner: type, name: str, before: _Note | None = None, after: _Note | None = None
) -> Iterator[None]:
    """Each note gets the arguments of each call of a method. `after` does only if that returns."""
    method = getattr(owner, name)

    def noted(*args: Any, **kwargs: Any) -> Any:
        if before:
            before(*args, **kwargs)
        result = method(*args, **kwargs)
        if after:
            after(*args, **kwargs)
        return result

    setattr(owner, name, noted)
    try:
        yield
    finally:
        setattr(owner, name, method)
