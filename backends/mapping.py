"""How one of CANN's operators maps to a function of a framework, such as PyTorch or JAX.

A built-in backend has a table from each operator's name to a `Mapped`. For example,

    "Transpose": Mapped(jnp.transpose, on_host=(1,))

calls `jnp.transpose(x, perm)`, with x as a tensor on the device, and input 1 as a Python list.

CANN is Huawei's toolkit for its NPUs, whose operators opcert's follow. A *dynamic* input is a list
of any number of tensors.
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from opcert.specs.call import Call, counts_of, output_slots
from opcert.specs.dtypes import Array, DType

T = TypeVar("T")


@dataclass(frozen=True)
class Mapped:
    """A function of a framework, and how a call's inputs and attributes are passed to it."""

    #: Takes the inputs by position and the attributes by name. It may raise Unsupported.
    function: Callable[..., Any]
    #: The positions, in the entry, of the inputs that it takes as Python numbers or lists.
    on_host: tuple[int, ...] = ()
    #: The function gives a view, which runs no kernel, so the result is copied on the device.
    view: bool = False
    #: The function also takes `out_dtype`.
    typed: bool = False
    #: The function also takes `entry`, for the dtypes and formats of its tensors.
    sees_entry: bool = False
    #: A dynamic input reaches the function as one list, and not as that many arguments.
    lists: bool = False

    def arguments(self, call: Call, on_device: Callable[[Any], Any]) -> list[Any]:
        """The function's positional arguments. `on_device` makes a tensor of an array."""
        specs, arrays = call.entry.inputs, iter(call.inputs)
        arguments: list[Any] = []
        for position, count in enumerate(counts_of(specs, len(call.inputs))):
            convert = _as_python if position in self.on_host else on_device
            values = [None if x is None else convert(x) for x in islice(arrays, count)]
            spec = specs[position]
            if self.lists and spec and spec.dynamic:
                arguments.append(values)
            else:
                arguments += values
        return arguments

    def keywords(self, call: Call, dtype_of: Callable[[DType], Any]) -> dict[str, Any]:
        """The function's keyword arguments. `dtype_of` gives the framework's name for a dtype."""
        keywords = dict(call.attrs)
        if self.typed:
            keywords["out_dtype"] = dtype_of(call.outputs[0].dtype)
        if self.sees_entry:
            keywords["entry"] = call.entry
        return keywords


def _as_python(array: Array) -> Any:
    return array.tolist()


def wanted(call: Call, results: Sequence[T]) -> list[T]:
    """The results for the outputs that the call asks for.

    A function may return a result for every output, even for an optional one that the entry omits.
    Those results are dropped.
    """
    if all(call.entry.outputs):
        return list(results)
    slots = output_slots(call)
    if len(results) != len(slots):
        return list(results)
    return [result for result, slot in zip(results, slots, strict=True) if slot.spec]


def gathered(package: str, path: Iterable[str]) -> dict[str, Any]:
    """The `OPERATORS` of every module in a package, as one table."""
    modules = pkgutil.iter_modules(path, f"{package}.")
    tables = (importlib.import_module(module.name).OPERATORS for module in modules)
    return {name: operator for table in tables for name, operator in table.items()}


def only(value: Any) -> Any:
    """The number in an `on_host` input of one element, whose rank may be 0 or 1."""
    return value[0] if isinstance(value, list) else value
