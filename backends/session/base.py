"""The runner's handle on a backend, and the simplest one: a backend in this very process."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from opcert.backends.outcome import BackendError, Declared, Identity, Outcome
from opcert.backends.session.calling import Host
from opcert.specs.call import Case
from opcert.specs.entry import Entry


@dataclass(frozen=True)
class Launch:
    """How to start a backend."""

    target: str
    device: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    #: Seconds for one call, and for importing, opening or compiling.
    timeout: float = 60
    compile_timeout: float = 600
    #: Where the target's file or module is looked for, if not in the current folder.
    folder: Path | None = None


class Driver(ABC):
    """Starts its backend when it is first needed, and again after each `reset`.

    Any method may raise BackendError.
    """

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        #: Counts the resets, so that a caller can tell whether earlier calls still matter.
        self.generation = 0

    @abstractmethod
    def identify(self) -> Identity:
        """Import the backend, without opening its device."""

    @abstractmethod
    def open(self) -> Declared: ...

    @abstractmethod
    def supports(self, entry: Entry) -> bool: ...

    @abstractmethod
    def run(self, case: Case, timeout: float | None = None) -> Outcome:
        """Run one case. An outcome that spoils the backend resets it."""

    @abstractmethod
    def reset(self) -> None:
        """Forget all that earlier calls left behind."""

    def close(self) -> None:
        self.reset()


class InProcess(Driver):
    """For debuggers. No time limit holds, and a reset only builds the class again."""

    _host: Host | None = None
    _declared: Declared | None = None

    def _loaded(self) -> Host:
        self._host = self._host or Host(self.launch.target, self.launch.folder)
        return self._host

    def identify(self) -> Identity:
        return self._loaded().identity

    def open(self) -> Declared:
        if self._declared is None:
            self._declared = self._loaded().open(self.launch.device, self.launch.options)
        return self._declared

    def supports(self, entry: Entry) -> bool:
        self.open()
        return self._loaded().supports(entry)

    def run(self, case: Case, timeout: float | None = None) -> Outcome:
        self.open()
        outcome = self._loaded().execute(case)
        # Copies, because the backend may use the same buffers for its next call.
        outcome = replace(outcome, outputs=tuple(a.copy() for a in outcome.outputs))
        if outcome.ending.spoils:
            self.reset()
        return outcome

    def reset(self) -> None:
        if self._host and self._declared:
            with suppress(BackendError):
                self._host.close()
        self._host = self._declared = None
        self.generation += 1
