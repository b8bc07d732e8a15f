"""A small map of where in its output a finding's wrong elements lie."""

import numpy as np

from opcert.conformance.judging.finding import Finding
from opcert.reports.records import Origin
from opcert.reports.text.numbers import attribute_texts
from opcert.specs.dtypes import Array

_MAP_ROWS, _MAP_COLUMNS = 32, 64
#: A cell of the map counts as all wrong if a sample of the wrong elements fills this much of it.
_NEARLY_FULL = 0.95


def origin_of(finding: Finding) -> Origin:
    assert finding.wrong is not None
    shape = finding.expected[finding.output].shape
    columns = shape[-1] if shape else 1
    rows = int(np.prod(shape[:-1]))
    height, width = min(rows, _MAP_ROWS), min(columns, _MAP_COLUMNS)
    row, column = np.divmod(finding.wrong, columns)
    cells = row * height // rows * width + column * width // columns
    wrong = np.bincount(cells, minlength=height * width).reshape(height, width)
    sizes = np.outer(_cell_sizes(rows, height), _cell_sizes(columns, width))
    full = wrong * finding.weight >= sizes * (1 if finding.weight == 1 else _NEARLY_FULL)
    digits = np.where(full, 9, np.ceil(8 * wrong * finding.weight / sizes)).astype(int)
    return Origin(
        tuple(array.shape for array in finding.case.arrays),
        attribute_texts(finding.case),
        shape,
        finding.count,
        tuple("".join(map(str, line)) for line in digits),
    )


def _cell_sizes(length: int, cells: int) -> Array:
    """How many places of an axis fall into each cell of the map."""
    return np.diff(-(-np.arange(cells + 1) * length // cells))
