"""Launching the Triton kernels. Each function takes the output first, and fills it.

A function is called as `(launch, y, *inputs, **attrs)`. `launch`, from backend.py, picks the
grid and the block size, and passes a kernel its output, that output's size, and then the rest.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from opcert.backends.spellings import log_of_base
from opcert.backends.triton import kernels

#: Takes a kernel, its output, and its arguments after the output's size.
Launcher = Callable[..., None]

_WORDS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def _words(tensor: Tensor) -> Tensor:
    """The same memory as integers of the same width."""
    return tensor.view(_WORDS[tensor.element_size()])


def _for_kernel(tensor: Tensor) -> Tensor:
    """A tensor as the arithmetic kernels take it: bfloat16 and bool as integers."""
    return _words(tensor) if tensor.dtype in (torch.bfloat16, torch.bool) else tensor


def _gather(launch: Launcher, y: Tensor, x: Tensor, strides: Sequence[int]) -> None:
    """y gets x's elements, read with these strides along y's axes."""
    axes = [(size, stride) for size, stride in zip(y.shape, strides, strict=True) if size > 1]
    axes.reverse()  # the kernel takes the fastest first
    table = torch.tensor(axes or [(1, 0)], dtype=torch.int64).to(y.device, non_blocking=True)
    launch(kernels.gather, _words(y), _words(x), table, RANK=len(axes))


def _dense(launch: Launcher, x: Tensor) -> Tensor:
    """x as a contiguous tensor, in the form that `_for_kernel` gives."""
    if x.is_contiguous():
        return _for_kernel(x)
    dense = x.new_empty(x.shape)
    _gather(launch, dense, x, x.stride())
    return _for_kernel(dense)


def exp(launch: Launcher, y: Tensor, x: Tensor, base: float, scale: float, shift: float) -> None:
    factors = log_of_base(base), float(scale), float(shift)
    launch(
        kernels.exp, _for_kernel(y), _dense(launch, x), *factors, BFLOAT=x.dtype == torch.bfloat16
    )


def round_(launch: Launcher, y: Tensor, x: Tensor, decimals: int) -> None:
    if x.is_floating_point():
        flags = {"UP": decimals >= 0, "BFLOAT": x.dtype == torch.bfloat16}
        launch(
            kernels.round_floats, _for_kernel(y), _dense(launch, x), 10.0 ** abs(decimals), **flags
        )
    else:
        launch(kernels.round_integers, y, _dense(launch, x), 10 ** max(-decimals, 0))


def addr(launch: Launcher, y: Tensor, x1: Tensor, x2: Tensor, x3: Tensor, *scalars: Tensor) -> None:
    arguments: list[Any] = [y.shape[1]]
    for x in (x1.expand(y.shape), x2, x3):
        arguments += [_for_kernel(x), *x.stride()]
    flags = {"BOOL": y.dtype == torch.bool, "BFLOAT": y.dtype == torch.bfloat16}
    launch(kernels.addr, _for_kernel(y), *arguments, *map(_for_kernel, scalars), **flags)


def expand(launch: Launcher, y: Tensor, x: Tensor, shape: Tensor) -> None:
    _gather(launch, y, x, x.expand(y.shape).stride())


def transpose(launch: Launcher, y: Tensor, x: Tensor, perm: Tensor) -> None:
    _gather(launch, y, x, [x.stride(axis) for axis in perm.tolist()])


OPERATORS: dict[str, Callable[..., None]] = {
    "Exp": exp,
    "Round": round_,
    "Addr": addr,
    "Expand": expand,
    "Transpose": transpose,
}
