"""The commonest functions of libdevice, which Triton's interpreter lacks.

libdevice is the GPU's library of mathematical functions. Here they are computed with NumPy.
"""

import inspect
import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from opcert.backends.base import Unsupported
from opcert.backends.triton.internals import Patch, language, new_handle
from opcert.backends.triton.syntax import as_tensor
from opcert.specs.dtypes import Array

_MODULES = "libdevice", "cuda.libdevice"
_NAMED_AS_IN_NUMPY = "exp exp2 expm1 log log1p log2 log10 sqrt cbrt sin cos tan sinh cosh tanh"
_NAMED_AS_IN_NUMPY += " rint floor ceil trunc copysign hypot fmod"
#: On a GPU each is good to a few ULP. Those named `fast_` are not, and so they are left out.
_EXACT: dict[str, Callable[..., Array]] = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf, [np.float64]),
    "erfc": np.vectorize(math.erfc, [np.float64]),
    "pow": np.power,
    "div_rn": np.divide,
    "nearbyint": np.rint,
    **{name: getattr(np, name) for name in _NAMED_AS_IN_NUMPY.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
}
_TESTS = {"isnan": np.isnan, "isinf": np.isinf, "finitef": np.isfinite, "isfinited": np.isfinite}


def _rounded_once(name: str, *operands: Array) -> Array:
    return _EXACT[name](*(x.astype(np.float64) for x in operands)).astype(operands[0].dtype)


#: Each is computed in float64, and rounded to the dtype of its first operand.
FUNCTIONS = {name: partial(_rounded_once, name) for name in _EXACT}


def patches() -> list[Patch]:
    """For the portable module, whose functions are stubs that return None, and for CUDA's."""
    modules = map(import_module, (f"triton.language.extra.{name}" for name in _MODULES))
    return [
        Patch(module, name, partial(computed, name))
        for module in modules
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__
    ]


def computed(name: str, *arguments: Any) -> Any:
    """The function of this name, on Triton's tensors."""
    tl = language()
    # A `tl.constexpr` holds its number as `value`.
    x, *others = (as_tensor(getattr(argument, "value", argument)) for argument in arguments)
    if others:
        x, others[0] = tl.broadcast(x, others[0])
    if name in _TESTS:
        return tl.tensor(new_handle(_TESTS[name](x.handle.data), tl.int1), x.to(tl.int1).type)
    if name not in FUNCTIONS:
        raise Unsupported(f"Triton's interpreter cannot compute libdevice's {name}")
    result = FUNCTIONS[name](*(tensor.handle.data for tensor in (x, *others)))
    return tl.tensor(new_handle(result, x.dtype), x.type)
