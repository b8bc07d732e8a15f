"""The tuples, dicts and Nones that hold the tensors of a result."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
import torch

from opcert.backends.torch.tensors import as_tensor


class WrongNesting(Exception):
    """A result is not built as the reference's is. The message shows both."""


class Container(Enum):
    TENSOR = auto()
    NONE = auto()
    #: A tuple or a list. Callers unpack both alike.
    SEQUENCE = auto()
    DICT = auto()


@dataclass(frozen=True)
class Nesting:
    """How a result is built, as in `(tensor, {"loss": tensor}, None)`, without its values."""

    container: Container
    items: tuple["Nesting", ...] = ()
    #: A dict's keys, or a named tuple's fields.
    keys: tuple[Any, ...] = ()

    @classmethod
    def of(cls, result: Any) -> "Nesting":
        if result is None:
            return cls(Container.NONE)
        if isinstance(result, torch.Tensor | np.ndarray | np.generic):
            return cls(Container.TENSOR)
        if isinstance(result, Mapping):
            return cls(Container.DICT, tuple(map(cls.of, result.values())), tuple(result))
        if isinstance(result, list | tuple):
            return cls(Container.SEQUENCE, tuple(map(cls.of, result)), _fields(result))
        raise TypeError(f"the function must return tensors, not {type(result).__name__}")

    def __str__(self) -> str:
        named = zip(self.keys, self.items, strict=False)
        if self.container is Container.DICT:
            return "{" + ", ".join(f"{key!r}: {item}" for key, item in named) + "}"
        if self.container is Container.SEQUENCE:
            texts = [f"{key}={item}" for key, item in named] or list(map(str, self.items))
            return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"
        return "tensor" if self.container is Container.TENSOR else "None"

    def names(self) -> list[str]:
        """A name for each tensor, for reports, such as `output` or `output 1.loss`."""
        paths = list(self._paths())
        if len(paths) == 1 and self.container is not Container.DICT:
            return ["output"]
        return [f"output {'.'.join(path)}" for path in paths]

    def _paths(self) -> Iterator[tuple[str, ...]]:
        """For each tensor, the indices and keys that lead to it, such as ("1", "loss")."""
        if self.container is Container.TENSOR:
            yield ()
        for k, item in enumerate(self.items):
            key = self.keys[k] if self.container is Container.DICT else k
            yield from ((str(key), *path) for path in item._paths())

    def tensors_in(self, result: Any) -> list[torch.Tensor]:
        """The result's tensors, in this nesting's order, whatever order a dict has them in."""
        try:
            return list(self._tensors(result))
        except WrongNesting:
            raise WrongNesting(f"it returns {Nesting.of(result)}, not {self}") from None

    def _tensors(self, result: Any) -> Iterator[torch.Tensor]:
        """Yields the result's tensors. Raises WrongNesting if it is built in another way."""
        actual = Nesting.of(result)
        if (actual.container, len(actual.items)) != (self.container, len(self.items)):
            raise WrongNesting
        if self.container is Container.TENSOR:
            yield result if isinstance(result, torch.Tensor) else as_tensor(np.asarray(result))
        elif self.container is Container.DICT:
            if set(actual.keys) != set(self.keys):
                raise WrongNesting
            for key, item in zip(self.keys, self.items, strict=True):
                yield from item._tensors(result[key])
        elif self.container is Container.SEQUENCE:
            # Callers read a named tuple by name and by position, so the two must agree.
            if set(actual.keys) == set(self.keys) and actual.keys != self.keys:
                raise WrongNesting
            for value, item in zip(result, self.items, strict=True):
                yield from item._tensors(value)


def _fields(result: Any) -> tuple[str, ...]:
    """The names in a named tuple, or in one of PyTorch's, such as `torch.max` returns."""
    return tuple(getattr(result, "__match_args__", ()))
