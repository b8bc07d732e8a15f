"""The interface between a source of tests and the engine that runs them."""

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

#: Lends a session for one block, given a target, a device and what makes the backend.
Borrow = Callable[[str, str | None, Callable[[], Backend]], AbstractContextManager[Session]]


class StatedSizes(Protocol):
    """Knows which of the sizes that a user stated can be run on this machine."""

    def why_too_large(self, shape: Shape, dtype: str, interprets: bool, /) -> str | None: ...

    def advice(self, shape: Shape, /) -> str:
        """How the user can ask for a smaller size."""


@dataclass(frozen=True)
class Policy:
    """How the engine runs the tests of a source."""

    #: The most elements that a required case may cost.
    required_cost: int
    #: Every test runs, its required cases come first, and each of those must judge some element.
    needs_evidence: bool = False
    #: The time of a test's first call is not charged to a budget.
    compiles_at_first_call: bool = False
    #: Every case is slow, so a test has a budget of work unless it is given one of time.
    has_only_slow_cases: bool = False
    stated_sizes: StatedSizes | None = None


@dataclass
class Caveats:
    """What planning has found out, and the report must say."""

    notes: list[str] = field(default_factory=list)
    #: Why the run cannot certify.
    shortfalls: list[str] = field(default_factory=list)
    #: What a pass needs, and no test can give.
    missing_evidence: list[str] = field(default_factory=list)
    #: Why no case can be run, if none can.
    untestable: str | None = None


@dataclass(frozen=True)
class StoredExample:
    file: Path
    content: bytes
    example: Example
    #: The user named it with --examples. Otherwise an earlier run left it in the output folder.
    is_given: bool


@dataclass(frozen=True)
class Claim:
    """The entries whose tests run a stored example first, each with the example's content."""

    contents: Mapping[Entry, bytes] = field(default_factory=dict)
    #: Why no test runs it, if the user should be told.
    why_not: str | None = None


class Source(ABC):
    """It is pickled with the plan, to reach each worker."""

    #: Whether a target such as `torch` names one of opcert's own backends.
    has_builtin_backends = False

    @property
    @abstractmethod
    def policy(self) -> Policy: ...

    @abstractmethod
    def specs(self, settings: Settings) -> list[Spec]:
        """All its entries."""

    @abstractmethod
    def operator_of(self, entry: Entry) -> Operator | None:
        """None if it has no reference for the entry."""

    @abstractmethod
    def dtype_filter(self, settings: Settings) -> tuple[str, ...]:
        """The main dtypes of the entries to test. Empty for all entries."""

    @abstractmethod
    def backend_spec(self, named: BackendSpec) -> BackendSpec:
        """How to start the backend that the settings name."""

    @abstractmethod
    def claim(
        self, stored: StoredExample, by_op: Mapping[str, Sequence[Entry]], settings: Settings
    ) -> Claim:
        """`by_op` has the entries of this run."""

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
        """The source to plan with. It may first call the backend, to learn what that takes."""
        return self, Caveats()

    def try_entries(self, entries: Sequence[Entry]) -> list[str]:
        """Raises for a mistake that would otherwise fail each of their tests. Gives notes."""
        return []

    def adopted(self, example: Example, name: object) -> Example:
        """An example to replay, with its calls as this source would make them now."""
        return example


def run_command(settings: Settings, keyword: str | None) -> tuple[str, ...]:
    keywords = [f"-k{keyword}"] if keyword else []
    return "opcert", "run", *settings.arguments(), *keywords
