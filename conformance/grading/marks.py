"""Asking a question about the wrong elements of a finding.

An answer is an array of *marks*: one boolean for each element that `Finding.wrong` lists.
"""

from collections.abc import Callable

import numpy as np

from opcert.conformance.judging.finding import Finding
from opcert.reference.acceptance.gathered import Gathered
from opcert.specs.dtypes import Array

#: Takes a finding, and gives True for each of its wrong elements that has some property.
Question = Callable[[Finding], Array]


def none_of(finding: Finding) -> Array:
    return np.zeros(finding.flat.size, bool)


def all_of(finding: Finding) -> Array:
    return np.ones(finding.flat.size, bool)


def without_repeats(finding: Finding) -> tuple[Finding, Array | slice]:
    """The finding without its duplicate wrong elements, and an index that restores them.

    A large case may be *gathered*, which means that it repeats the values of a small case. Wrong
    elements that have the same inputs and the same result then need to be graded only once. If
    `marks` are for the returned finding, `marks[index]` are for the original one.
    """
    if not isinstance(finding.right, Gathered):
        return finding, slice(None)
    flat, of_each = finding.right.distinct(finding.got, finding.flat)
    return finding.with_wrong(flat), of_each


def asked_among(finding: Finding, among: Array, question: Question) -> Array:
    """Marks the elements for which the answer is yes. Only those that `among` marks are asked."""
    marks = none_of(finding)
    if among.any():
        marks[among] = question(finding.only(among))
    return marks


def any_of(finding: Finding, *questions: Question) -> Array:
    """Marks the elements for which any answer is yes.

    Each question gets only the elements that the earlier ones left, so put the cheap ones first.
    """
    marks = none_of(finding)
    for question in questions:
        marks |= asked_among(finding, ~marks, question)
    return marks
