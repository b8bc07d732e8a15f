"""Backends' processes that start before a test needs them, while opcert itself is still starting.

This module is imported early, so it must need little more than NumPy.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from opcert.backends.builtin import BUILTINS
from opcert.backends.process.session import ChildSession
from opcert.backends.session.base import BackendSpec

#: By target and folder. None of them has been opened.
_waiting: dict[tuple[str, Path | None], ChildSession] = {}


@contextmanager
def started_ahead(targets: Iterable[str], folder: Path) -> Iterator[None]:
    """Does not wait. Only a built-in backend is imported, as the user's files may prove wrong."""
    try:
        for target in targets:
            if (key := (target, folder)) not in _waiting:
                _waiting[key] = ChildSession(BackendSpec(target, folder=folder))
                if target in BUILTINS:
                    _waiting[key].begin_loading()
        yield
    finally:
        close_waiting()


def waiting_session(spec: BackendSpec) -> ChildSession | None:
    """The session that was started ahead, if there is one. It goes on waiting for its test."""
    if session := _waiting.get((spec.target, spec.folder)):
        session.spec = spec
    return session


def take_session(spec: BackendSpec) -> ChildSession | None:
    """The same, but the session is now the caller's to close."""
    return waiting_session(spec) and _waiting.pop((spec.target, spec.folder))


def close_waiting() -> None:
    while _waiting:
        _waiting.popitem()[1].close()
