"""Rules for operators that combine the elements of a row or of a window.

along_axes.py    sums, extrema, products and norms of vectors
scans.py         running sums and extrema, and logcumsumexp
contractions.py  matmul, convolution, and operators that add up parts of their input
quantised.py     matmul of scaled float8
softmax.py       softmax, and its place in attention
norms.py         layer, group and batch norm, and variances
pooling.py       the greatest and the mean of windows
ordering.py      sort and topk

rules/__init__.py shows how to read a rule, and what `step` gives it.
"""

from opcert.reference.tracing.rules.reducing import (  # noqa: F401 (each declares its rules)
    along_axes,
    contractions,
    norms,
    ordering,
    pooling,
    quantised,
    scans,
    softmax,
)
