"""Tracks which node has each tensor's current values, through views and writes in place.

Several tensors may share one *storage*, which is PyTorch's flat buffer. `Memory` keeps one node for
each storage. Reading a view of the storage adds a VIEW node. Writing to a part of it adds a WRITE
node, which becomes the storage's node. So after `x[0] = 1`, every view of x sees the write.
"""

from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch

from opcert.backends.torch.internals import is_in_backward_pass
from opcert.backends.torch.tensors import numpy_dtype, to_numpy
from opcert.reference.tracing.graph import CONSTANT, OPAQUE, VIEW, WRITE, CannotFollow, Node
from opcert.specs.dtypes import Array, Shape


class Place(NamedTuple):
    """Where a tensor's elements lie in its storage. Strides and offset are in elements."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Place":
        return cls(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))

    def is_all_in_order(self, length: int) -> bool:
        """Whether the elements, taken row by row, are those of a whole storage of this length."""
        dense = (prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))
        return prod(self.shape) == length and self.strides == tuple(dense)

    def within(self, storage: Array) -> Array:
        """The tensor's elements, as a view of a flat array that stands for the storage."""
        if not prod(self.shape):
            return np.zeros(self.shape, storage.dtype)
        width = storage.itemsize
        strides = [stride * width for stride in self.strides]
        return np.ndarray(self.shape, storage.dtype, storage, self.offset * width, strides)


class _Storage(NamedTuple):
    """What a storage holds now."""

    node: Node
    #: Where the node's elements lie.
    place: Place
    #: This reference keeps the storage alive, so that no other storage gets its key.
    tensor: torch.Tensor

    @property
    def length(self) -> int:
        return self.tensor.untyped_storage().nbytes() // self.tensor.element_size()


class Memory:
    """The nodes recorded so far, and which of them each of PyTorch's storages holds now."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._storages: dict[int, _Storage] = {}

    def node(self, op: str, args: dict[str, Any], like: torch.Tensor, **others: Any) -> Node:
        """Add a step whose result has the shape and the dtype of `like`."""
        shape, dtype = tuple(like.shape), numpy_dtype(like.dtype)
        node = Node(op, args, shape, dtype, is_backward=is_in_backward_pass(), **others)
        self.nodes.append(node)
        return node

    def constant(self, tensor: torch.Tensor) -> Node:
        return self.node(CONSTANT, {"values": to_numpy(tensor.detach()).copy()}, tensor)

    def hold(self, tensor: torch.Tensor, node: Node) -> None:
        """Note that the tensor has the node's values, and is all that its storage holds."""
        self._storages[_key(tensor)] = _Storage(node, Place.of(tensor), tensor)

    def read(self, tensor: torch.Tensor) -> Node:
        """The node that has the tensor's values."""
        storage = self._storages.get(_key(tensor))
        if storage is None:  # no recorded step made it, as with a tensor in a closure
            return self.constant(tensor)
        if tensor.dtype != storage.tensor.dtype:
            why = f"a view of {storage.tensor.dtype} as {tensor.dtype}"
            return self.node(OPAQUE, {"why": why, "of": storage.node}, tensor)
        place = Place.of(tensor)
        if place == storage.place:
            return storage.node
        function = _View(storage.length, storage.place, place)
        return self.node(VIEW, {"of": storage.node}, tensor, function=function)

    def write(self, tensor: torch.Tensor, node: Node) -> None:
        """Note that the tensor gets the node's values. Call this before it is changed."""
        if _key(tensor) not in self._storages:
            raise CannotFollow("a write to a tensor that is neither an argument nor a buffer")
        storage = self._storages[_key(tensor)]
        if tensor.numel() >= storage.length:
            self.hold(tensor, node)
            return
        function = _Write(storage.length, storage.place, Place.of(tensor))
        old = storage.node
        new = Node(WRITE, {"into": old, "values": node}, old.shape, old.dtype, function)
        self.nodes.append(new)
        self._storages[_key(tensor)] = storage._replace(node=new)


def _key(tensor: torch.Tensor) -> int:
    return id(tensor.untyped_storage())  # PyTorch keeps one Python object for each storage


def _laid_out(length: int, place: Place, values: Array) -> Array:
    """A flat storage of this length, with the values in their place."""
    storage = np.zeros(length, values.dtype)
    place.within(storage)[...] = values
    return storage


class _View(NamedTuple):
    """What a VIEW step computes: a `part` of a storage that has its operand at `whole`."""

    length: int
    whole: Place
    part: Place

    def __call__(self, values: Array) -> Array:
        if self.whole.is_all_in_order(self.length) and values.shape == self.whole.shape:
            return self.part.within(np.ascontiguousarray(values))
        return self.part.within(_laid_out(self.length, self.whole, values))


class _Write(NamedTuple):
    """What a WRITE step computes: `old`, which lies at `whole`, with `new` written over `part`."""

    length: int
    whole: Place
    part: Place

    def __call__(self, old: Array, new: Array) -> Array:
        storage = _laid_out(self.length, self.whole, old)
        self.part.within(storage)[...] = new
        return self.whole.within(storage)
