"""Each operator as a call to PyTorch. There is one module, with one table, for each family."""

from opcert.backends.mapping import Mapped, gathered

OPERATORS: dict[str, Mapped] = gathered(__name__, __path__)
