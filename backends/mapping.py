"""How one of CANN's operators maps to a function of a framework, such as PyTorch or JAX."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from opcert.specs.call import Call, Case, output_slots
from opcert.specs.dtypes import DType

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
        groups: list[list[Any]] = [[] for _ in call.entry.inputs]
        for slot, array in zip(Case.of(call).slots, call.inputs, strict=True):
            if array is None:
                value = None
            elif slot.position in self.on_host:
                value = array.tolist()
            else:
                value = on_device(array)
            groups[slot.position].append(value)
        arguments: list[Any] = []
        for spec, group in zip(call.entry.inputs, groups, strict=True):
            if self.lists and spec and spec.dynamic:
                arguments.append(group)
            else:
                arguments.extend(group)
        return arguments

    def keywords(self, call: Call, dtype_of: Callable[[DType], Any]) -> dict[str, Any]:
        """The function's keyword arguments. `dtype_of` gives the framework's name for a dtype."""
        keywords = dict(call.attrs)
        if self.typed:
            keywords["out_dtype"] = dtype_of(call.outputs[0].dtype)
        if self.sees_entry:
            keywords["entry"] = call.entry
        return keywords


def wanted(call: Call, results: Sequence[T]) -> list[T]:
    """Drop the results for outputs that the call leaves out, if the function gave those too."""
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
