"""A backend on a device, for as long as a worker lives, with a memory of its recent calls."""

from collections import deque
from collections.abc import Callable
from dataclasses import fields
from typing import NamedTuple

from opcert.backends.outcome import BackendError, Declared, Outcome
from opcert.backends.session.base import Driver
from opcert.reports.records import BackendRecord
from opcert.specs.call import Case

_REMEMBERED = 4096
_OPENING_ATTEMPTS = 2  # a device may still be held by the process that just crashed


class Earlier(NamedTuple):
    """A call that the running process has seen."""

    #: What a cache might be keyed by: the operator and its first input's shape.
    key: object
    rebuild: Callable[[], Case]


def key_of(case: Case) -> object:
    return case.call.op, case.shapes[0]


class Station:
    def __init__(self, driver: Driver, name: str, given: str) -> None:
        self.driver, self.name, self.given = driver, name, given
        self._declared: Declared | None = None
        self._error: str | None = None
        self._history: deque[Earlier] = deque(maxlen=_REMEMBERED)
        self._generation = 0

    def ready(self) -> Declared:
        """Have the backend running. Once it cannot be started, it is not tried again."""
        attempts = _OPENING_ATTEMPTS if self._declared else 1
        while self._error is None:
            try:
                self._declared = self.driver.open()
                return self._declared
            except BackendError as error:
                attempts -= 1
                if not attempts:
                    self._error = f"was lost, and {error}" if self._declared else str(error)
        raise BackendError(self._error)

    @property
    def device(self) -> str:
        described = self._declared.description.get("device") if self._declared else None
        return described or self.driver.launch.device or "cpu"

    def run(
        self, case: Case, timeout: float | None = None, rebuild: Callable[[], Case] | None = None
    ) -> Outcome:
        """`rebuild` makes the case again, so that its arrays need not be kept."""
        self.ready()
        if self._generation != self.driver.generation:
            self._generation = self.driver.generation
            self._history.clear()
        if rebuild or case.elements <= 1 << 12:
            self._history.append(Earlier(key_of(case), rebuild or (lambda: case)))
        return self.driver.run(case, timeout)

    def earlier_calls(self) -> list[Earlier]:
        """What the process had seen before the latest call, even if that call ended it."""
        return list(self._history)[:-1]

    def record(self) -> BackendRecord:
        declared, plain = self._declared or Declared(), Declared()
        values = {f.name: getattr(declared, f.name) for f in fields(Declared)}
        declarations = {
            name: ", ".join(value) if isinstance(value, tuple) else str(value)
            for name, value in values.items()
            if name != "description" and value != getattr(plain, name)
        }
        return BackendRecord(self.name, self.given, declared.description, declarations, self._error)
