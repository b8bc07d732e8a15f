"""The details of a call that an operator's functions can receive, besides inputs and attributes.

A function asks for a detail by having a parameter of that name. `def cast(x, out_dtype)` is called
with the input x, and with `out_dtype=context.out_dtype`.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.definition import Operator
from opcert.reference.entries import main_dtype
from opcert.specs.dtypes import DTYPES, DType
from opcert.specs.entry import Entry

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    """The details of one call. A function may ask for `entry`, or for any of the properties."""

    operator: Operator
    entry: Entry
    accuracy: Accuracy = field(default_factory=Accuracy)

    @property
    def in_dtype(self) -> DType:
        """The dtype of the main input."""
        return DTYPES[main_dtype(self.entry, self.operator)]

    @property
    def out_dtype(self) -> DType:
        """The dtype of the first output that the entry does not leave out."""
        return DTYPES[next(filter(None, self.entry.outputs)).dtype]

    @property
    def dtypes(self) -> list[DType | None]:
        """The dtypes of all inputs, with None for one that is left out."""
        return [DTYPES[tensor.dtype] if tensor else None for tensor in self.entry.inputs]

    @property
    def precision(self) -> Precision:
        """The arithmetic that a kernel is taken to use. Every `Real` of the call carries it."""
        return self.accuracy.precision(self.entry)

    def call(
        self, function: Callable[..., T], arguments: Sequence[Any], attrs: Mapping[str, Any]
    ) -> T:
        """Call one of the operator's functions, and give it what it asks for."""
        names = asked_by(function, len(arguments))
        asked = {name: getattr(self, name) for name in names if name not in attrs}
        return function(*arguments, **attrs, **asked)


@lru_cache(maxsize=64)  # with a limit, since it keeps the functions alive
def asked_by(function: Callable[..., Any], arguments: int | None = None) -> tuple[str, ...]:
    """The names of the `Context` attributes that a function has parameters for.

    `arguments` is the number of positional arguments that the function will get, if that is known.
    It matters because an input tensor may be named `entry` too. A parameter `entry` asks for the
    context's entry only if it is keyword-only, or comes after those arguments.
    """
    parameters = inspect.signature(function).parameters
    asked = [n for n in ("in_dtype", "out_dtype", "dtypes", "precision") if n in parameters]
    if "entry" in parameters:
        follows_arguments = arguments is not None and list(parameters).index("entry") >= arguments
        if follows_arguments or parameters["entry"].kind is inspect.Parameter.KEYWORD_ONLY:
            asked.append("entry")
    return tuple(asked)
