"""Keeping a backend's secrets out of what it says."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from opcert.backends.base import Capabilities
from opcert.backends.outcome import BackendError, Outcome
from opcert.backends.session.base import Session
from opcert.specs.call import Case
from opcert.specs.entry import Entry
from opcert.specs.masking import Secrets, masked


class MaskingSession(Session):
    """A session that removes secrets, such as tokens, from every message of its backend.

    A backend may echo its options or its command in an exception or a log. Secrets are hidden here,
    at the source. Later steps shorten messages and strip their numbers, after which a secret could
    no longer be recognised.
    """

    @property
    def secrets(self) -> Secrets:
        return Secrets(self.spec.options, [self.spec.target, self.spec.device])

    @property
    def device(self) -> str:
        return masked(super().device)

    def identify(self) -> tuple[str, bool]:
        with self._masking_errors():
            return super().identify()

    def open(self) -> Capabilities:
        with self._masking_errors():
            return super().open()

    def supports(self, entry: Entry) -> bool:
        with self._masking_errors():
            return super().supports(entry)

    def run_batch(
        self,
        cases: Sequence[Case],
        timeout: float | None = None,
        rebuilds: Sequence[Callable[[], Case]] = (),
        meanwhile: Callable[[], None] | None = None,
    ) -> list[Outcome]:
        with self._masking_errors():
            return list(map(self._masked, super().run_batch(cases, timeout, rebuilds, meanwhile)))

    def _note_closing(self, fault: Outcome | None) -> None:
        super()._note_closing(self._masked(fault) if fault else None)

    def _masked(self, outcome: Outcome) -> Outcome:
        if not (outcome.message or outcome.log):
            return outcome
        hide = self.secrets.hide
        return replace(outcome, message=hide(outcome.message), log=hide(outcome.log))

    @contextmanager
    def _masking_errors(self) -> Iterator[None]:
        try:
            yield
        except BackendError as error:
            hide = self.secrets.hide
            if self.error:
                self.error = hide(self.error)
            error.args = (hide(str(error)),)
            raise
