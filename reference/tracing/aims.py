"""Hard values for a function's inputs, chosen from its steps. They are the built-in operators'."""

from collections.abc import Iterator
from math import prod, sqrt

import numpy as np
from numpy.random import Generator

from opcert.reference.domain import patterns, products, scores
from opcert.reference.domain.rows import Pattern
from opcert.reference.operators.attention.aims import AIMS as ATTENTION
from opcert.reference.operators.norms import aims as norms
from opcert.reference.tracing import sites
from opcert.reference.tracing.graph import CONTRACTIONS, INPUT, Graph, Node
from opcert.reference.tracing.sites import Contraction, Kind, Reduction
from opcert.reference.tracing.sources import Link, float_sources, sources
from opcert.specs.dtypes import Array, DType, is_float, limits

#: The aim for the cases about shapes: at each step, values on which a misplaced element shows.
FILLER = "visible elements"
MASKED = "masked scores"
#: Whole products are scaled by this, so that their sums do not saturate an activation.
_GRAIN = 2.0**-5


def _patterns(kind: Kind, epsilon: float) -> dict[str, Pattern]:
    """The first is the one on which a misplaced element shows best."""
    summed = {"cancelling terms": patterns.cancelling, "one infinity": patterns.one_infinity}
    match kind:
        case Kind.SUM:
            return {"visible terms": patterns.visible_terms, **summed}
        case Kind.MEAN:
            return {"visible terms": patterns.visible_in_means, **summed}
        case Kind.PREFIX:
            return {"visible terms": patterns.visible_in_prefixes, **summed}
        case Kind.PRODUCT:
            return {"near one": patterns.near_one, "visible factors": patterns.visible_factors}
        case Kind.GREATEST | Kind.LEAST:
            return {"ordinary": _ordinary_rows, **patterns.extremes(kind is Kind.GREATEST)}
        case Kind.NORM:
            return norms.patterns(epsilon)
    return scores.PATTERNS


def _ordinary_rows(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Half of them have one sign, on which an extreme that starts from 0 is wrong."""
    rows = norms.ordinary(rng, (count, length), np.dtype(np.float32))
    signs = rng.choice([-1, 0, 0, 1], (count, 1))
    return np.asarray(np.where(signs, np.abs(rows) * signs, rows)).astype(dtype)


def names_of(graph: Graph) -> list[str]:
    """The aims that a function has use for, the filler first. None, if it mixes no elements."""
    names: list[str] = []
    for site in _reductions(graph):
        names += list(_patterns(site.kind, 0))[1:] or [FILLER]
        names += [MASKED] * (site.kind is Kind.SOFTMAX)
    if any(_attentions(graph)):
        names += [*list(ATTENTION)[1:], MASKED]
    if any(_is_direct(site) for site in sites.contractions(graph)):
        names += list(products.PATTERNS)[1:]
    return list(dict.fromkeys([FILLER, *names])) if names or any(graph.of(*CONTRACTIONS)) else []


def masks_of(graph: Graph) -> set[int]:
    """The inputs in which -∞ hides an element."""
    softmaxes = (site for site in sites.reductions(graph) if site.kind is Kind.SOFTMAX)
    return {link.node.first for site in softmaxes for link in float_sources(site.node.first)}


def _reductions(graph: Graph) -> Iterator[Reduction]:
    return (site for site in sites.reductions(graph) if float_sources(site.node.first))


def _operands(site: Contraction) -> list[Link | None]:
    """The input that each operand is chiefly made from."""
    found = (float_sources(x) or sources(x) for x in (site.first, site.second))
    return [own[0] if own else None for own in found]


def _is_direct(site: Contraction) -> bool:
    """Whether both operands are inputs, so that a pattern reaches the sum as it is."""
    return all(link and link.is_copy for link in _operands(site))


def _attentions(graph: Graph) -> Iterator[tuple[Link, Node | None]]:
    """The scores of each softmax of a product of inputs, and the contraction of its weights."""
    for site in sites.reductions(graph):
        link = sites.scores_of(site.node) if site.kind is Kind.SOFTMAX else None
        if link and all(map(float_sources, link.node.operands[-2:])):
            yield link, site.node.goes_into(CONTRACTIONS)


def aimed(name: str, rng: Generator, graph: Graph) -> dict[int, Array]:
    """Values for the inputs, by position. Those nearest to the inputs have the last word."""
    filling = _Filling(rng, graph, name)
    contractions, reductions = list(sites.contractions(graph)), list(_reductions(graph))
    mixing: list[Contraction | Reduction] = [*contractions, *reductions]
    for site in sorted(mixing, key=lambda s: -graph.nodes.index(s.node)):
        if isinstance(site, Reduction):
            filling.reduce(site, None)
        else:
            filling.contract(site, name if name in products.PATTERNS else None)
    for site in reversed(reductions):
        filling.reduce(site, name)
    for link, weighted in _attentions(graph):
        if name in ATTENTION or (weighted and name in (FILLER, MASKED)):
            filling.attend(link, weighted, name if name in ATTENTION else next(iter(ATTENTION)))
    for site in sites.reductions(graph):
        if site.kind is Kind.SOFTMAX:
            filling.mask(site, name == MASKED)
    return filling.arrays


class _Filling:
    """The inputs, as patterns are written over them."""

    def __init__(self, rng: Generator, graph: Graph, name: str) -> None:
        self.rng, self.epsilon = rng, sites.epsilon_of(graph)
        self.arrays: dict[int, Array] = {}
        # Beside whole products, a bias with few digits leaves the sums exact.
        is_coarse = name == FILLER and any(graph.of(*CONTRACTIONS))
        for node in graph.of(INPUT):
            if is_float(node.dtype):
                values = norms.ordinary(rng, node.shape, np.dtype(np.float32))
                values = np.rint(values / _GRAIN) * _GRAIN if is_coarse else values
                self.arrays[node.first] = np.array(values, node.dtype)

    def put(self, link: Link, places: Array, values: Array) -> None:
        array = self.arrays.setdefault(link.node.first, np.zeros(link.node.shape, link.node.dtype))
        array.reshape(-1)[places] = values.astype(array.dtype)

    def reduce(self, site: Reduction, name: str | None) -> None:
        """With the pattern of this name, if the step has one, or else with its first."""
        own = _patterns(site.kind, self.epsilon)
        first, *others = float_sources(site.node.first)
        if name is None or name in own:
            places = site.rows(first.places())
            count, length = places.shape
            values = own[name or next(iter(own))](self.rng, count, length, first.node.dtype)
            if site.kind is Kind.SOFTMAX and 0 < abs(first.gain) < 1:
                most = limits(first.node.dtype).max
                scaled = values.astype(float) / first.gain
                values = np.where(np.isinf(values), scaled, scaled.clip(-most, most))
            self.put(first, places, values)
        for link in others if name in own else ():
            if link.added and self.rng.random() < 0.5:  # or else it would blur the pattern
                self.arrays[link.node.first][...] = 0

    def contract(self, site: Contraction, name: str | None) -> None:
        first, second = _operands(site)
        if second is None:
            return
        columns, dtype = site.rows[1](second.places()), second.node.dtype
        if first and _is_direct(site):
            rows = site.rows[0](first.places())
            sizes = products.Sizes(len(rows), len(columns), columns.shape[1], site.taps)
            a, b = products.PATTERNS[name or "visible terms"](self.rng, sizes, dtype)
            self.put(first, rows, a)
            self.put(second, columns, b * _GRAIN if is_float(dtype) and not name else b)
        elif is_float(dtype):  # weights that keep the size of what they are given
            weights = norms.ordinary(self.rng, columns.shape, np.dtype(np.float32))
            self.put(second, columns, weights / sqrt(columns.shape[1] * site.taps))

    def attend(self, product: Link, weighted: Node | None, name: str) -> None:
        tensors = [*product.node.operands[-2:], *(weighted.operands[-1:] if weighted else ())]
        found = [own[0] for own in map(float_sources, tensors) if own]
        places = [_as_heads(link.places()) for link in found]
        places[1] = places[1].swapaxes(2, 3)
        scale = product.gain * found[0].gain * found[1].gain
        dtypes = [link.node.dtype for link in (*found, found[0])]
        q, k, v = (*places, places[1])[:3]
        made = ATTENTION[name](self.rng, q, k, v, None, scale=scale, dtypes=dtypes)
        for link, own, values in zip(found, places, made.values(), strict=False):
            self.put(link, own, values)

    def mask(self, site: Reduction, hides: bool) -> None:
        """Give each mask its rows. A float is a mask if it is added to other scores."""
        for link in sources(site.node.first):
            is_bool = link.node.dtype == bool
            if not (is_bool or (hides and link.added and is_float(link.node.dtype))):
                continue
            places = site.rows(link.places())
            hidden = scores.hidden_places(self.rng, places.shape)
            if is_bool:  # which of true and false hides is not known, so both are tried
                self.put(link, places, hidden ^ (self.rng.random() < 0.5))
            else:
                shown = self.arrays[link.node.first].reshape(-1)[places]
                self.put(link, places, np.where(hidden, -np.inf, shown.astype(float)))


def _as_heads(places: Array) -> Array:
    return places.reshape(prod(places.shape[:-2]), 1, *places.shape[-2:])
