"""What each tensor holds, as a node, whatever views were taken of it and written to."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch

from opcert.backends.torch.tensors import numpy_dtype, to_numpy
from opcert.reference.tracing.graph import CONSTANT, OPAQUE, VIEW, WRITE, CannotFollow, Node
from opcert.specs.dtypes import Array, Shape


class _Place(NamedTuple):
    """Where a tensor's elements lie in its storage."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "_Place":
        return cls(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))

    def within(self, storage: Array) -> Array:
        if not prod(self.shape):
            return np.zeros(self.shape, storage.dtype)
        width = storage.itemsize
        strides = [stride * width for stride in self.strides]
        return np.ndarray(self.shape, storage.dtype, storage, self.offset * width, strides)


class _Storage(NamedTuple):
    node: Node
    #: Where the node's elements lie.
    place: _Place
    #: It keeps the storage alive, so that no other one gets its address.
    tensor: torch.Tensor

    @property
    def length(self) -> int:
        return self.tensor.untyped_storage().nbytes() // self.tensor.element_size()


class Memory:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._storages: dict[int, _Storage] = {}

    def node(self, op: str, args: dict[str, Any], like: torch.Tensor, **others: Any) -> Node:
        others["is_backward"] = torch._C._current_graph_task_id() != -1
        self.nodes.append(Node(op, args, tuple(like.shape), numpy_dtype(like.dtype), **others))
        return self.nodes[-1]

    def constant(self, tensor: torch.Tensor) -> Node:
        return self.node(CONSTANT, {"values": to_numpy(tensor.detach()).copy()}, tensor)

    def hold(self, tensor: torch.Tensor, node: Node) -> None:
        """The tensor is all that its storage holds."""
        self._storages[_key(tensor)] = _Storage(node, _Place.of(tensor), tensor)

    def read(self, tensor: torch.Tensor) -> Node:
        """A tensor that no recorded step made, such as one in a closure, is a constant."""
        if (storage := self._storages.get(_key(tensor))) is None:
            return self.constant(tensor)
        if tensor.dtype != storage.tensor.dtype:
            why = f"a view of {storage.tensor.dtype} as {tensor.dtype}"
            return self.node(OPAQUE, {"why": why, "of": storage.node}, tensor)
        if (place := _Place.of(tensor)) == storage.place:
            return storage.node
        function = partial(_viewed, storage.length, storage.place, place)
        return self.node(VIEW, {"of": storage.node}, tensor, function=function)

    def write(self, tensor: torch.Tensor, node: Node) -> None:
        """Call this before the tensor itself is changed."""
        if _key(tensor) not in self._storages:
            raise CannotFollow("a write to a tensor that is neither an argument nor a buffer")
        storage = self._storages[_key(tensor)]
        if tensor.numel() >= storage.length:
            self.hold(tensor, node)
            return
        function: Callable[..., Array]
        function = partial(_written, storage.length, storage.place, _Place.of(tensor))
        args, old = {"into": storage.node, "values": node}, storage.node
        self.nodes.append(Node(WRITE, args, old.shape, old.dtype, function))
        self._storages[_key(tensor)] = storage._replace(node=self.nodes[-1])


def _key(tensor: torch.Tensor) -> int:
    return id(tensor.untyped_storage())  # PyTorch keeps one Python object for each storage


def _laid_out(length: int, place: _Place, values: Array) -> Array:
    storage = np.zeros(length, values.dtype)
    place.within(storage)[...] = values
    return storage


def _viewed(length: int, own: _Place, view: _Place, values: Array) -> Array:
    return view.within(_laid_out(length, own, values))


def _written(length: int, own: _Place, part: _Place, old: Array, new: Array) -> Array:
    storage = _laid_out(length, own, old)
    part.within(storage)[...] = new
    return own.within(storage)
