"""A mean's bound on long rows of whole numbers, where a kernel may scale each term first."""

import numpy as np

from opcert.reference.acceptance.expected import Bounded
from opcert.reference.arithmetic.precision import FLOAT32, Precision
from opcert.reference.primitives.sums import summed

TERMS = np.random.default_rng(0).integers(1, 61, (8, 13_000)).astype(np.float32)


def wrong_rows(rows, means):
    right = Bounded(summed([rows.astype(float)], Precision(), mean=True), FLOAT32)
    return right.compare(means.astype(np.float32), ()).wrong.size


def test_terms_of_one_sign_may_be_scaled_first_and_added_in_turn():
    scaled = TERMS * np.float32(1 / TERMS.shape[1])
    assert wrong_rows(TERMS, scaled.cumsum(-1)[:, -1]) == 0


def test_a_lost_term_shows_where_the_terms_cancel():
    rows = np.concatenate([TERMS, -TERMS], -1)
    assert wrong_rows(rows, rows[:, 1:].sum(-1) / rows.shape[1]) == len(rows)
