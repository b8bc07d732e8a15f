"""How one of CANN's operators maps to a function of a framework, such as PyTorch or JAX."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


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


def only(value: Any) -> Any:
    """The number in an `on_host` input of one element, whose rank may be 0 or 1."""
    return value[0] if isinstance(value, list) else value
