"""Directed cases: what must be covered on every seed is enumerated, not left to chance.

Each public method covers one way in which real kernels go wrong. None of them names an operator:
they work from the family's choices, the attributes' options, and the landmarks and aims.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, permutations, product, zip_longest
from math import prod
from random import Random
from typing import TypeVar

import numpy as np

from opcert.reference.domain.forms import MAX_RANK, Values
from opcert.specs.dtypes import DTYPES, Shape, is_float
from opcert.strategies import shapes
from opcert.strategies.choices import Choice, Source
from opcert.strategies.drafts import Draft, Drafter
from opcert.strategies.parameters import ParameterSets
from opcert.strategies.recipe import Strides
from opcert.strategies.sizes import Sizes
from opcert.strategies.space import Space
from opcert.strategies.values import notable

T = TypeVar("T")

_CLASSES = [
    Values.ORDINARY, Values.WHOLE, Values.LANDMARKS, Values.SPECIAL, Values.BITS, Values.WIDE,
    Values.SUBNORMAL, Values.HUGE, Values.TINY, Values.ZERO,
]  # fmt: skip
_MOVED_CLASSES = [Values.SPECIAL, Values.SUBNORMAL, Values.MIXED, Values.WHOLE, Values.ZERO]
#: What a copy through arithmetic loses. Each fills a whole tensor, as that may have one element.
_FRAGILE = [Values.MINUS_ZERO, Values.SUBNORMAL, Values.INFINITY, Values.NAN]
_VIEWS = list(Strides)[1:]
_GAPPED_OR_TURNED = [Strides.STEPPED, Strides.PERMUTED, Strides.PADDED]
_MOST_FORMS = 36
_SIMPLEST = Choice.simplest


class Directed:
    def __init__(self, space: Space, random: Random, strided: bool) -> None:
        self.space, self.random, self.strided = space, random, strided
        self.drafter, self.sets = Drafter(space, random), ParameterSets(space, random)
        self.sizes = Sizes(self.drafter, self.sets, strided)
        self.moves, self.default = space.operator.moves, self.sets.default
        self._dtypes = [DTYPES[t.dtype] for i in space.data if (t := space.entry.inputs[i])]

    def caches(self) -> Iterator[Draft]:
        """One tiny shape again and again: with other values, other parameters, and other forms.

        These come first, as a fault that needs earlier calls is stored in the size it is found in.
        """
        values = self._all(Values.BITS if self.moves else Values.ORDINARY)
        for params in (self.default, self.default, *self.sets.steps()):
            yield Draft(self.space.fit((2, 2)), params, _SIMPLEST, values)
        for shape in self.drafter.fitted([(2, 2), (2, 2, 2)]):
            sources = self.drafter.paths(shape)
            # There and back, as the first form seen may be one that serves for all the others.
            for source in [*sources[:0:-1], *sources] if len(sources) > 1 else ():
                yield Draft(shape, self.default, source, values)

    def ranks(self) -> Iterator[Draft]:
        yield from self._on_shapes(shapes.ranks(self.random))

    def one_element(self) -> Iterator[Draft]:
        """Kernels often have a special path for one element, which random cases seldom test."""
        for shape, params in product(self.drafter.fitted([(), (1,)]), self.sets.corners[1:9]):
            yield Draft(shape, params, values=self._all(Values.ORDINARY))

    def empties(self) -> Iterator[Draft]:
        if self.space.empty:
            yield from self._on_shapes(shapes.empties())

    def tails(self) -> Iterator[Draft]:
        yield from self._on_shapes(shapes.tails(self.random))

    def forms(self) -> Iterator[Draft]:
        """Every permutation, broadcast pattern, axis and spelling, alone and in combination."""
        crossed = self.space.fit((3, 5))
        for shape in self.drafter.fitted(
            shapes.FOR_CHOICES + shapes.FOR_CHOICES_TILED + shapes.DEEP
        ):
            most = _MOST_FORMS if len(shape) <= 4 and prod(shape) < 1000 else _MOST_FORMS // 3
            # On one shape each form gets several sets of parameters. On the rest it gets one.
            for turn, source in enumerate(self.drafter.forms(shape, most)):
                sets = self.sets.next(5 if shape == crossed else 2)
                one = sets[(turn + len(shape)) % len(sets)]
                yield from (Draft(shape, m, source) for m in (sets if shape == crossed else [one]))

    def paths(self) -> Iterator[Draft]:
        """Each way for data to move: past a tile, at the highest ranks, and around unit axes."""
        for shape in self.drafter.fitted(shapes.FOR_PATHS):
            sources = self.drafter.paths(shape)
            for source, params in zip(sources[1:], cycle(self.sets.ends()[::-1])):
                yield Draft(shape, params, source)
        for shape in shapes.DEEP + shapes.HOLLOW:
            if len(shape) in self.space.ranks and self.drafter.choices(shape):
                for source in (self.drafter.unmergeable, self.drafter.innermost):
                    yield Draft(self.space.fit(shape), self.default, source)
        shape = self.space.fit((1, 3))
        yield from (Draft(shape, self.default, source) for source in self.drafter.variants(shape))

    def values(self) -> Iterator[Draft]:
        """Each class of hard values, in the body and in the tail, on each fast path."""
        tailed, data = cycle(self.drafter.fitted(shapes.WITH_TAIL)), self.space.data
        corners, ordinary = self.sets.corners[:9], self._all(Values.ORDINARY)
        for values in _MOVED_CLASSES if self.moves else _CLASSES:
            for params in corners:
                yield Draft(next(tailed), params, values=self._all(values))
            for i, params in product(data if len(data) > 1 else (), self.sets.next(2)):
                yield Draft(next(tailed), params, values={**ordinary, i: values})
        for huge, tiny in () if self.moves else permutations(data + self.space.scalars, 2):
            apart = {**ordinary, huge: Values.HUGE, tiny: Values.TINY}
            yield Draft(next(tailed), self.default, _SIMPLEST, apart)
        for aim, params in product(self.space.operator.aims, corners):
            for values in (Values.ORDINARY, Values.WIDE, Values.WHOLE):
                yield Draft(next(tailed), params, self.drafter.whole, self._all(values), aim)

    def uniform(self) -> Iterator[Draft]:
        """One special value throughout, against every other: in a tail, and in a whole row."""
        data, tailed = self.space.data, self.drafter.fitted(shapes.WITH_TAIL[:2])
        if self.space.operator.filler_aim:  # any other special value in a row would mask this one
            others, places = self._all(Values.ONE), product(data, tailed)
        else:
            paired = len(data) > 1 and not self.moves
            others, places = self._all(Values.CROSSED), product(data[:paired], tailed[:1])
        for i, shape in places:
            for turn in self._turns(i):
                yield Draft(shape, self.default, _SIMPLEST, {**others, i: Values.EACH}, turn=turn)

    def broadcast_scalars(self) -> Iterator[Draft]:
        """Each special value in an input of one element, for which kernels have a separate path."""
        if self.moves:
            return
        shape, data = self.space.fit(shapes.WITH_TAIL[0]), self.space.data
        forms = defaultdict(list)
        for source in self.drafter.forms(shape, 128):
            single = tuple(i for i in data if self.drafter.size(shape, i, source) == 1)
            if 0 < len(single) < len(data):
                forms[single].append(source)
        # At a landmark the path may have a formula of its own, which needs operands of every size.
        classes = [Values.MIXED, *[Values.BITS] * bool(self.space.operator.landmarks)]
        for (single, sources), values in product(forms.items(), classes):
            others = self._all(values) | dict.fromkeys(single, Values.ORDINARY)
            for i in single:
                for turn, source in zip(self._turns(i), cycle(sources)):
                    yield Draft(shape, self.default, source, {**others, i: Values.EACH}, turn=turn)

    def fragile(self) -> Iterator[Draft]:
        """Floats that a copy through arithmetic changes, such as -0, on each path of a form."""
        if self.moves and any(map(is_float, self._dtypes)):
            shape = self.space.fit((3, 5))
            for values, source in product(_FRAGILE, self.drafter.paths(shape, 4)):
                yield Draft(shape, self.default, source, self._all(values))

    def attributes(self) -> Iterator[Draft]:
        """Every listed attribute value and special scalar, in combination, on one shape."""
        aims, sets = [None, *self.space.operator.aims], self.sets.every()
        turns = cycle(aims[::-1])
        # The simplest form of a movement may leave a scalar unused: it pads by nothing, say.
        form = None if self.moves else _SIMPLEST
        for params in sets:
            yield Draft(self._crossing(), params, form, self._all(Values.CROSSED))
            if self.space.operator.landmarks:
                yield Draft((31, 33), params, _SIMPLEST, self._all(Values.LANDMARKS))
            for aim in aims if params in self.sets.corners or len(sets) <= 32 else [next(turns)]:
                yield Draft((31, 33), params, form, aim=aim)

    def borderline(self) -> Iterator[Draft]:
        """Attributes and scalars that a sloppy comparison sends down a fast path."""
        aims = cycle(self.space.operator.aims or [None])
        for params in self.sets.borderline():
            if params.attrs == self.default.attrs:
                yield Draft(self._crossing(), params, _SIMPLEST, self._all(Values.CROSSED))
            yield Draft((31, 33), params, _SIMPLEST, aim=next(aims))

    def exhaustive(self) -> Iterator[Draft]:
        """All patterns of each 16-bit input, all pairs of 8-bit ones, a spread of wider ones."""
        data, sets = self.space.data, self.sets.every()
        if len(sets) > 24 or len(data) > 1:
            sets = self.sets.corners[:8] if len(data) == 1 else self.sets.next(2)
        for i in data:
            fitted = self.drafter.fitted(shapes.EXHAUSTIVE)
            sizes = [(self.drafter.size(shape, i), shape) for shape in fitted]
            shape = next((shape for size, shape in sizes if size >= 1 << 16), max(sizes)[1])
            for params in sets[:1] if self.moves else sets:
                values = {**self._all(Values.ORDINARY), i: Values.EVERY}
                yield Draft(shape, params, self.drafter.whole, values)
        if len(data) > 1 and self._widest() == 1:
            yield Draft(shapes.EXHAUSTIVE[0], self.default, _SIMPLEST, self._all(Values.EVERY))

    def dense(self) -> Iterator[Draft]:
        """Many values where the operator is hardest, for faults that only a few inputs show."""
        if self.space.operator.filler_aim:  # many rows whose running totals leave the dtype's range
            yield Draft((255, 257), self.default, _SIMPLEST, self._all(Values.HUGE))
        if self.moves or self._widest() * len(self.space.data) <= 2:
            return  # `exhaustive` has tried them all
        for params in self.sets.next(2):
            for values in (Values.WIDE, Values.LANDMARKS):
                yield Draft((255, 257), params, _SIMPLEST, self._all(values))
            for aim in self.space.operator.aims:
                yield Draft((255, 257), params, _SIMPLEST, aim=aim)

    def layouts(self) -> Iterator[Draft]:
        """Each kind of view, on each input alone and on all at once."""
        data = self.space.data
        groups = [[i] for i in data] + ([data + self.space.scalars] if len(data) > 1 else [])
        wanted = [(19,), (5, 7), (6, 6), (3, 4, 5), (2, 3, 4, 3), (35, 67)]
        ranked = [shape for shape in wanted if len(shape) in self.space.ranks]
        for kind, group in product(_VIEWS if self.strided else (), groups):
            for shape in self.drafter.fitted(ranked or wanted[::5]):
                for source, params in zip((_SIMPLEST, None), cycle(self.sets.next(2))):
                    yield Draft(shape, params, source, strides=dict.fromkeys(group, kind))

    def layouts_crossed(self) -> Iterator[Draft]:
        """Views at each high rank, on each way for data to move, and with other parameters."""
        if not self.strided:
            return
        kinds = cycle(_GAPPED_OR_TURNED)
        ends: list[Source] = [self.drafter.unmergeable, _SIMPLEST]
        for shape in (shape for shape in shapes.DEEP if len(shape) in self.space.ranks):
            for source in ends:
                yield Draft(
                    self.space.fit(shape), self.default, source, strides=self._all(next(kinds))
                )
        shape, stepped = self.space.fit((5, 7)), self._all(Strides.STEPPED)
        for source, kind in product(self.drafter.paths(shape)[1:], _GAPPED_OR_TURNED):
            yield Draft(shape, self.default, source, strides=self._all(kind))
        for params in self.sets.corners[1:9]:
            yield Draft(shape, params, _SIMPLEST, strides=stepped)
        shape = self.space.fit((3, 4, 5))
        for source in self.drafter.variants(shape) if self.moves else ():
            yield Draft(shape, self.default, source, strides=stepped)

    def _on_shapes(self, wanted: Sequence[Shape]) -> Iterator[Draft]:
        # Broadcasting leaves little of a tail to compute, so the plain form comes too.
        plain_too = not self.moves and self.drafter.choices((2,) * MAX_RANK)
        for shape in self.drafter.fitted(wanted):
            sources = self.random.sample([_SIMPLEST, None], 2) if plain_too else []
            for params, source in zip_longest(self.sets.next(2), sources):
                yield Draft(shape, params or self.default, source)

    def _turns(self, position: int) -> range:
        dtype, form = self._dtypes[self.space.data.index(position)], self.space.ranks
        attrs = {**self.default.attrs, **form[max(form)].form.attrs}
        with np.errstate(all="ignore"):
            return range(notable(dtype, self.space.landmarks(attrs, dtype)).size)

    def _all(self, value: T) -> dict[int, T]:
        return dict.fromkeys(self.space.data, value)

    def _crossing(self) -> Shape:
        return shapes.CROSSING if len(self.space.data) > 1 else (33,)

    def _widest(self) -> int:
        return max((dtype.itemsize for dtype in self._dtypes), default=0)
