"""Rules for operators that compute each element on its own.

arithmetic.py     + - × ÷, powers and elementary functions
cross_entropy.py  the subtraction in that loss's gradient
comparisons.py    comparisons, casts and roundings to whole numbers
choices.py        where, clamp and the like
activations.py    gelu, silu and the like

rules/__init__.py shows how to read a rule, and what `step` gives it.
"""

from opcert.reference.tracing.rules.elementwise import (  # noqa: F401 (each declares its rules)
    activations,
    arithmetic,
    choices,
    comparisons,
)
