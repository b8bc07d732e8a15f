"""Each operator in ONNX's terms. There is one module, with one table, for each family."""

from collections.abc import Callable
from typing import Any

from opcert.backends.mapping import gathered

#: Each is a function from NumPy arrays and attributes to a graph.
OPERATORS: dict[str, Callable[..., Any]] = gathered(__name__, __path__)
