"""PyTorch's global settings, such as grad mode. A call must leave them as it found them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch


class _Setting(NamedTuple):
    read: Callable[[], Any]
    write: Callable[[Any], Any]


def _autocast(device_type: str) -> _Setting:
    return _Setting(
        partial(torch.is_autocast_enabled, device_type),
        partial(torch.set_autocast_enabled, device_type),
    )


_SETTINGS = {
    "grad mode": _Setting(torch.is_grad_enabled, torch.set_grad_enabled),
    "the default dtype": _Setting(torch.get_default_dtype, torch.set_default_dtype),
    "autocast on cpu": _autocast("cpu"),
    "autocast on cuda": _autocast("cuda"),
}


@contextmanager
def settings_kept() -> Iterator[list[str]]:
    """Put back each setting that the block changes. Afterwards, the list has their names."""
    before = {name: setting.read() for name, setting in _SETTINGS.items()}
    changed: list[str] = []
    try:
        yield changed
    finally:
        for name, setting in _SETTINGS.items():
            if setting.read() != before[name]:
                setting.write(before[name])
                changed.append(name)
