"""Asking what the reference accepts, in tests that compare it with an oracle."""

from functools import cache

import numpy as np
from inprocess import entry_for

from opcert.reference import evaluation
from opcert.reference.definition import with_operator
from opcert.reference.registry import declared_for
from opcert.specs.call import Case
from opcert.specs.dtypes import rounded
from opcert.strategies.valid.space import Space


@cache
def space_of(op, dtype):
    return Space(entry_for(op, dtype))


def evaluate(entry, *arguments):
    """With the declared operator that the entry names."""
    return evaluation.evaluate(declared_for(entry), entry, *arguments)


def case_of(call):
    return with_operator(Case.of(call), declared_for(call.entry))


def wrong(right, values):
    """The flat indices at which these values, rounded into the output's dtype, are rejected."""
    got = np.array(values).reshape(right.shape)
    with np.errstate(all="ignore"):
        got = rounded(got.astype(float), right.dtype) if right.has_bounds else got
        got = got.astype(right.dtype)
        return right.compare(got, [got]).wrong.tolist()
