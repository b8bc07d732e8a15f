"""The interface between a source of tests and the engine that runs them.

A source gives the entries to test, and the operator that judges each. There are two: spec files
(spec_files.py), and a PyTorch function (pair.py). A target is a value of --backend.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from opcert.backends.base import Backend
from opcert.backends.session.base import BackendSpec, Session
from opcert.conformance.settings.options import Settings
from opcert.reference.definition import Operator
from opcert.reference.entries import main_dtype
from opcert.reports.examples.file import Example
from opcert.specs.dtypes import Shape
from opcert.specs.entry import Entry, Spec

#: Lends a session for one `with` block. It takes a target, a device, and a function that makes the
#: backend to run in it.
Borrow = Callable[[str, str | None, Callable[[], Backend]], AbstractContextManager[Session]]


class StatedSizes(Protocol):
    """Knows which of the sizes that a user stated, as by example tensors, can be run here."""

    def why_too_large(self, shape: Shape, dtype: str, interprets: bool, /) -> str | None:
        """Why this main shape cannot be run, or None. `interprets` means Triton's interpreter."""

    def advice(self, shape: Shape, /) -> str:
        """How the user can ask for a smaller size."""


@dataclass(frozen=True)
class Policy:
    """How the engine runs the tests of a source."""

    #: The most elements that a required case may cost.
    required_cost: int
    #: If True, a time budget skips no test, and the required cases always run first. A required
    #: case whose elements are all open does not count.
    needs_evidence: bool = False
    #: If True, the time of a test's first call is not charged to a budget.
    compiles_at_first_call: bool = False
    #: If True, a test's cases are limited by a budget of work, unless it has a time budget.
    has_only_slow_cases: bool = False
    #: None for a source that has no stated sizes.
    stated_sizes: StatedSizes | None = None


@dataclass
class Caveats:
    """What planning has found out, and the report must say."""

    #: Remarks, which change no verdict.
    notes: list[str] = field(default_factory=list)
    #: Reasons why the run cannot certify the backend, even if every test passes.
    shortfalls: list[str] = field(default_factory=list)
    #: Reasons why no test can count as a pass, even if no case fails.
    missing_evidence: list[str] = field(default_factory=list)
    #: Why no case can be run, if none can.
    untestable: str | None = None


@dataclass(frozen=True)
class StoredExample:
    """An example file that a run has found, with its bytes and what they decode to."""

    file: Path
    content: bytes
    example: Example
    #: The user named it with --examples. Otherwise an earlier run left it in the output folder.
    is_given: bool


@dataclass(frozen=True)
class Claim:
    """A source's answer on which tests should run a stored example first."""

    #: For each entry that runs it, the example's bytes. Empty if none does.
    contents: Mapping[Entry, bytes] = field(default_factory=dict)
    #: Why no test runs it, if the user should be told.
    why_not: str | None = None


class Source(ABC):
    """Where tests come from. A source is pickled with the plan, to reach each worker."""

    #: Whether a target such as `torch` names one of opcert's own backends.
    has_builtin_backends = False

    @property
    @abstractmethod
    def policy(self) -> Policy: ...

    @abstractmethod
    def specs(self, settings: Settings) -> list[Spec]:
        """The specs, which contain all the source's entries."""

    @abstractmethod
    def operator_of(self, entry: Entry) -> Operator | None:
        """The operator that judges an entry, or None if the source has none for it."""

    @abstractmethod
    def dtype_filter(self, settings: Settings) -> tuple[str, ...]:
        """The main dtypes of the entries to test. Empty for all entries."""

    @abstractmethod
    def backend_spec(self, named: BackendSpec) -> BackendSpec:
        """How to start a backend. `named` follows from the settings, and a source may adapt it."""

    @abstractmethod
    def claim(
        self, stored: StoredExample, by_op: Mapping[str, Sequence[Entry]], settings: Settings
    ) -> Claim:
        """Which entries should run a stored example. `by_op` has the run's entries, by operator."""

    @abstractmethod
    def command(self, settings: Settings, keyword: str | None) -> tuple[str, ...]:
        """The command that repeats the run. Empty if no command can."""

    @abstractmethod
    def replay_arguments(self, settings: Settings, dtype: str) -> list[str] | None:
        """The flags with which `opcert replay` finds this source. None if no command can."""

    def dtype_of(self, entry: Entry) -> str:
        """The dtype that names the entry's test."""
        return main_dtype(entry, self.operator_of(entry))

    def fitted_to_backend(self, settings: Settings, borrow: Borrow) -> tuple["Source", Caveats]:
        """The source to plan with, and what the report must say about it.

        A source may first call the backend through `borrow`, to learn which inputs it takes.
        """
        return self, Caveats()

    def try_entries(self, entries: Sequence[Entry]) -> list[str]:
        """Tries the entries before any test runs, and gives notes for the report.

        Raises for a mistake of the user's that would otherwise fail each of their tests.
        """
        return []

    def adopted(self, example: Example, name: object) -> Example:
        """An example to replay, with its calls as this source would make them now.

        `name` is what to call the example in an error.
        """
        return example


def run_command(settings: Settings, keyword: str | None) -> tuple[str, ...]:
    """The `opcert run` command for these settings. `keyword` is the expression of -k."""
    keywords = [f"-k{keyword}"] if keyword else []
    return "opcert", "run", *settings.arguments(), *keywords
