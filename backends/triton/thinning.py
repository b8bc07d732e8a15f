"""Interpreting only a few programs of a launch, to see whether an offset wraps at 32 bits.

Such a *thin* launch runs the programs at the corners of its grid and a few between, and only the
first and the last step of a long loop. Those have the largest offsets. Its results mean nothing,
and so may an address that it computes from them. So a stray access counts only if an integer of 32
bits has overflowed in the same program. A value that has overflowed may also be compared for a
mask, or bound a loop, which then leaves work undone. That counts too.

A launch that has only small tensors of integers, and few programs, runs whole. It is likely to make
the indices or sizes that later launches need, as the router of a mixture of experts does.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import product
from math import prod
from typing import Any

import numpy as np

from opcert.backends.triton import syntax
from opcert.backends.triton.accesses import kernel_line
from opcert.backends.triton.internals import Patch, Private, patched
from opcert.backends.triton.launches import Count, TooMuchWork

#: The most programs that run along the longest axis of a grid. Any other axis has its two ends.
_ALONG_LONGEST_AXIS = 4
#: The most elements in each tensor of a launch that runs whole, and the most programs.
_MOST_INDICES, _MOST_PROGRAMS = 1 << 16, 1024
#: A thin call is given up after this much work, which takes about three seconds.
_MOST_WORK = 1 << 25
#: A wrapped value is known again by being equal. A smaller one than this could be so by chance.
_LEAST_TELLING = 1 << 20
_MAY_OVERFLOW = np.add, np.subtract, np.multiply, np.left_shift
_ORDERINGS = np.less, np.less_equal, np.greater, np.greater_equal


class Thinning:
    """Makes the launches of one call thin, and notes what they do."""

    def __init__(self, count: Count) -> None:
        self._count = count
        #: The line at which the latest program first overflowed, or None if it has not.
        self.overflow: str | None = None
        #: The first line at which a value overflowed that was then used for a bound.
        self.wrapped_bound: str | None = None
        #: The values of the latest program that have overflowed, with the line of each.
        self._wrapped: dict[int, str] = {}
        #: The most elements in a tensor that a kernel was given.
        self.largest_tensor = 0
        self._is_whole = False
        self._hashes: set[str] = set()
        self._programs_started = 0
        self._places: Iterator[tuple[int, ...]] = iter(())

    def launch(self) -> AbstractContextManager[None]:
        """The context for one launch, inside all other patches of the interpreter."""
        return patched(
            [
                Private.RUN_GRID.wrapped_by(self._run_grid),
                Private.START_PROGRAM.wrapped_by(self._start_program),
                Private.BINARY.wrapped_by(self._binary),
                Private.CAST.wrapped_by(self._cast),
                Patch(syntax, "steps_to_run", self._first_and_last),
            ]
        )

    def _run_grid(self, original: Any, executor: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Gives the interpreter a grid of the chosen programs, and the kernel the real one."""
        tensors = [x for x in (*args, *kwargs.values()) if hasattr(x, "numel")]
        sizes = [x.numel() for x in tensors]
        self.largest_tensor = max([self.largest_tensor, *sizes])
        grid = (*executor.grid, 1, 1)[:3]
        is_small = max(sizes, default=0) <= _MOST_INDICES and prod(grid) <= _MOST_PROGRAMS
        self._is_whole = is_small and not any(x.dtype.is_floating_point for x in tensors)
        places = list(product(*map(range, grid))) if self._is_whole else _places_in(grid)
        self._places, executor.grid = iter(places), (len(places),)
        self._programs_started = 0
        set_grid = Private.SET_GRID.get()
        with patched([Private.SET_GRID.replaced_by(lambda builder, *_: set_grid(builder, *grid))]):
            return original(executor, *args, **kwargs)

    def _start_program(self, original: Any, builder: Any, *_: int) -> Any:
        self.overflow, self._wrapped = None, {}
        self._programs_started += 1
        return original(builder, *next(self._places))

    def _binary(self, original: Any, builder: Any, x: Any, y: Any, function: Any) -> Any:
        if self._count.work > _MOST_WORK:  # as in a loop that waits for another program
            raise TooMuchWork("even a few programs would take Triton's interpreter too long")
        result = original(builder, x, y, function)
        if function in _MAY_OVERFLOW and result.data.dtype == np.int32:
            self._note(result, function(x.data.astype(np.int64), y.data.astype(np.int64)))
        elif function in _ORDERINGS and self._wrapped and x.data.dtype.kind == "i":
            for value in self._wrapped:
                if (x.data == value).any() or (y.data == value).any():
                    self._note_bound(value)
        return result

    def _cast(self, original: Any, builder: Any, x: Any, dtype: Any) -> Any:
        result = original(builder, x, dtype)
        if x.data.dtype == np.int64 and result.data.dtype == np.int32:
            self._note(result, x.data)
        return result

    def _note(self, result: Any, exact: Any) -> None:
        wrapped = result.data[result.data != exact]
        if not wrapped.size:
            return
        line = kernel_line()
        self.overflow = self.overflow or line
        # A block that overflows from the first program on is a hash, and not offsets.
        if result.data.size > 1 and self._programs_started == 1:
            self._hashes.add(line)
        if line not in self._hashes and abs(int(wrapped[0])) > _LEAST_TELLING:
            self._wrapped[int(wrapped[0])] = line

    def _note_bound(self, bound: int) -> None:
        self.wrapped_bound = self.wrapped_bound or self._wrapped.get(bound)

    def _first_and_last(self, steps: range) -> list[int]:
        self._note_bound(steps.stop)
        return [steps[0], steps[-1]] if len(steps) > 2 and not self._is_whole else list(steps)


def _places_in(grid: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The places in a grid of the programs to run."""
    longest = grid.index(max(grid))
    along_axes = []
    for axis, size in enumerate(grid):
        count = min(_ALONG_LONGEST_AXIS if axis == longest else 2, size)
        along_axes.append([(size - 1) * k // max(count - 1, 1) for k in range(count)])
    return list(product(*along_axes))
