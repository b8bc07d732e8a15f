"""Backends' processes that start before a test needs them, while opcert itself is still starting.

This module is imported early, so it must need little more than NumPy.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from opcert.backends.builtin import BUILTINS
from opcert.backends.process.child import ChildSession
from opcert.backends.process.supervised import SupervisedSession
from opcert.backends.session.base import EXEC, BackendSpec

#: By target and folder, each with what it inherited. None of them has been opened.
_waiting: dict[tuple[str, Path | None], tuple[SupervisedSession, object]] = {}


def new_session(spec: BackendSpec) -> SupervisedSession:
    if not spec.target.startswith(EXEC):
        return ChildSession(spec)
    from opcert.backends.process.command import CommandSession

    return CommandSession(spec)


def preload_for(reference: str | None, backward: bool) -> tuple[str, ...]:
    """What the process of a kernel that has a reference function always imports."""
    if not reference:
        return ()
    modules = ["opcert.conformance.pairs.kernel.backend"]
    if backward:  # autograd imports this when it is first used
        modules.append("torch.fx.experimental.symbolic_shapes")
    return tuple(modules)


@contextmanager
def started_ahead(
    targets: Iterable[str], folder: Path, preload: tuple[str, ...] = ()
) -> Iterator[None]:
    """Starts a process for each target, and does not wait for it.

    Only a built-in backend is imported yet, since the user's files may still prove wrong.
    """
    try:
        for target in targets:
            if (target, folder) not in _waiting:
                session = new_session(BackendSpec(target, folder=folder, preload=preload))
                _waiting[target, folder] = session, _inherited()
                if target in BUILTINS and not preload:
                    session.begin_loading()
        yield
    finally:
        close_waiting()


def waiting_session(spec: BackendSpec) -> SupervisedSession | None:
    """The session that was started ahead, if there is one. It goes on waiting for its test."""
    if (key := (spec.target, spec.folder)) not in _waiting:
        return None
    session, inherited = _waiting[key]
    # A conftest.py may have chosen the visible devices since.
    if inherited != _inherited() or session.spec.preload != spec.preload:
        del _waiting[key]
        session.close()
        return None
    session.spec = spec
    return session


def take_session(spec: BackendSpec) -> SupervisedSession | None:
    """As `waiting_session`, but the session stops waiting, and the caller must close it."""
    if session := waiting_session(spec):
        del _waiting[spec.target, spec.folder]
    return session


def close_waiting() -> None:
    while _waiting:
        _, (session, _) = _waiting.popitem()
        session.close()


def _inherited() -> object:
    """What a new process would get from this one, but for the variables that every run changes."""
    variables = {
        k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "HYPOTHESIS_"))
    }
    return variables, Path.cwd(), os.sched_getaffinity(0)
