"""What each operator means: its domain, its exact result and the error that is accepted."""

from opcert.reference.acceptance.rules import Tolerance
from opcert.reference.arithmetic.real import Real, either, where
from opcert.reference.declaration import operator
from opcert.reference.domain.families import broadcast, elementwise
from opcert.reference.domain.forms import Attr, Data, Draw, Form, Index, Scalar, Shapes, Values

__all__ = [
    "Attr",
    "Data",
    "Draw",
    "Form",
    "Index",
    "Real",
    "Scalar",
    "Shapes",
    "Tolerance",
    "Values",
    "broadcast",
    "either",
    "elementwise",
    "operator",
    "where",
]
