"""Operators that move or select data. A dynamic input arrives as several arguments.

`OPERATORS` maps each of CANN's operators to a function, which takes its inputs by position and its
attributes by name. backends/mapping.py explains the options of `Mapped`, such as `on_host`.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from opcert.backends.mapping import Mapped, only

Paddings = list[list[int]]

_MOST_REFLECTED = 3  # PyTorch reflects the last one, two or three axes of a batch


def expand(x: Tensor, shape: list[int]) -> Tensor:
    # To keep a size, PyTorch takes only -1 on an axis of x, and only 1 on a new one.
    new_axes = len(shape) - x.dim()
    sizes = list(shape)
    for axis, size in enumerate(shape):
        if size in (1, -1):
            sizes[axis] = 1 if axis < new_axes else -1
    return x.expand(sizes)


def broadcast_to(x: Tensor, shape: list[int]) -> Tensor:
    new_axes = len(shape) - x.dim()  # PyTorch takes no -1 on a new axis
    return x.broadcast_to([1 if i < new_axes and n == -1 else n for i, n in enumerate(shape)])


def slice_(x: Tensor, offsets: list[int], size: list[int]) -> Tensor:
    for axis, (at, n) in enumerate(zip(offsets, size, strict=True)):
        x = x.narrow(axis, at, x.shape[axis] - at if n == -1 else n)
    return x


def last_axis_first(paddings: Paddings) -> list[int]:
    """A [before, after] for each axis, as the flat list that PyTorch's padding takes."""
    return [amount for pair in paddings[::-1] for amount in pair]


def pad(x: Tensor, paddings: Paddings, constant: Any = None) -> Tensor:
    # functional.pad calls this kernel too, but takes its value as a double, which int64 is not.
    value = 0 if constant is None else only(constant)
    return torch.constant_pad_nd(x, last_axis_first(paddings), value)


def mirror_pad(x: Tensor, paddings: Paddings, mode: str) -> Tensor:
    shape = [size + sum(pair) for size, pair in zip(x.shape, paddings, strict=True)]
    if 0 in shape:  # which PyTorch refuses by definition
        return x.new_empty(shape)
    axes = [axis for axis, pair in enumerate(paddings) if pair != [0, 0]] or [0]
    if mode == "SYMMETRIC":
        for axis in axes:
            x = symmetric(x, axis, *paddings[axis])
        return x
    for start in range(0, len(axes), _MOST_REFLECTED):
        x = reflected(x, axes[start : start + _MOST_REFLECTED], paddings)
    return x


def reflected(x: Tensor, axes: list[int], paddings: Paddings) -> Tensor:
    """x padded by reflection along at most three axes, which are moved last for PyTorch."""
    last = list(range(-len(axes), 0))
    moved = x.movedim(axes, last)
    batch, padded_sizes = moved.shape[: -len(axes)], moved.shape[-len(axes) :]
    amounts = last_axis_first([paddings[axis] for axis in axes])
    y = functional.pad(moved.reshape(-1, *padded_sizes), amounts, mode="reflect")
    return y.reshape(*batch, *y.shape[1:]).movedim(last, axes)


def symmetric(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    """x padded along one axis by a reflection that repeats the edge element."""
    # PyTorch has no such mode, so it is composed.
    mirrored = x.flip(axis)
    size = x.shape[axis]
    return torch.cat([mirrored, x, mirrored], axis).narrow(
        axis, size - before, before + size + after
    )


def split(split_dim: int | list[int], x: Tensor, num_split: int) -> tuple[Tensor, ...]:
    return x.tensor_split(num_split, only(split_dim))


def select(condition: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
    # The condition's axes are the first ones of x1, so it gets new ones at its end.
    new_axes = [None] * (x1.dim() - condition.dim())
    return torch.where(condition[(..., *new_axes)], x1, x2)


def fill(dims: list[int], value: Tensor) -> Tensor:
    return value.new_empty(dims).fill_(value.reshape(()))


OPERATORS = {
    "Expand": Mapped(expand, on_host=(1,), view=True),
    "Transpose": Mapped(lambda x, perm: x.permute(perm), on_host=(1,), view=True),
    "TensorMove": Mapped(torch.clone),
    "Fill": Mapped(fill, on_host=(0,)),
    "BroadcastTo": Mapped(broadcast_to, on_host=(1,), view=True),
    "Tile": Mapped(lambda x, multiples: x.tile(multiples), on_host=(1,)),
    "Slice": Mapped(slice_, on_host=(1, 2), view=True),
    "Pad": Mapped(pad, on_host=(1,)),
    "PadV2": Mapped(pad, on_host=(1, 2)),
    "MirrorPad": Mapped(mirror_pad, on_host=(1,)),
    "ConcatD": Mapped(lambda *x, concat_dim, N: torch.cat(x, concat_dim)),
    "Pack": Mapped(lambda *x, axis, N: torch.stack(x, axis)),
    "Unpack": Mapped(lambda x, num, axis: x.unbind(axis), view=True),
    "Split": Mapped(split, on_host=(0,), view=True),
    "Roll": Mapped(lambda x, shifts, dims: torch.roll(x, shifts, dims)),
    "TransposeV2": Mapped(lambda x, perm: x.permute(perm), on_host=(1,), view=True),
    "Tril": Mapped(torch.tril),
    "Triu": Mapped(torch.triu),
    "Select": Mapped(select),
    "SelectV2": Mapped(torch.where),
    "MaskedFill": Mapped(lambda x, mask, value: x.masked_fill(mask, value.reshape(()))),
}
