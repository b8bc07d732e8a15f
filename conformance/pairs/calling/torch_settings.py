"""The settings of PyTorch's that change what all later code computes, and so no call may change."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

#: How each is read, and how it is set.
_SETTINGS: dict[str, tuple[Callable[[], Any], Callable[[Any], Any]]] = {
    "grad mode": (torch.is_grad_enabled, torch.set_grad_enabled),
    "the default dtype": (torch.get_default_dtype, torch.set_default_dtype),
    **{
        f"autocast on {kind}": (
            partial(torch.is_autocast_enabled, kind),
            partial(torch.set_autocast_enabled, kind),
        )
        for kind in ("cpu", "cuda")
    },
}


@contextmanager
def settings_kept() -> Iterator[list[str]]:
    """Afterwards, the list names those that had to be put back."""
    before, changed = {name: read() for name, (read, _) in _SETTINGS.items()}, list[str]()
    try:
        yield changed
    finally:
        for name, (read, write) in _SETTINGS.items():
            if read() != before[name]:
                write(before[name])
                changed.append(name)
