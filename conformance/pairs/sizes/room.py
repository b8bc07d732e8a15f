"""Whether a stated size can be run and judged here, and which limit would accept less."""

import re
from collections.abc import Callable
from contextlib import suppress
from math import prod
from pathlib import Path

from opcert.conformance.pairs.inputs.signature import Size
from opcert.conformance.pairs.reference import Point, Reference
from opcert.conformance.pairs.sizes.cost import Cost
from opcert.conformance.pairs.sizes.domain import Domain
from opcert.conformance.pairs.sizes.sampling import MOST_COST, Sampler
from opcert.specs.dtypes import Shape

#: A case that costs more than this would take Triton's interpreter minutes.
_MOST_INTERPRETED = 1 << 24
#: An input lies in opcert's process, in the kernel's and in the memory between them. Results, and
#: the kernel's own temporaries, are taken to need as much again.
_COPIES = 3
_BYTES_FOR_BOUNDS = 48


class Room:
    def __init__(self, reference: Reference, domain: Domain, cost: Cost, sampler: Sampler) -> None:
        self._reference, self._domain = reference, domain
        self._cost, self._sampler = cost, sampler

    def why_too_large(self, shape: Shape, dtype: str, is_interpreted: bool) -> str | None:
        """For a main shape. The reason ends with a limit under which the case would fit."""

        def obstacle(point: Point) -> str | None:
            return self._obstacle(point, dtype, is_interpreted)

        if reason := obstacle(self._domain.point_of(shape)):
            return f"{reason}; {self._advice(shape, lambda point: not obstacle(point))}"
        return None

    def advice(self, shape: Shape) -> str:
        """For a case that was run, and proved to be too large."""
        most = self._cost(self._domain.point_of(shape)) / 16
        return self._advice(shape, lambda point: self._cost(point) <= most)

    def _obstacle(self, point: Point, dtype: str, is_interpreted: bool) -> str | None:
        reference, cost = self._reference, self._cost(point)
        if is_interpreted and cost > _MOST_INTERPRETED:
            return "it is too large for Triton's interpreter"
        shapes = reference.signature.shapes(*point)
        widths = (own.itemsize for own in reference.dtypes(dtype))
        inputs = sum(prod(shape) * width for shape, width in zip(shapes, widths, strict=True))
        largest_step = 4 * self._cost.largest_step(point)
        needed = _COPIES * (inputs + largest_step) + _BYTES_FOR_BOUNDS * min(cost, MOST_COST)
        if needed > (free := free_bytes()):
            return f"it needs about {needed / 2**30:.1f} GiB, and {free / 2**30:.1f} are free"
        if cost > MOST_COST:
            places = reference.signature.places_of({})
            shapes += reference.gradient_shapes(tuple(shapes), places)
            if not self._sampler.can_judge(shapes):
                return "its bounds are too dear to compute, even for a sample of its elements"
        return None

    def _advice(self, shape: Shape, fits: Callable[[Point], bool]) -> str:
        """Halves whichever dimension saves most, until the case fits."""
        first = point = self._domain.point_of(shape)
        while not fits(point):
            halves = (self._halved(point, name) for name in point.sizes)
            smaller = [other for other in halves if other != point]
            if not smaller:
                return "no size that the reference takes is small enough"
            point = min(smaller, key=self._cost)
        sizes = self._domain.sizes
        limits = [
            f"{name}{'=' if sizes[name].choices else '<='}{size}"
            for name, size in point.sizes.items()
            if size != first.sizes[name]
        ]
        return f'to accept less, give --inputs the limit "{", ".join(limits)}"'

    def _halved(self, point: Point, name: str) -> Point:
        signature = self._reference.signature
        size, half = signature.sizes[name], point.sizes[name] // 2
        if name not in signature.stated:  # so any list of sizes is the user's own, and can change
            size = Size(multiple=size.multiple) if size.choices else size
        return Point(
            point.batch, {**point.sizes, name: min(size.at_least(half), point.sizes[name])}
        )


def free_bytes() -> int:
    """The memory that can be had, within a container's limit if there is one."""
    available = re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
    assert available
    with suppress(OSError, ValueError):  # there is no such file, or it says "max"
        return min(1024 * int(available[1]), int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return 1024 * int(available[1])
