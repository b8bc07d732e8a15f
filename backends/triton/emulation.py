"""A launch with no GPU: the kernel is compiled for one, and then runs in Triton's interpreter.

`triton.jit` makes a kernel for the compiler or, under TRITON_INTERPRET=1, for the interpreter. Both
kinds are launched in the same way here.
"""

import operator
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch

from opcert.backends.base import Unsupported
from opcert.backends.torch.internals import without_dispatch_modes, without_function_modes
from opcert.backends.triton import shortcuts
from opcert.backends.triton.accesses import BadAccess, LaunchStopped, checked_accesses
from opcert.backends.triton.compiling import variant_for
from opcert.backends.triton.internals import (
    Patch,
    Private,
    patched,
    require_interpreter,
)
from opcert.backends.triton.interpreter import interpreted, mended_interpreter
from opcert.backends.triton.launches import Count, counted_work
from opcert.backends.triton.thinning import Thinning

#: The most programs along each axis of a CUDA grid.
_LARGEST_GRID = (1 << 31) - 1, 65_535, 65_535


class GridTooLarge(RuntimeError):
    """A GPU would refuse the launch."""


def emulated_launches(
    count: Count,
    bad: BadAccess,
    has_gpu: bool = False,
    thinning: Thinning | None = None,
) -> AbstractContextManager[None]:
    """Inside, each launch is emulated, and is noted in `count`. A wrong access is noted in `bad`.

    With `has_gpu`, only kernels that were defined for the interpreter are emulated. With
    `thinning`, only a few programs of each launch run, and so races are not looked for.
    """
    interpret = Private.RUN_INTERPRETED.get()

    def launch(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        require_interpreter()
        for hook in kernel.pre_run_hooks:
            hook(*args, **kwargs)
        with without_function_modes(), without_dispatch_modes():
            variant, named = variant_for(kernel, args, kwargs)
        if warmup:
            return variant
        grid = _checked_grid(grid(named) if callable(grid) else grid, variant.name)
        variant.load()
        with (
            without_function_modes(),
            without_dispatch_modes(),
            mended_interpreter(),
            patched(shortcuts.patches(variant.shortcuts)),
            patched(_without_copies() if _is_on_the_host(named.values()) else ()),
            counted_work(count, runs_whole_grid=not thinning),
            checked_accesses(bad, finds_races=not thinning),
            thinning.launch() if thinning else nullcontext(),
        ):
            try:
                interpret(interpreted(kernel.fn), *args, grid=grid, warmup=False, **kwargs)
            except Exception as error:
                _raise_if_not_the_kernels(error)
                raise
        count.add(variant.name, variant.shortcuts)
        return variant

    runs = [Private.RUN_INTERPRETED] if has_gpu else [Private.RUN_INTERPRETED, Private.RUN_COMPILED]
    return patched([run.replaced_by(launch) for run in runs])


def _checked_grid(grid: Any, kernel: str) -> tuple[int, ...]:
    """The grid as up to three integers. Raises if a GPU would refuse it."""
    sizes = tuple(map(operator.index, grid[: len(_LARGEST_GRID)]))
    for axis, (size, most) in enumerate(zip(sizes, _LARGEST_GRID, strict=False)):
        if size > most and all(sizes):
            raise GridTooLarge(
                f"{kernel} is launched with {size:,} programs on axis {axis} of its grid, "
                f"where a GPU takes {most:,}"
            )
    return sizes


def _raise_if_not_the_kernels(error: BaseException) -> None:
    """Raises Unsupported, unless the interpreter's error is a wrong access or a failed assertion.

    The kernel has compiled, so any other error comes from something that the interpreter lacks.
    """
    # The interpreter wraps an error once for each Triton function that it leaves.
    while type(error).__name__ == "InterpreterError" and error.__cause__:
        error = error.__cause__
    if isinstance(error, Unsupported):
        raise error from None
    if not isinstance(error, LaunchStopped | AssertionError):
        raise Unsupported(f"Triton's interpreter cannot run this kernel: {error}") from error


def _is_on_the_host(arguments: Iterable[Any]) -> bool:
    tensors = (getattr(argument, "base", argument) for argument in arguments)
    return all(x.is_cpu for x in tensors if isinstance(x, torch.Tensor))


@cache
def _without_copies() -> list[Patch]:
    """The interpreter copies each tensor to the host and back, which fails for other pointers.

    Triton takes any object with `data_ptr` and `dtype` for a pointer.
    """
    return [
        Private.COPY_TO_HOST.replaced_by(lambda executor, args, kwargs: (args, kwargs)),
        Private.COPY_BACK.replaced_by(lambda *_: None),
    ]
