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

#: Beyond this many terms, a rounded product would leave the bound too wide to show one of them.
_FEW_TERMS = 8
#: The largest size of a term in an aim, however much room the dtype has.
_LARGEST_TERM = 60


def flat_positions(x: Any) -> Array:
    """Gathering from these gives the places to which the matching scatter writes."""
    return np.arange(x.size).reshape(x.shape)


def _used_updates(updates: Array, places: Array) -> Array:
    """The updates that have a place, which come first on each axis. A scalar goes to all."""
    used = updates[tuple(map(slice, places.shape))] if updates.ndim else updates
    return np.broadcast_to(used, places.shape)


def overwritten(x: Array, places: Array, updates: Array) -> AnyOf:
    """Each element is any one of the updates that go to it, or as it was if none does."""
    places, updates = places.ravel(), _used_updates(updates, places).ravel()
    y = x.copy()
    y.reshape(-1)[places] = updates

    def rejects(got: Array) -> Array:
        wrong = np.zeros(y.size, bool)
        wrong[Exact(y).compare(got, ()).wrong] = True
        if wrong.any():  # a place is right after all if it holds any of its updates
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
        """Combines the terms that meet at each element. `terms` has x, and then the updates."""
        totals = terms[: x.size].astype(np.result_type(terms, start))
        ufunc.at(totals, places, terms[x.size :].astype(totals.dtype, copy=False))
        return totals.reshape(x.shape)

    if not is_float(dtype):
        scaled = updates if alpha is None else updates * alpha
        return fold(np.add, np.append(x, scaled), False)
    precision = replace(precision, working=dtype)
    terms = np.append(x, updates).astype(precision.exact, copy=False)
    if alpha is None:
        return summed([terms], precision, fold)
    is_update = np.arange(terms.size) >= x.size
    scaled_first = summed([terms, np.where(is_update, alpha, 1)], precision, fold)
    # A kernel that sorts the indices may scale the sum of a run. That can overflow otherwise.
    run = summed([np.where(is_update, terms, 0)], precision, fold)
    scaled_last = Real(x, precision) + run * alpha
    has_several_updates = fold(np.add, is_update, 0) > 1
    return either(scaled_first, where(has_several_updates, scaled_last, scaled_first))


def with_visible_terms(aims: dict[str, Aim], places_of: Callable[..., Array]) -> dict[str, Aim]:
    """Each aim at the indices, with values on which any lost or repeated update changes a sum.

    The inputs are var, indices, updates and perhaps alpha. `places_of` takes the first two, and the
    attributes.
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
    """Whole numbers so small that every partial sum is exact in the dtype itself.

    At most `hits` updates meet. If that is more than the dtype can count, most of them are 0.
    """
    if kind_of(dtype) is Kind.BOOL:
        # One true hides the rest, so there are few, unless a count of them all could wrap to 0.
        share = 1 if hits % 256 == 0 else 1 / max(hits, 2)
        return {"var": rng.random(var.shape) < 1 / 4, "updates": rng.random(updates.shape) < share}
    new = {}
    # The dtype holds every integer up to 2^digits. var and the updates share that.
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
