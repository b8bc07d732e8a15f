"""Whether a size that the user stated can be run and judged on this machine.

If it cannot, the message suggests a limit for --inputs, such as "n<=4096", under which it could. A
`Point` is a size for each batch axis and dimension. Its *cost* is the work of computing its bounds,
in elements (cost.py).
"""

import re
from collections.abc import Callable
from contextlib import suppress
from math import prod
from pathlib import Path

from opcert.conformance.pairs.inputs.allowed import AllowedSizes
from opcert.conformance.pairs.reference import Reference
from opcert.conformance.pairs.sizes.cost import Cost
from opcert.conformance.pairs.sizes.family import PairFamily
from opcert.conformance.pairs.sizes.sampling import MOST_COST, Sampler
from opcert.reference.domain.axes import Point
from opcert.specs.dtypes import Shape

#: A case that costs more than this would take Triton's interpreter minutes.
_MOST_INTERPRETED = 1 << 24
#: An input is in memory three times: in opcert's process, in the kernel's, and in their shared
#: memory. The same factor is used for the largest result or temporary.
_COPIES = 3
#: An estimate for each element of the cost: six float64 arrays, for values, bounds and temporaries.
_BYTES_FOR_BOUNDS = 48
#: A kernel's temporaries are taken to be float32.
_BYTES_IN_A_STEP = 4
#: If a case proves too large when it is run, the advice is for one that costs this many times less.
_ADVISED_SAVING = 16


class Capacity:
    """Checks the main shapes of one pair against the limits on time and memory."""

    def __init__(
        self, reference: Reference, family: PairFamily, cost: Cost, sampler: Sampler
    ) -> None:
        self._reference = reference
        self._family = family
        self._cost = cost
        self._sampler = sampler

    def why_too_large(self, shape: Shape, dtype: str, is_interpreted: bool) -> str | None:
        """Why a main shape cannot be judged here, and a limit under which it could be."""

        def obstacle(point: Point) -> str | None:
            return self._obstacle(point, dtype, is_interpreted)

        if reason := obstacle(self._family.point_of(shape)):
            return f"{reason}; {self._advice(shape, lambda point: not obstacle(point))}"
        return None

    def advice(self, shape: Shape) -> str:
        """A limit to suggest for a case that was run, and proved to be too large."""
        most = self._cost(self._family.point_of(shape)) / _ADVISED_SAVING
        return self._advice(shape, lambda point: self._cost(point) <= most)

    def _obstacle(self, point: Point, dtype: str, is_interpreted: bool) -> str | None:
        """Why a case of these sizes cannot be judged, or None if it can."""
        cost = self._cost(point)
        if is_interpreted and cost > _MOST_INTERPRETED:
            return "it is too large for Triton's interpreter"
        needed, free = self._bytes_needed(point, dtype), free_bytes()
        if needed > free:
            return f"it needs about {needed / 2**30:.1f} GiB, and {free / 2**30:.1f} are free"
        if cost > MOST_COST and not self._sampler.can_judge(
            self._reference.input_shapes(point, {})
        ):
            return "its bounds would cost too much to compute, even for a sample of its elements"
        return None

    def _bytes_needed(self, point: Point, dtype: str) -> int:
        """An estimate of the memory that running and judging a case takes."""
        shapes = self._reference.signature.shapes(point)
        dtypes = self._reference.calls.dtypes(dtype)
        inputs = sum(prod(shape) * dtypes[i].itemsize for i, shape in enumerate(shapes))
        largest_step = _BYTES_IN_A_STEP * self._cost.largest_step(point)
        bounds = _BYTES_FOR_BOUNDS * min(self._cost(point), MOST_COST)
        return _COPIES * (inputs + largest_step) + bounds

    def _advice(self, shape: Shape, fits: Callable[[Point], bool]) -> str:
        """A sentence that suggests limits under which the case `fits`.

        Halves whichever dimension saves most, until the case fits.
        """
        first = point = self._family.point_of(shape)
        while not fits(point):
            halves = (self._halved(point, name) for name in point.sizes)
            smaller = [other for other in halves if other != point]
            if not smaller:
                return "no size that the reference takes is small enough"
            point = min(smaller, key=self._cost)
        limits = []
        for name, size in point.sizes.items():
            if size != first.sizes[name]:
                sign = "=" if self._family.allowed[name].choices else "<="
                limits.append(f"{name}{sign}{size}")
        return f'to accept less, give --inputs the limit "{", ".join(limits)}"'

    def _halved(self, point: Point, name: str) -> Point:
        """The point with one dimension halved, as far as its allowed sizes permit."""
        signature = self._reference.signature
        allowed, size = signature.allowed[name], point.sizes[name]
        if allowed.choices and name not in signature.stated:
            # The list of sizes is the user's own, so the advice may be to change it.
            allowed = AllowedSizes(multiple=allowed.multiple)
        return Point(point.batch, {**point.sizes, name: min(allowed.at_least(size // 2), size)})


def free_bytes() -> int:
    """The memory that can be had, within a container's limit if there is one."""
    available = re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
    assert available
    free = 1024 * int(available[1])
    with suppress(OSError, ValueError):  # there is no such file, or it says "max"
        return min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free
