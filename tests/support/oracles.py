"""Asking what the reference accepts, in tests that compare it with an oracle."""

from functools import cache

import numpy as np

from opcert.reference.catalogue import catalogue
from opcert.reference.registry import main_dtype
from opcert.specs.dtypes import rounded
from opcert.strategies.space import Space


@cache
def space_of(op, dtype):
    """That of the catalogue's first entry for this operator with this main dtype."""
    return Space(next(e for e in catalogue().entries if (e.op, main_dtype(e)) == (op, dtype)))


def wrong(right, values):
    """The flat indices at which these values, rounded into the output's dtype, are rejected."""
    got = np.array(values).reshape(right.shape)
    with np.errstate(all="ignore"):
        got = rounded(got.astype(float), right.dtype) if right.has_bounds else got
        got = got.astype(right.dtype)
        return right.compare(got, [got]).wrong.tolist()
