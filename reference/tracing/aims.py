"""Hard values for a function's inputs, chosen from its steps.

A *site* is a step that mixes elements: a reduction or a contraction (sites.py). A *pattern* makes
hard rows for a site, such as terms that cancel. The patterns are those of the built-in operators.
An *aim* is the name of a pattern, and `aimed` makes the inputs for it:

1. It traces each site's operand back to an input. The `Ancestor` that it finds has `places()`, the
   flat index in that input of each element of the operand.
2. `site.rows` arranges those indices as the rows that the site mixes.
3. The pattern's rows are written into the input at those indices.
"""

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
from opcert.reference.tracing.sites import Contraction, Reduction, ReductionKind
from opcert.reference.tracing.sources import Ancestor, float_sources, sources
from opcert.specs.dtypes import Array, DType, is_float, limits

#: The aim for cases that test shapes. Each site gets values on which any lost, repeated or
#: misplaced element changes the result.
FILLER = "visible elements"
#: The aim that hides some scores of a softmax with -∞.
MASKED = "masked scores"
#: A contraction's whole-number terms are scaled by this, so that their sums do not saturate an
#: activation. It is a power of two, so they stay exact.
_WHOLE_SCALE = 2.0**-5


def _patterns(kind: ReductionKind, epsilon: float) -> dict[str, Pattern]:
    """The patterns for the rows of a reduction, by name. The first is the one that FILLER uses."""
    summed = {"cancelling terms": patterns.cancelling, "one infinity": patterns.one_infinity}
    match kind:
        case ReductionKind.SUM:
            return {"visible terms": patterns.visible_terms, **summed}
        case ReductionKind.MEAN:
            return {"visible terms": patterns.visible_in_means, **summed}
        case ReductionKind.PREFIX:
            return {"visible terms": patterns.visible_in_prefixes, **summed}
        case ReductionKind.PRODUCT:
            return {"near one": patterns.near_one, "visible factors": patterns.visible_factors}
        case ReductionKind.GREATEST | ReductionKind.LEAST:
            return {"ordinary": _ordinary_rows, **patterns.extremes(kind is ReductionKind.GREATEST)}
        case ReductionKind.NORM:
            return norms.patterns(epsilon)
    return scores.PATTERNS


def _ordinary_rows(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Random rows, half of which have only one sign. That catches a maximum that starts from 0."""
    rows = norms.ordinary(rng, (count, length), np.dtype(np.float32))
    signs = rng.choice([-1, 0, 0, 1], (count, 1))
    return np.asarray(np.where(signs, np.abs(rows) * signs, rows)).astype(dtype)


def names_of(graph: Graph) -> list[str]:
    """The names of the aims that apply to a graph, FILLER first. Empty if it mixes no elements."""
    names: list[str] = []
    # The first pattern of each kind is skipped, since FILLER uses it already.
    for site in _reductions(graph):
        names += list(_patterns(site.kind, epsilon=0))[1:] or [FILLER]
        if site.kind is ReductionKind.SOFTMAX:
            names.append(MASKED)
    if any(_attentions(graph)):
        names += [*list(ATTENTION)[1:], MASKED]
    if any(_is_direct(site) for site in sites.contractions(graph)):
        names += list(products.PATTERNS)[1:]
    if not names and not any(graph.of(*CONTRACTIONS)):
        return []
    return list(dict.fromkeys([FILLER, *names]))


def masks_of(graph: Graph) -> set[int]:
    """The positions of the float inputs that feed a softmax, so that -∞ in them masks a score."""
    softmaxes = (site for site in sites.reductions(graph) if site.kind is ReductionKind.SOFTMAX)
    return {
        ancestor.node.first for site in softmaxes for ancestor in float_sources(site.node.first)
    }


def _reductions(graph: Graph) -> Iterator[Reduction]:
    """The reductions whose operand can be traced back to a float input."""
    return (site for site in sites.reductions(graph) if float_sources(site.node.first))


def _operands(site: Contraction) -> list[Ancestor | None]:
    """For each operand, the largest input that it comes from, preferring floats. None if none."""
    found = (float_sources(x) or sources(x) for x in (site.first, site.second))
    return [inputs[0] if inputs else None for inputs in found]


def _is_direct(site: Contraction) -> bool:
    """Whether both operands are inputs or views of them, so that a pattern arrives unchanged."""
    return all(ancestor and ancestor.is_copy for ancestor in _operands(site))


def _attentions(graph: Graph) -> Iterator[tuple[Ancestor, Node | None]]:
    """Finds each softmax(q·kᵀ) whose q and k come from inputs.

    Yields the product q·kᵀ, and the later product of the weights with v, or None if there is none.
    """
    for site in sites.reductions(graph):
        ancestor = sites.scores_of(site.node) if site.kind is ReductionKind.SOFTMAX else None
        if ancestor and all(map(float_sources, ancestor.node.operands[-2:])):
            yield ancestor, site.node.goes_into(CONTRACTIONS)


def aimed(name: str, rng: Generator, graph: Graph) -> dict[int, Array]:
    """The input arrays for the aim `name`, by their position in the call.

    Sites may share an input, and the last write wins. Each loop below overwrites the earlier ones.
    In the first two loops, the sites nearest to the inputs write last.
    """
    filling = _Filling(rng, graph, name)
    contractions, reductions = list(sites.contractions(graph)), list(_reductions(graph))
    attentions = [
        (product, weighted)
        for product, weighted in _attentions(graph)
        if name in ATTENTION or (weighted and name in (FILLER, MASKED))
    ]
    # The two products of an attention get its values later, so they need no pattern of their own.
    attended = {node for product, weighted in attentions for node in (product.node, weighted)}
    mixing: list[Contraction | Reduction] = [
        *(site for site in contractions if site.node not in attended),
        *reductions,
    ]
    # Every site gets a pattern: a contraction the named one if it has it, and otherwise its first.
    for site in sorted(mixing, key=lambda s: -graph.nodes.index(s.node)):
        if isinstance(site, Reduction):
            filling.reduce(site, name=None)
        else:
            filling.contract(site, name if name in products.PATTERNS else None)
    # The reductions that have the named pattern get it.
    for site in reversed(reductions):
        filling.reduce(site, name)
    for ancestor, weighted in attentions:
        filling.attend(ancestor, weighted, name if name in ATTENTION else next(iter(ATTENTION)))
    for site in sites.reductions(graph):
        if site.kind is ReductionKind.SOFTMAX:
            filling.mask(site, hides=name == MASKED)
    return filling.arrays


class _Filling:
    """The input arrays of one case. Floats start as random values, which patterns overwrite."""

    def __init__(self, rng: Generator, graph: Graph, name: str) -> None:
        self.rng = rng
        self.epsilon = sites.epsilon_of(graph)
        self.arrays: dict[int, Array] = {}
        # With whole-number terms, a bias that is a multiple of `_WHOLE_SCALE` keeps the sums exact.
        is_coarse = name == FILLER and any(graph.of(*CONTRACTIONS))
        for node in graph.of(INPUT):
            if is_float(node.dtype):
                values = norms.ordinary(rng, node.shape, np.dtype(np.float32))
                values = np.rint(values / _WHOLE_SCALE) * _WHOLE_SCALE if is_coarse else values
                self.arrays[node.first] = np.array(values, node.dtype)

    def put(self, ancestor: Ancestor, places: Array, values: Array) -> None:
        """Writes values into an input, at these flat positions."""
        array = self.arrays.setdefault(
            ancestor.node.first, np.zeros(ancestor.node.shape, ancestor.node.dtype)
        )
        array.reshape(-1)[places] = values.astype(array.dtype)

    def reduce(self, site: Reduction, name: str | None) -> None:
        """Fill the rows with the named pattern, if the site has it. None means its first one."""
        available = _patterns(site.kind, self.epsilon)
        first, *others = float_sources(site.node.first)
        if name is None or name in available:
            places = site.rows(first.places())
            count, length = places.shape
            pattern = available[name or next(iter(available))]
            values = pattern(self.rng, count, length, first.node.dtype)
            # If the scores are scaled down on their way to the softmax, make up for that.
            if site.kind is ReductionKind.SOFTMAX and 0 < abs(first.gain) < 1:
                most = limits(first.node.dtype).max
                scaled = values.astype(float) / first.gain
                values = np.where(np.isinf(values), scaled, scaled.clip(-most, most))
            self.put(first, places, values)
        if name in available:
            for ancestor in others:
                # A residual or a bias would blur the pattern, so half the time it is 0.
                if ancestor.added and self.rng.random() < 0.5:
                    self.arrays[ancestor.node.first][...] = 0

    def contract(self, site: Contraction, name: str | None) -> None:
        """Fill the operands with the pattern of this name. None means "visible terms"."""
        first, second = _operands(site)
        if second is None:
            return
        columns, dtype = site.rows[1](second.places()), second.node.dtype
        if first and _is_direct(site):
            rows = site.rows[0](first.places())
            sizes = products.Sizes(len(rows), len(columns), columns.shape[1], site.taps)
            a, b = products.PATTERNS[name or "visible terms"](self.rng, sizes, dtype)
            self.put(first, rows, a)
            self.put(second, columns, b * _WHOLE_SCALE if is_float(dtype) and not name else b)
        elif is_float(dtype):  # no pattern can reach the sum, so only keep its result moderate
            weights = norms.ordinary(self.rng, columns.shape, np.dtype(np.float32))
            self.put(second, columns, weights / sqrt(columns.shape[1] * site.taps))

    def attend(self, product: Ancestor, weighted: Node | None, name: str) -> None:
        """Fill the queries, the keys and the values. `weighted` is the product with the values."""
        tensors = product.node.operands[-2:]
        if weighted:
            tensors.append(weighted.operands[-1])
        found = [inputs[0] for inputs in map(float_sources, tensors) if inputs]
        places = [_as_heads(ancestor.places()) for ancestor in found]
        places[1] = places[1].swapaxes(2, 3)  # the product has the keys transposed
        scale = product.gain * found[0].gain * found[1].gain
        # The aim takes arrays of the right shapes. If v comes from no input, k's shape stands in
        # for it, and the values that are made for v are not used.
        q, k = places[:2]
        v = places[2] if len(places) > 2 else k
        dtypes = [ancestor.node.dtype for ancestor in (*found, found[0])]
        made = ATTENTION[name](self.rng, q, k, v, None, scale=scale, dtypes=dtypes)
        for ancestor, at, values in zip(found, places, made.values(), strict=False):
            self.put(ancestor, at, values)

    def mask(self, site: Reduction, hides: bool) -> None:
        """Fill the inputs that mask a softmax's scores.

        A boolean input is always filled. A float input that is added to the scores gets -∞ in some
        places, but only if `hides` is set.
        """
        for ancestor in sources(site.node.first):
            is_bool = ancestor.node.dtype == bool
            if not (is_bool or (hides and ancestor.added and is_float(ancestor.node.dtype))):
                continue
            places = site.rows(ancestor.places())
            hidden = scores.hidden_places(self.rng, places.shape)
            if is_bool:  # which of true and false hides is not known, so both are tried
                self.put(ancestor, places, hidden ^ (self.rng.random() < 0.5))
            else:
                shown = self.arrays[ancestor.node.first].reshape(-1)[places]
                self.put(ancestor, places, np.where(hidden, -np.inf, shown.astype(float)))


def _as_heads(places: Array) -> Array:
    """In the shape that the aims of Attention take: (batch, one head, sequence, head size)."""
    return places.reshape(prod(places.shape[:-2]), 1, *places.shape[-2:])
