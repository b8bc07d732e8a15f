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
    #: Takes the inputs by position and the attributes by name. It may raise Unsupported.
    function: Callable[..., Any]
    #: The inputs that the framework wants as Python numbers or lists.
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
        """`on_host` counts positions in the entry."""
        grouped: list[Any] = [[] for _ in call.entry.inputs]
        for slot, array in zip(Case.of(call).slots, call.inputs, strict=True):
            if array is not None:
                array = array.tolist() if slot.position in self.on_host else on_device(array)
            grouped[slot.position].append(array)
        return [
            argument
            for spec, own in zip(call.entry.inputs, grouped, strict=True)
            for argument in ([own] if self.lists and spec and spec.dynamic else own)
        ]

    def keywords(self, call: Call, dtype_of: Callable[[DType], Any]) -> dict[str, Any]:
        keywords = dict(call.attrs)
        if self.typed:
            keywords["out_dtype"] = dtype_of(call.outputs[0].dtype)
        if self.sees_entry:
            keywords["entry"] = call.entry
        return keywords


def wanted(call: Call, results: Sequence[T]) -> list[T]:
    """Those that the call asks for, if there is a result for each output, left out or not."""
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
