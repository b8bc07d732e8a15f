"""What a Triton kernel does at the largest sizes of a check, which are too large to interpret.

The *reach* of a check is its stated sizes, and the sizes at the user's limits. An offset that wraps
at 32 bits within the reach is a fault, and so is a launch that a GPU would refuse. An offset that
wraps only beyond it gives a remark. A reach that could not be tried is missing evidence. All this
is found by thin calls (thin_call.py).

Here the batch axes count as one dimension, named BATCH.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple

from opcert.conformance.pairs.inputs.allowed import AllowedSizes
from opcert.conformance.pairs.inputs.signature import Signature
from opcert.conformance.pairs.kernel.forking import in_a_fork
from opcert.conformance.pairs.kernel.thin_call import Seen, ThinCall
from opcert.conformance.pairs.kernel.untouched import LARGEST_COMPUTED
from opcert.conformance.pairs.sizes.family import with_default_limits
from opcert.reference.domain.axes import BATCH, Point

Sizes = Mapping[str, int]

#: An offset into a tensor of fewer elements than this wraps only if it counts something smaller.
_WRAPS_FROM = 1 << 31
#: No input has more elements than this, so that all fit in the address space.
_MOST_ELEMENTS = 1 << 36
#: Beyond the reach, only the first dimension grows past this size, which is a model's width.
_USUAL_WIDTH = 4096
#: The least size at which an offset wraps is found to one part in 2^this.
_BISECTIONS = 5
#: No lower size or further configuration is tried after this much work, or about five seconds.
_MOST_WORK = 1 << 26


class Reached(NamedTuple):
    """What was found, as the fields of an `Outcome`."""

    wraps_when_large: str | None = None
    fails_when_large: str | None = None
    untried_when_large: str | None = None
    remark: str | None = None


def reached(
    signature: Signature, batch_rank: int, thin_call: ThinCall, looks_beyond: bool
) -> Reached:
    """Makes thin calls up to the reach, and with `looks_beyond` past it.

    They are made in a forked process. The kernel may cache what it computes from their made-up
    values, or may hang on them. Code that is not Triton's may touch all of a tensor.
    """
    search = partial(_Search, signature, batch_rank)

    def in_every_way() -> Reached:
        first = search(thin_call)
        found, work = first.run(), first.work
        takes_views = thin_call.convention.takes_views
        others = [replace(thin_call, is_transposed=True)] if takes_views else []
        others += [replace(thin_call, turn=turn) for turn in range(1, first.configurations)]
        for other in map(search, others):
            if any(found) or work > _MOST_WORK:
                break
            found, work = other.run(), work + other.work
        return first.beyond() if looks_beyond and not any(found) else found

    return in_a_fork(in_every_way) or search(thin_call).untried("the call crashed or took too long")


class _Search:
    """The thin calls of one kind, at many sizes."""

    def __init__(self, signature: Signature, batch_rank: int, thin_call: ThinCall) -> None:
        self._signature = signature
        self._batch_rank = batch_rank
        self._thin_call = thin_call
        self._seen_at: dict[str, Seen] = {}
        batch = {BATCH: signature.allowed.get(BATCH, AllowedSizes())} if batch_rank else {}
        self._allowed = batch | {name: signature.allowed[name] for name in signature.dimensions}
        self._least = {name: allowed.at_least(1) for name, allowed in self._allowed.items()}
        self._stated = {**self._least, **signature.stated}
        self._at_limits = {**self._stated, **self._limits(self._allowed)}

    @property
    def work(self) -> int:
        return sum(seen.work for seen in self._seen_at.values())

    @property
    def configurations(self) -> int:
        return max((seen.configurations for seen in self._seen_at.values()), default=1)

    def run(self) -> Reached:
        """What is wrong within the reach, or could not be tried there."""
        for sizes in self._stated, self._at_limits, *self._each_input_at_limits():
            has_run_whole = sizes == self._least and self._elements(sizes) <= LARGEST_COMPUTED
            if not has_run_whole and (found := self._fault_up_to(sizes)):
                return found
        for name, size in self._limits(with_default_limits(self._signature)).items():
            alone = self._cut({**self._least, name: size})
            if alone != self._least and (failed := self._seen(alone).failed_launch):
                advice = f"if that is not needed, give --inputs a lower limit for {name}"
                return Reached(fails_when_large=f"at {self._text(alone)}, {failed}; {advice}")
        large = (x for x in self._ladder(self._at_limits) if self._elements(x) >= _WRAPS_FROM)
        obstacles = [self._seen(sizes).obstacle for sizes in large]
        return self.untried(str(obstacles[-1])) if obstacles and all(obstacles) else Reached()

    def _each_input_at_limits(self) -> Iterator[Sizes]:
        """Sizes at which one input is large, while those that index it may be small."""
        for tensor in self._signature.tensors:
            names = (name for axis in tensor.axes for name in axis.names if name in self._least)
            sizes = {**self._least, **{name: self._at_limits[name] for name in names}}
            if self._elements(sizes) > _WRAPS_FROM:
                yield sizes

    def untried(self, reason: str) -> Reached:
        """The result if no call at the reach came to its end."""
        if self._elements(self._at_limits) < _WRAPS_FROM:
            return Reached()
        what = f"32-bit offsets could not be tried at {self._text(self._at_limits)}"
        advice = "to accept less, give --inputs limits under which no tensor has 2^31 elements"
        return Reached(untried_when_large=f"{what}: {reason}; {advice}")

    def beyond(self) -> Reached:
        wrap = self._first_wrap(self._beyond(self._at_limits))
        return Reached(remark=wrap and f"beyond the sizes of this check, {wrap}")

    def _fault_up_to(self, sizes: Sizes) -> Reached | None:
        if wrap := self._first_wrap(sizes):
            return Reached(wraps_when_large=wrap)
        if failed := self._seen(sizes := self._cut(sizes)).failed_launch:
            return Reached(fails_when_large=f"at {self._text(sizes)}, {failed}")
        return None

    def _first_wrap(self, top: Sizes) -> str | None:
        """Says from what sizes an offset wraps, if it does at `top` or below."""
        wrapping = [sizes for sizes in self._ladder(top) if self._seen(sizes).wrap]
        if not wrapping:
            return None
        sizes = self._least_wrapping(wrapping[-1])
        return f"from about {self._text(sizes)}, {self._seen(sizes).wrap}"

    def _ladder(self, top: Sizes) -> Iterator[Sizes]:
        """`top`, and then its halves in turn, while they have a tensor that is large enough.

        An offset past 2^32 may wrap to an element that exists. On the way down, each tensor is once
        of a size at which its last offsets wrap to negative ones.
        """
        sizes: Sizes | None = self._cut(top)
        while sizes:
            yield sizes
            seen = self._seen(sizes)
            if not seen.wrap and max(seen.largest_tensor, self._elements(sizes)) < _WRAPS_FROM:
                return
            sizes = self._halved(sizes)
            if sizes and self.work > _MOST_WORK and self._text(sizes) not in self._seen_at:
                return

    def _least_wrapping(self, wrapping: Sizes) -> Sizes:
        """Sizes that still wrap, with the longest dimension nearly as low as it can be."""
        lower = self._halved(wrapping) or wrapping
        for name in (name for name in wrapping if lower[name] != wrapping[name]):
            low, high, allowed = lower[name], wrapping[name], self._allowed[name]
            for step in range(1 + _BISECTIONS):
                # Limits are mostly powers of two, and then the very next size is the first.
                middle = allowed.at_least((low + high) // 2 if step else low + 1)
                if not low < middle < high:
                    break
                if self._seen({**wrapping, name: middle}).wrap:
                    high = middle
                else:
                    low = middle
            return {**wrapping, name: high}
        return wrapping

    def _beyond(self, reach: Sizes) -> Sizes:
        """Sizes like a large model's, at which the largest input has just over 2^31 elements."""
        first, *others = self._allowed or [BATCH]
        sizes = dict(reach)
        for name in reversed(others):
            if self._allowed[name].high is None and self._elements(sizes) < _USUAL_WIDTH**2:
                sizes[name] = max(sizes[name], self._allowed[name].at_least(_USUAL_WIDTH))
        if first in sizes and not self._allowed[first].choices:
            self._allowed[first] = AllowedSizes(multiple=self._allowed[first].multiple)
            while self._elements(sizes) <= _WRAPS_FROM and sizes[first] < _MOST_ELEMENTS:
                sizes[first] *= 2
        return sizes

    def _limits(self, allowed: Mapping[str, AllowedSizes]) -> dict[str, int]:
        """The greatest size of each dimension that has one."""
        limited = (name for name in self._allowed if name in allowed and allowed[name].high)
        return {name: allowed[name].options[-1] for name in limited}

    def _cut(self, sizes: Sizes) -> Sizes:
        while self._elements(sizes) > _MOST_ELEMENTS and (half := self._halved(sizes)):
            sizes = half
        return sizes

    def _halved(self, sizes: Sizes) -> Sizes | None:
        """The sizes with the longest dimension halved, of those that can be. None if none can."""
        for name in sorted(sizes, key=lambda name: -sizes[name]):
            half = self._allowed[name].at_least(max(sizes[name] // 2, 1))
            if half < sizes[name]:
                return {**sizes, name: half}
        return None

    def _seen(self, sizes: Sizes) -> Seen:
        if (key := self._text(sizes)) not in self._seen_at:
            self._seen_at[key] = self._thin_call(self._point(sizes))
        return self._seen_at[key]

    def _point(self, sizes: Sizes) -> Point:
        batch = (sizes[BATCH], *[1] * (self._batch_rank - 1)) if self._batch_rank else ()
        return Point(batch, {name: sizes[name] for name in self._signature.dimensions})

    def _elements(self, sizes: Sizes) -> int:
        return max(map(prod, self._signature.shapes(self._point(sizes))))

    def _text(self, sizes: Sizes) -> str:
        return ", ".join(f"{name}={size}" for name, size in sizes.items()).replace(BATCH, "batch")
