"""A small map of where in its output a finding's wrong elements lie.

The output is taken as a matrix whose columns run along its last axis, and is covered with cells.
Each cell is a digit: 0 if no element in it is wrong, and 9 if all are. Otherwise it is the wrong
fraction in eighths, rounded up. For example, the line "0009" shows a wrong tail of a row.
"""

from math import prod

import numpy as np

from opcert.conformance.judging.finding import Finding
from opcert.reports.records import Origin
from opcert.reports.text.numbers import attribute_texts
from opcert.specs.dtypes import Array

_MOST_ROWS, _MOST_COLUMNS = 32, 64
_ALL_WRONG = 9
#: Where only a sample of the wrong elements is known, a cell that seems this full is all wrong.
_NEARLY_FULL = 0.95


def origin_of(finding: Finding) -> Origin:
    """The record of a failing case before it is shrunk, with the map of its wrong elements."""
    return Origin(
        input_shapes=tuple(array.shape for array in finding.case.arrays),
        attrs=attribute_texts(finding.case),
        output_shape=finding.right.shape,
        wrong=finding.count,
        map=tuple("".join(map(str, line)) for line in _digits(finding)),
    )


def _digits(finding: Finding) -> Array:
    """The map, as a matrix with one digit for each cell."""
    shape = finding.right.shape
    rows, columns = prod(shape[:-1]), prod(shape[-1:])
    height, width = min(rows, _MOST_ROWS), min(columns, _MOST_COLUMNS)
    row, column = np.divmod(finding.flat, columns)
    cell = (row * height // rows) * width + (column * width // columns)
    # If the finding lists only a sample, each listed element stands for `weight` wrong ones.
    wrong = np.bincount(cell, minlength=height * width).reshape(height, width) * finding.weight
    sizes = np.outer(_cell_sizes(rows, height), _cell_sizes(columns, width))
    is_full = wrong >= sizes * (1 if finding.weight == 1 else _NEARLY_FULL)
    return np.where(is_full, _ALL_WRONG, np.ceil(8 * wrong / sizes)).astype(int)


def _cell_sizes(length: int, cells: int) -> Array:
    """How many indices of an axis fall into each cell."""
    starts = (np.arange(cells + 1) * length + cells - 1) // cells  # rounded up
    return np.diff(starts)
