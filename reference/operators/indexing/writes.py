"""What is accepted when several updates go to one place, and values that show each of them.

x is the tensor that a scatter writes to. `places` has the shape of the updates, and gives the flat
position in x of each. With places [2, 0, 2] and updates [a, b, c], x[0] becomes b. Then x[2] may be
either a or c if the scatter overwrites, and gains a + c in either order if it adds.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Real, either, where
from opcert.reference.acceptance.expected import AnyOf, Exact
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.domain.rows import Aim
from opcert.reference.operators.shared.operands import plain
from opcert.reference.primitives.sums import summed
from opcert.specs.dtypes import Array, DType, Kind, is_float, kind_of, limits

#: If more updates than this share a place, an aim makes alpha a whole number, provided that |alpha|
#: is at most this too. Otherwise the products round, and the bound grows wider than one update.
_FEW_TERMS = 8
#: The largest magnitude of a term in an aim, even if the dtype could sum larger ones exactly.
_LARGEST_TERM = 60


def flat_positions(x: Any) -> Array:
    """0, 1, 2, ... in x's shape. A gather from this gives the matching scatter's places."""
    return np.arange(x.size).reshape(x.shape)


def _used_updates(updates: Array, places: Array) -> Array:
    """The updates in the shape of `places`: longer axes are cut short, and a scalar is repeated."""
    used = updates[tuple(map(slice, places.shape))] if updates.ndim else updates
    return np.broadcast_to(used, places.shape)


def overwritten(x: Array, places: Array, updates: Array) -> AnyOf:
    """What is accepted of a scatter that overwrites.

    Each element must be one of the updates that go to it, or unchanged if none does.
    """
    places, updates = places.ravel(), _used_updates(updates, places).ravel()
    y = x.copy()
    y.reshape(-1)[places] = updates

    def rejects(got: Array) -> Array:
        """A flat mask of the wrong elements of a kernel's output."""
        wrong = np.zeros(y.size, bool)
        # `compare(...).wrong` gives the flat positions at which two arrays differ.
        wrong[Exact(y).compare(got, ()).wrong] = True
        if wrong.any():  # y has one choice of update for each place, but any other is right too
            updates_not_there = Exact(updates).compare(got.ravel()[places], ()).wrong
            places_with_an_update = np.delete(places, updates_not_there)
            wrong[places_with_an_update] = False
        return wrong

    return AnyOf(y, rejects)


def accumulated(
    x: Any, places: Array, updates: Any, precision: Precision, dtype: DType, alpha: Any = None
) -> Any:
    """x plus alpha times the updates that go to each element, in any order. Integers wrap.

    Atomic additions have no wider accumulator, so every step may round into x's own dtype.
    """
    x, updates, alpha = plain(x), plain(updates), plain(alpha)
    places, updates = places.ravel(), _used_updates(updates, places).ravel()
    alpha = None if alpha is None or alpha == 1 else alpha.reshape(())

    def fold(ufunc: np.ufunc, terms: Array, start: float) -> Array:
        """Reduce with `ufunc` the terms that go to each element. `terms` is x, then the updates."""
        totals = terms[: x.size].astype(np.result_type(terms, start))
        ufunc.at(totals, places, terms[x.size :].astype(totals.dtype, copy=False))
        return totals.reshape(x.shape)

    if not is_float(dtype):
        scaled = updates if alpha is None else updates * alpha
        return fold(np.add, np.append(x, scaled), False)
    precision = replace(precision, working=dtype)
    # `summed` bounds a sum in any order. Its list has the factors of each term, and `fold` groups
    # the terms by element.
    terms = np.append(x, updates).astype(precision.exact, copy=False)
    if alpha is None:
        return summed([terms], precision, fold)
    is_update = np.arange(terms.size) >= x.size
    scaled_first = summed([terms, np.where(is_update, alpha, 1)], precision, fold)
    # A kernel that sorts the indices may sum the updates of one place first, and then multiply by
    # alpha. That order overflows on different inputs, so accept it too.
    run = summed([np.where(is_update, terms, 0)], precision, fold)
    scaled_last = Real(x, precision) + run * alpha
    has_several_updates = fold(np.add, is_update, 0) > 1
    return either(scaled_first, where(has_several_updates, scaled_last, scaled_first))


def with_visible_terms(aims: dict[str, Aim], places_of: Callable[..., Array]) -> dict[str, Aim]:
    """Extend aims that set the indices, so that they also set values for var and the updates.

    On those values, any lost or repeated update changes a sum. Integers, and scatters that
    overwrite, need no such values. The operator's inputs are var, indices, updates and perhaps
    alpha. `places_of(var, indices, **attrs)` gives the places.
    """

    def aim(indices_aim: Aim, rng: Generator, *inputs: Any, dtypes: Any, **attrs: Any) -> Any:
        new = indices_aim(rng, *inputs, **attrs)
        adds = attrs.get("reduction") != "none"
        if not (new and adds) or kind_of(dtypes[0]) is Kind.INTEGER:
            return new
        var, _, updates, *alpha = inputs
        (indices,) = new.values()
        hits = np.bincount(places_of(var, indices, **attrs).ravel(), minlength=1)
        return new | _visible(rng, dtypes[0], int(hits.max()), var, updates, *alpha)

    return {name: partial(aim, indices_aim) for name, indices_aim in aims.items()}


def _visible(
    rng: Generator, dtype: DType, hits: int, var: Array, updates: Array, alpha: Array | None = None
) -> dict[str, Array]:
    """Values for var, updates and alpha: whole numbers whose partial sums are exact in the dtype.

    `hits` is the most updates that share one place. If even that many 1s would not sum exactly,
    some updates are set to 0.
    """
    if kind_of(dtype) is Kind.BOOL:
        # The sum is an `or`, in which one true update hides the others, so make few true. But if
        # `hits` is a multiple of 256, make all true: a kernel that adds in 8 bits then wraps to 0.
        share = 1 if hits % 256 == 0 else 1 / max(hits, 2)
        return {"var": rng.random(var.shape) < 1 / 4, "updates": rng.random(updates.shape) < share}
    new = {}
    # The dtype represents every integer up to 2^digits. A sum has up to `hits` updates and one
    # element of var, so `room` is the magnitude that each may have.
    room = 2.0 ** limits(dtype).digits / (hits + 1)
    if alpha is not None and hits > _FEW_TERMS and 0 < abs(alpha) <= _FEW_TERMS:
        whole = np.copysign(np.ceil(abs(alpha)), alpha)
        new["alpha"] = whole.astype(dtype)
        room /= abs(whole.item())
    most = int(np.clip(room, 1, _LARGEST_TERM))
    terms = np.append(np.arange(-most, 0), np.arange(1, most + 1)).astype(dtype)
    new["var"] = np.asarray(rng.choice(terms, var.shape))
    new["updates"] = np.asarray(rng.choice(terms, updates.shape))
    if room < 1 and updates.ndim:
        new["updates"][rng.random(updates.shape) > room] = 0
    return new
