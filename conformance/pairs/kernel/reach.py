"""What a Triton kernel does at the largest sizes of a check, which are too large to interpret.

The *reach* of a check is its stated sizes, and the sizes at the user's limits. An offset that wraps
at 32 bits within the reach is a fault, and so is a launch that a GPU would refuse. An offset that
wraps only beyond it gives a remark. All this is found by thin calls (thin_call.py).

Here the batch axes count as one dimension, named BATCH.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from math import prod
from typing import NamedTuple

from opcert.conformance.pairs.inputs.allowed import AllowedSizes
from opcert.conformance.pairs.inputs.signature import Signature
from opcert.conformance.pairs.kernel.forking import in_a_fork
from opcert.conformance.pairs.kernel.thin_call import Seen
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


class Reached(NamedTuple):
    """What was found, as the fields of an `Outcome`."""

    wraps_when_large: str | None = None
    fails_when_large: str | None = None
    remark: str | None = None


def reached(
    signature: Signature, batch_rank: int, thin_call: Callable[[Point], Seen], looks_beyond: bool
) -> Reached:
    """Makes thin calls up to the reach, and with `looks_beyond` past it.

    They are made in a forked process. The kernel may cache what it computes from their made-up
    values, or may hang on them. Code that is not Triton's may touch all of a tensor.
    """
    search = _Search(signature, batch_rank, thin_call)
    found = in_a_fork(partial(search.run, looks_beyond))
    return found or Reached(
        remark="its largest sizes were not tried: the call crashed or ran too long"
    )


class _Search:
    def __init__(
        self, signature: Signature, batch_rank: int, thin_call: Callable[[Point], Seen]
    ) -> None:
        self._signature = signature
        self._batch_rank = batch_rank
        self._thin_call = cache(lambda *items: thin_call(self._point(dict(items))))
        batch = {BATCH: signature.allowed.get(BATCH, AllowedSizes())} if batch_rank else {}
        self._allowed = batch | {name: signature.allowed[name] for name in signature.dimensions}
        self._least = {name: allowed.at_least(1) for name, allowed in self._allowed.items()}

    def run(self, looks_beyond: bool) -> Reached:
        at_limits = {**self._least, **self._signature.stated, **self._limits(self._allowed)}
        remark = None
        for sizes in {**self._least, **self._signature.stated}, at_limits:
            if sizes == self._least and self._elements(sizes) <= LARGEST_COMPUTED:
                continue  # a case has run it whole
            if found := self._fault_up_to(sizes):
                return found
            if self._elements(sizes) >= _WRAPS_FROM and not self._was_tried(sizes):
                obstacle = self._seen(self._cut(sizes)).obstacle
                remark = f"32-bit offsets were not tried at {self._text(sizes)}: {obstacle}"
        for name, size in self._limits(with_default_limits(self._signature)).items():
            alone = self._cut({**self._least, name: size})
            if alone != self._least and (failed := self._seen(alone).failed_launch):
                advice = f"if that is not needed, give --inputs a lower limit for {name}"
                return Reached(fails_when_large=f"at {self._text(alone)}, {failed}; {advice}")
        if looks_beyond and not remark and (wrap := self._first_wrap(self._beyond(at_limits))):
            remark = f"beyond the sizes of this check, {wrap}"
        return Reached(remark=remark)

    def _fault_up_to(self, sizes: Sizes) -> Reached | None:
        if wrap := self._first_wrap(sizes):
            return Reached(wraps_when_large=wrap)
        if failed := self._seen(sizes := self._cut(sizes)).failed_launch:
            return Reached(fails_when_large=f"at {self._text(sizes)}, {failed}")
        return None

    def _was_tried(self, sizes: Sizes) -> bool:
        """Whether a thin call ended, at these sizes or at lower ones that are large enough."""
        large = (one for one in self._ladder(sizes) if self._elements(one) >= _WRAPS_FROM)
        return any(not self._seen(one).obstacle for one in large)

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
        """Sizes like a large model's, at which the largest input has about 2^32 elements."""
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
        return self._thin_call(*sizes.items())

    def _point(self, sizes: Sizes) -> Point:
        batch = (sizes[BATCH], *[1] * (self._batch_rank - 1)) if self._batch_rank else ()
        return Point(batch, {name: sizes[name] for name in self._signature.dimensions})

    def _elements(self, sizes: Sizes) -> int:
        return max(map(prod, self._signature.shapes(self._point(sizes))))

    def _text(self, sizes: Sizes) -> str:
        return ", ".join(f"{name}={size}" for name, size in sizes.items()).replace(BATCH, "batch")
