"""Each operator as a call to PyTorch. There is one module, with one table, for each family."""

import importlib
import pkgutil

from opcert.backends.mapping import Mapped

OPERATORS: dict[str, Mapped] = {
    name: operator
    for module in pkgutil.iter_modules(__path__, f"{__name__}.")
    for name, operator in importlib.import_module(module.name).OPERATORS.items()
}
