"""What an operator's functions may ask to know about a call, beside its inputs and attributes."""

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
    """A function asks for `entry`, or for one of the properties, with a parameter of that name."""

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
    """The parts of a `Context` that a function has parameters for.

    An input may be called `entry` too. So that parameter must be keyword-only, or come after the
    positional `arguments`, if their number is known.
    """
    parameters = inspect.signature(function).parameters
    asked = [n for n in ("in_dtype", "out_dtype", "dtypes", "precision") if n in parameters]
    if "entry" in parameters:
        follows_arguments = arguments is not None and list(parameters).index("entry") >= arguments
        if follows_arguments or parameters["entry"].kind is inspect.Parameter.KEYWORD_ONLY:
            asked.append("entry")
    return tuple(asked)
