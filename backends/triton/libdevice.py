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

from opcert.backends.triton.internals import Patch, language, new_handle
from opcert.backends.triton.syntax import as_tensor
from opcert.specs.dtypes import Array

#: On a GPU each is good to a few ULP. Those named `fast_` are not, and so they are left out.
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf, [np.float64]),
    "pow": np.power,
    "div_rn": np.divide,
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log1p", "log2")},
    **{name: getattr(np, name) for name in ("sqrt", "sin", "cos", "tanh", "rint")},
}


def patches() -> list[Patch]:
    # The portable module has only stubs that return None. Kernels import those by name, so it is
    # each stub's code that is replaced.
    stubs = inspect.getmembers(import_module("triton.language.extra.libdevice"), inspect.isfunction)
    result = [Patch(stub, "__code__", _stub.__code__.replace(co_name=name)) for name, stub in stubs]
    for_cuda = import_module("triton.language.extra.cuda.libdevice")
    return result + [Patch(for_cuda, name, partial(computed, name)) for name in _FUNCTIONS]


def _stub(*args: Any, **_: Any) -> Any:
    """The code that replaces each stub's. It calls `computed` with the stub's own name.

    It runs with the globals of the stub's module, so it must import all that it uses.
    """
    from sys import _getframe

    from opcert.backends.triton.libdevice import computed

    return computed(_getframe().f_code.co_name, *args)


def computed(name: str, *arguments: Any) -> Any:
    """The function of this name, computed in float64 and rounded once."""
    tl = language()
    # A `tl.constexpr` holds its number as `value`.
    x, *others = (as_tensor(getattr(argument, "value", argument)) for argument in arguments)
    if others:
        x, others[0] = tl.broadcast(x, others[0])
    if name not in _FUNCTIONS or not _takes_dtypes(name, x, others):
        raise NotImplementedError(f"this use of libdevice's {name} is not supported in interpreter")
    result = _FUNCTIONS[name](*(tensor.handle.data.astype(np.float64) for tensor in (x, *others)))
    return tl.tensor(new_handle(result.astype(x.handle.data.dtype), x.dtype), x.type)


def _takes_dtypes(name: str, x: Any, others: list[Any]) -> bool:
    """Whether a GPU takes these operands: all float32 or all float64, or pow's with an int32."""
    dtype = str(x.dtype)
    allowed = (dtype, "int32") if name == "pow" else (dtype,)
    return dtype in ("fp32", "fp64") and all(str(other.dtype) in allowed for other in others)
