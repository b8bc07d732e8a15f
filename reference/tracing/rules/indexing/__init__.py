"""Rules for operators that take elements by their positions.

movement.py  views, copies, gathers, scatters and joins
segments.py  scatter_reduce and embedding_bag
resizing.py  linear and cubic interpolation

rules/__init__.py shows how to read a rule, and what `step` gives it.
"""

from opcert.reference.tracing.rules.indexing import (  # noqa: F401 (each declares its rules)
    movement,
    resizing,
    segments,
)
