"""Each operator in PyTorch's terms. Every module here has a table called `OPERATORS`."""

import importlib
import pkgutil

from opcert.backends.torch.operators.operator import Operator

__all__ = ["OPERATORS", "Operator"]

OPERATORS: dict[str, Operator] = {
    name: operator
    for module in pkgutil.iter_modules(__path__, f"{__name__}.")
    for name, operator in getattr(importlib.import_module(module.name), "OPERATORS", {}).items()
}
