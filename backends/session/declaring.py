"""Reading a backend's name and capabilities, and checking that their values are valid."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from opcert.backends.base import Backend, Capabilities
from opcert.backends.builtin import BUILTINS
from opcert.backends.native.backend import NativeBackend
from opcert.backends.outcome import BackendError
from opcert.backends.session.calling import bounded_text
from opcert.specs.allowances import checked_allowances
from opcert.specs.dtypes import DTYPES, checked_name, is_float
from opcert.specs.errors import InputError


def backend_name(backend: Backend) -> str:
    return bounded_text(backend.name or type(backend).__name__)


def is_builtin(backend: Backend) -> bool:
    """Whether it is one of opcert's own backends, rather than a user's class of the same name."""
    name = backend_name(backend)
    return name in BUILTINS and backend.__module__.startswith(f"opcert.backends.{name}")


def capabilities_of(backend: Backend) -> Capabilities:
    if isinstance(backend, NativeBackend):
        return checked_capabilities(
            backend, backend.describe(), backend.alignment, backend.over_read
        )
    return checked_capabilities(backend, backend.describe())


def checked_capabilities(
    declared: Any, description: Mapping[str, str], alignment: int = 1, over_read: int = 0
) -> Capabilities:
    """The capabilities of `declared`, which is any object with a `Backend`'s class attributes.

    Raises BackendError if one has an invalid value.
    """
    flushed = _checked_flushes(declared.flushes_subnormals)
    try:
        allowances = checked_allowances(declared.allowances)
    except InputError as error:
        raise BackendError(f"allowances: {error}") from None
    return Capabilities(
        strided=bool(declared.strided or declared.negative_strides),
        negative_strides=bool(declared.negative_strides),
        flushes_subnormals=flushed,
        degenerate_shapes=bool(declared.degenerate_shapes),
        max_rank=_checked_limit("max_rank", declared.max_rank, least=0),
        max_elements=_checked_limit("max_elements", declared.max_elements, least=1),
        shape_pool=_checked_limit("shape_pool", declared.shape_pool, least=1),
        description={bounded_text(key): bounded_text(text) for key, text in description.items()},
        alignment=alignment,
        over_read=over_read,
        allowances=allowances,
    )


def _checked_flushes(declared: Sequence[str]) -> tuple[str, ...]:
    """The names of the dtypes in `flushes_subnormals`, sorted, each once."""
    if isinstance(declared, str):
        declared = [declared]
    try:
        names = sorted({checked_name(str(name)) for name in declared})
    except InputError as error:
        raise BackendError(f"flushes_subnormals: {error}") from None
    for name in names:
        if name in DTYPES and not is_float(DTYPES[name]):
            raise BackendError(f"flushes_subnormals: {name} has no subnormals")
    return tuple(names)


def _checked_limit(name: str, value: object, least: int) -> int | None:
    if value is None:
        return None
    if not isinstance(value, int) or value < least:
        raise BackendError(f"{name} must be None or an integer from {least}, not {value!r}")
    return min(int(value), sys.maxsize)  # the protocol's integers have 64 bits
