"""Backends' processes that start before a test needs them, while opcert itself is still starting.

This module is imported early, so it must need little more than NumPy.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from opcert.backends.builtin import BUILTINS, preload_of
from opcert.backends.process.child import ChildSession
from opcert.backends.process.handle import started_template
from opcert.backends.process.supervised import SupervisedSession
from opcert.backends.session.base import EXEC, BackendSpec

#: Variables that pytest and Hypothesis set. The last two come from readline, which pytest imports.
_SET_BY_A_RUN = re.compile("PYTEST_.*|HYPOTHESIS_.*|COLUMNS|LINES")
#: By target and folder, each with what it inherited. None of them has been opened.
_waiting: dict[tuple[str, Path | None], tuple[SupervisedSession, str]] = {}
#: By target, the address of its template and what that inherited. A pool's workers get a copy.
templates: dict[str, tuple[str, str]] = {}


def new_session(spec: BackendSpec) -> SupervisedSession:
    if not spec.target.startswith(EXEC):
        return ChildSession(spec, _template_for(spec))
    from opcert.backends.process.command import CommandSession

    return CommandSession(spec)


def _template_for(spec: BackendSpec) -> str | None:
    if spec.preload or spec.target not in templates:
        return None
    address, inherited = templates[spec.target]
    return address if inherited == _inherited() else None


@contextmanager
def sharing_imports(targets: Iterable[str]) -> Iterator[None]:
    """For backends that will have several sessions: starts a template for each that can fork."""
    with ExitStack() as stack:
        for target in targets:
            if target not in templates and (preload := preload_of(target)):
                templates[target] = stack.enter_context(started_template(preload)), _inherited()
                stack.callback(templates.pop, target)
        yield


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


def _inherited() -> str:
    """What a new process would get from this one, but for the variables that every run changes.

    It is a digest, since it may go to a worker on another machine, and a variable may be a secret.
    """
    variables = [x for x in os.environ.items() if not _SET_BY_A_RUN.fullmatch(x[0])]
    inherited = sorted(variables), Path.cwd(), sorted(os.sched_getaffinity(0))
    return hashlib.sha256(ascii(inherited).encode()).hexdigest()
