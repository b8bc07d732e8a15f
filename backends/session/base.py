"""`Session`, opcert's handle on a backend, and `BackendSpec`, which says what it starts.

A *target* is what the user gives to --backend. A *runner* is a program that serves a backend from
another Python or machine.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from opcert.backends.base import Backend, Capabilities
from opcert.backends.outcome import BackendError, EarlierCall, Outcome, OutcomeKind, OutOfTime
from opcert.backends.session.host import processor
from opcert.specs.allowances import Allowance, checked_allowances
from opcert.specs.call import Case
from opcert.specs.entry import Entry
from opcert.specs.enums import TextEnum

#: The prefix of a target that is a command, which starts a runner.
EXEC = "exec:"
#: A fault may need an earlier call, as when a kernel caches a plan. So this many are remembered.
_CALLS_REMEMBERED = 4096
_LARGEST_REMEMBERED = 1 << 12  # elements, for a case that cannot be built again
_LARGEST_PROBE = 64  # elements
_REOPENING_ATTEMPTS = 2  # a device may still be held by the process that just crashed


@dataclass(frozen=True)
class BackendSpec:
    """Which backend to start, and how."""

    #: As given to --backend.
    target: str
    #: Its name in reports, once that is known.
    name: str = ""
    device: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    #: Seconds for one call.
    timeout: float = 60
    #: Seconds for importing, opening or compiling.
    compile_timeout: float = 600
    #: Where the target's file or module is looked for, if not in the current folder.
    folder: Path | None = None
    #: Allowances that it gets beside those that it declares.
    allow: tuple[Allowance, ...] = ()
    #: Makes the backend, if the target does not name one.
    factory: Callable[[], Backend] | None = None
    #: Modules of opcert's that the factory needs. They are imported once, not at each restart.
    preload: tuple[str, ...] = ()


class Command(NamedTuple):
    """What a target that starts with EXEC runs."""

    words: list[str]
    folder: Path


class Request(TextEnum):
    """What a session asks of a backend, by its name in the protocol."""

    LOAD = "load"
    #: Whether it is one of opcert's own backends, not a user's subclass. A runner is never asked.
    IS_BUILTIN = "is_builtin"
    OPEN = "open"
    SUPPORTS = "supports"
    RUN = "run"
    CLOSE = "close"

    @property
    def failure(self) -> str:
        """What the user is told of a backend that fails in this request."""
        if self in (Request.LOAD, Request.IS_BUILTIN):
            return "cannot be imported"
        if self is Request.OPEN:
            return "cannot be started"
        return f"failed in {self}()"


def cache_key(case: Case) -> object:
    """What a backend might key a cache by: the operator and its first input's shape."""
    return case.call.op, case.shapes[0]


def _calls_before(history: list[EarlierCall], end: int) -> list[EarlierCall]:
    return history[max(end - _CALLS_REMEMBERED, 0) : end]


class Session(ABC):
    """A backend that is opened when it is first needed, and again after each crash or hang.

    A subclass decides where the backend runs. Any method that needs it may raise BackendError.
    """

    def __init__(self, spec: BackendSpec) -> None:
        self.spec = spec
        #: None until the backend has been opened.
        self.capabilities: Capabilities | None = None
        #: Why the backend could not be opened. Once this is set, it is not tried again.
        self.error: str | None = None
        #: What went wrong when the backend was closed, if it ever did.
        self.closing_fault: Outcome | None = None
        #: Whether a call since the backend was opened may have left the device in a bad state.
        self._is_suspect = False
        #: A small case that has returned. After an exception, it shows if the backend still works.
        self._probe: Case | None = None
        #: What `identify` returns. None while the backend is not loaded.
        self._identity: tuple[str, bool] | None = None
        self.is_open = False
        #: On the `time.monotonic` clock. No call or restart begins after it.
        self.deadline = math.inf
        #: Once this is set, no call or restart begins either.
        self.is_interrupted = False
        #: The calls since the backend was opened. Outcomes refer to this list by position, so it is
        #: only appended to or replaced, never changed in place.
        self._history: list[EarlierCall] = []

    @property
    def device(self) -> str:
        described = self.capabilities and self.capabilities.description.get("device")
        return described or self.spec.device or "cpu"

    @property
    def host(self) -> str | None:
        """The processor of the machine that the backend runs on."""
        return processor()

    def identify(self) -> tuple[str, bool]:
        """Import the backend without opening it. Gives its name, and whether it is built in."""
        if self._identity is None:
            self._identity = self.ask(Request.LOAD), self.ask(Request.IS_BUILTIN)
        return self._identity

    def open(self) -> Capabilities:
        """Open the backend, unless it is open already."""
        attempts = _REOPENING_ATTEMPTS if self.capabilities else 1
        while not self.is_open and self.error is None:
            try:
                self.identify()
                declared = self.ask(Request.OPEN, self.spec.device, {**self.spec.options})
                allowances = checked_allowances(declared.allowances + self.spec.allow)
                self.capabilities = replace(declared, allowances=allowances)
                self.is_open, self._is_suspect = True, False
                self._history = []
            except BackendError as error:
                attempts -= 1
                if not attempts:
                    self.error = f"was lost, and {error}" if self.capabilities else str(error)
        if self.error is not None or self.capabilities is None:
            raise BackendError(self.error)
        return self.capabilities

    def supports(self, entry: Entry) -> bool:
        self.open()
        return bool(self.ask(Request.SUPPORTS, entry))

    def run(self, case: Case, timeout: float | None = None) -> Outcome:
        return self.run_batch([case], timeout)[0]

    def run_batch(
        self,
        cases: Sequence[Case],
        timeout: float | None = None,
        rebuilds: Sequence[Callable[[], Case]] = (),
        meanwhile: Callable[[], None] | None = None,
    ) -> list[Outcome]:
        """Run cases of one entry in order, and return their outcomes.

        It stops after the first exception, overrun, crash or timeout, so there may be fewer
        outcomes than cases. The time limit is for each call. `rebuilds` has a function for each
        case that makes it again, so that the history of calls need not keep its arrays.

        `meanwhile` is work to do while the backend is busy. It must not use this session. Not
        every session can do two things at once, so it may never be called.
        """
        self._keep_to_deadline()
        self.open()
        outcomes = self._run_beside(meanwhile, cases, timeout or self.spec.timeout)
        for k, (case, outcome) in enumerate(zip(cases, outcomes, strict=False)):
            earlier = partial(_calls_before, self._history, len(self._history))
            self._remember(case, rebuilds[k] if rebuilds else None)
            stopped = outcome.kind.needs_restart and not self._survived(outcome, case)
            if stopped:
                self._is_suspect = True
                self._stop()
            elif outcome.kind is OutcomeKind.RETURNED and 1 < case.elements <= _LARGEST_PROBE:
                self._probe = Case(case.call, case.layouts, case.counts)
            outcome.earlier_calls, outcome.stopped = earlier, stopped
        return outcomes

    def _remember(self, case: Case, rebuild: Callable[[], Case] | None) -> None:
        """Add a call to the history, unless it is large and cannot be built again."""
        if len(self._history) >= 2 * _CALLS_REMEMBERED:
            self._history = self._history[-_CALLS_REMEMBERED:]
        if not rebuild and case.elements <= _LARGEST_REMEMBERED:
            # A plain Case, without the expected values that a subclass may hold.
            rebuild = partial(Case, case.call, case.layouts, case.counts)
        if rebuild:
            self._history.append(EarlierCall(cache_key(case), rebuild))

    def _survived(self, outcome: Outcome, case: Case) -> bool:
        """Whether the backend still works after a call that raised, so that it needs no restart.

        Most exceptions do no harm, but after a device-side assert every call raises. To tell which,
        this runs `_probe` again. With no probe from the same test, the answer is False.
        """
        probe = self._probe
        if outcome.kind is not OutcomeKind.EXCEPTION or not probe:
            return False
        same_test = probe.call.entry.kernel == case.call.entry.kernel
        return same_test and self._run([probe], self.spec.timeout)[0].kind is OutcomeKind.RETURNED

    def restart(self) -> None:
        """Start afresh, without any state that earlier calls left behind."""
        self._keep_to_deadline()
        self._stop()
        self.open()

    def _keep_to_deadline(self) -> None:
        """Raise OutOfTime if the run was interrupted, or its deadline has passed."""
        if self.is_interrupted:
            raise OutOfTime("the run was interrupted")
        if time.monotonic() > self.deadline:
            raise OutOfTime("the time budget ran out")

    def suspend(self) -> None:
        """Close the backend until it is next needed."""
        self._stop()

    def close(self) -> None:
        self._stop()

    @abstractmethod
    def ask(self, request: Request, *arguments: Any) -> Any:
        """Make any request but RUN. `InProcessSession.ask` shows what each takes and gives."""

    @abstractmethod
    def _run(self, cases: Sequence[Case], timeout: float) -> list[Outcome]: ...

    def _run_beside(
        self, work: Callable[[], None] | None, cases: Sequence[Case], timeout: float
    ) -> list[Outcome]:
        """As `_run`. A subclass whose backend runs unattended also does the `work` meanwhile."""
        return self._run(cases, timeout)

    def _note_closing(self, fault: Outcome | None) -> None:
        """Keep the first fault in closing, unless a failed call may have caused it."""
        if not self._is_suspect:
            self.closing_fault = self.closing_fault or fault

    def _stop(self) -> None:
        """Drop the backend's state. A subclass closes the backend first."""
        self._identity, self.is_open = None, False
