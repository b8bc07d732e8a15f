"""Starting the backends' processes early, while opcert itself is still starting.

Importing a framework takes seconds, and there are two ways to hide that time:

waiting session  a backend's process that is started now, and waits until a test takes it
template         a process that imports a built-in backend once. Each new process for that backend
                 is forked from it, and so need not import it again

Either is used only if the environment has not changed since it was started (see `_inherited`). A
target is a value of --backend. This module is imported early, so it must need little more than
NumPy.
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
#: By target and folder: the waiting session, and `_inherited()` when it was started. No backend's
#: `open` has been called yet.
_waiting: dict[tuple[str, Path | None], tuple[SupervisedSession, str]] = {}
#: By target: the address of its template's socket, and `_inherited()` when that was started. A
#: pool's workers get a copy.
templates: dict[str, tuple[str, str]] = {}


def new_session(spec: BackendSpec) -> SupervisedSession:
    """A new session: on a runner for an exec: target, and otherwise in a child process."""
    if not spec.target.startswith(EXEC):
        return ChildSession(spec, _template_for(spec))
    from opcert.backends.process.command import CommandSession

    return CommandSession(spec)


def _template_for(spec: BackendSpec) -> str | None:
    """The address of the template to fork this backend from, or None if none fits."""
    if spec.preload or spec.target not in templates:
        return None
    address, inherited = templates[spec.target]
    return address if inherited == _inherited() else None


@contextmanager
def sharing_imports(targets: Iterable[str]) -> Iterator[None]:
    """Keeps a template for each target that can be forked, for as long as the block lasts.

    It is for backends that will have several sessions, as in a pool of workers.
    """
    with ExitStack() as stack:
        for target in targets:
            if target not in templates and (preload := preload_of(target)):
                templates[target] = stack.enter_context(started_template(preload)), _inherited()
                stack.callback(templates.pop, target)
        yield


def preload_for(reference: str | None, backward: bool) -> tuple[str, ...]:
    """The modules that a kernel's process should import first, in a check against `reference`.

    There are none in a run that has no --reference.
    """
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
    """Starts a waiting session for each target. Those not taken are closed when the block ends.

    It does not wait for the processes. Only a built-in backend begins to load at once. The user's
    own code is not imported yet, since the settings may still prove wrong.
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
    """The waiting session for this backend, or None. It stays in the list, for its test.

    A session that no longer fits is closed. One that fits is given the full `spec`, since it was
    started before the device and the options were known.
    """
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
    """Closes every waiting session that no test has taken."""
    while _waiting:
        _, (session, _) = _waiting.popitem()
        session.close()


def _inherited() -> str:
    """A hash of what a new process would inherit: environment, current folder and CPU affinity.

    The variables that every run changes are excluded. It is a hash, since it may go to a worker on
    another machine, and a variable may be a secret.
    """
    variables = [x for x in os.environ.items() if not _SET_BY_A_RUN.fullmatch(x[0])]
    inherited = sorted(variables), Path.cwd(), sorted(os.sched_getaffinity(0))
    return hashlib.sha256(ascii(inherited).encode()).hexdigest()
