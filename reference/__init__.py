"""What each operator means: its domain, its exact result and the error that is accepted.

definition.py   `Operator`: a meaning, a domain and hints; entries.py applies one to an entry
declaration.py  `@operator`, which makes one from a function; registry.py finds the declared ones
context.py      what an operator's functions may ask to know about a call
evaluation.py   runs a declaration on a case, and gives what is accepted for each output
left_out.py     the valid calls that an allowance leaves out
lining.py       cuts a pointwise operator's inputs to fit one piece of its output
catalogue/      default entries for the built-in operators
operators/      the declarations of the built-in operators
tiling/         the valid calls that the host code of CANN, Huawei's NPU toolkit, refuses
tracing/        bounds from the steps of a PyTorch function
primitives/     each mathematical operation with its accepted error, for operators/ and tracing/
domain/         the shapes, attributes and values that an operator takes
acceptance/     comparing an output with what is accepted, and the accuracy profiles
arithmetic/     `Real`, which computes an exact result together with its bounds
"""

from opcert.reference.acceptance.rules import Tolerance
from opcert.reference.arithmetic.combining import concatenate, either, where
from opcert.reference.arithmetic.real import Real
from opcert.reference.declaration import operator
from opcert.reference.domain.dimensions import dimensions
from opcert.reference.domain.families import broadcast, elementwise
from opcert.reference.domain.forms import (
    Attr,
    Data,
    Draw,
    Form,
    Index,
    Indices,
    Scalar,
    Shapes,
    Values,
)  # fmt: skip
from opcert.reference.primitives.contractions import contract, matmul
from opcert.reference.primitives.elementary import (
    cos,
    erf,
    exp,
    log,
    log1p,
    rsqrt,
    sigmoid,
    sin,
    sqrt,
    tanh,
)
from opcert.reference.primitives.elementwise import clip, maximum, minimum, product, quotient
from opcert.reference.primitives.reductions import largest, mean, moments, total
from opcert.reference.primitives.softmax import log_softmax, softmax

# For an operator's mathematics:
__all__ = ["Real", "Tolerance", "either", "operator", "where"]
__all__ += ["clip", "concatenate", "maximum", "minimum", "product", "quotient"]
__all__ += ["cos", "erf", "exp", "log", "log1p", "rsqrt", "sigmoid", "sin", "sqrt", "tanh"]
__all__ += ["contract", "largest", "log_softmax", "matmul", "mean", "moments", "softmax", "total"]
# For its domain:
__all__ += ["Attr", "Data", "Draw", "Form", "Index", "Indices", "Scalar", "Shapes", "Values"]
__all__ += ["broadcast", "dimensions", "elementwise"]
