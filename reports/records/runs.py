"""`Report`, the record of a whole run, and the records inside it.

A run's *terms* are the settings that decide what it certifies. The docstrings of these records and
of their fields are published in report.schema.json.
"""

from dataclasses import dataclass, field
from enum import StrEnum

from opcert.reports.records.failures import Severity
from opcert.reports.records.results import Result

FORMAT_VERSION = 2
#: The capabilities that add cases when a backend declares them. Every other capability removes
#: cases or accepts more results.
WIDENING = ("strided", "negative_strides")
#: The key under which a backend's `declarations` list its allowances.
ALLOWANCES = "allowances"


class Verdict(StrEnum):
    CONFORMANT = "conformant"
    CONFORMANT_WITH_WAIVERS = "conformant_with_waivers"
    INCOMPLETE = "incomplete"
    NONCONFORMANT = "nonconformant"


class ChangeKind(StrEnum):
    NEW_FAULT = "new_fault"
    WORSE_FAULT = "worse_fault"
    #: A new or worse fault after opcert's version changed, so it may have been there before.
    NEWLY_FOUND = "newly_found"
    #: The test has faults or declines cases, but the two runs had different cases.
    NOT_COMPARED = "not_compared"
    LOST_COVERAGE = "lost_coverage"
    GROWN_ERROR = "grown_error"
    FIX = "fix"
    GAINED_COVERAGE = "gained_coverage"
    NOTE = "note"

    @property
    def is_regression(self) -> bool:
        return self not in (ChangeKind.FIX, ChangeKind.GAINED_COVERAGE, ChangeKind.NOTE)


@dataclass(frozen=True)
class BackendRecord:
    name: str
    target: str
    """As given to --backend."""
    description: dict[str, str] = field(default_factory=dict)
    declarations: dict[str, str] = field(default_factory=dict)
    """Its capabilities where they differ from the defaults. `allowances` includes the user's."""
    error: str | None = None
    """Why it could not be started, or started again."""
    host: str | None = None
    """The processor of the machine that it ran on."""


@dataclass(frozen=True)
class SourceFile:
    path: str
    sha256: str


@dataclass(frozen=True)
class WaiverRecord:
    id: str
    """Its file and its place there."""
    scope: str
    """What it covers, in words."""
    reason: str


@dataclass(frozen=True)
class Selection:
    """What was left out on purpose."""

    ops: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    chips: tuple[str, ...] = ()
    keyword: str | None = None
    left_out: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each operator and main dtype, how many tests were left out."""


@dataclass(frozen=True)
class Terms:
    """The settings that decide what is certified. The shards of one run must agree on them."""

    opcert_version: str
    level: str
    profile: str
    seed: int
    specs: tuple[SourceFile, ...] = ()
    operators: tuple[SourceFile, ...] = ()
    selection: Selection = field(default_factory=Selection)
    waivers: tuple[WaiverRecord, ...] = ()
    overrides: tuple[str, ...] = ()
    options: dict[str, str] = field(default_factory=dict)
    max_elements: int | None = None
    """The size that the largest tensors go past, if not the level's own."""
    timeout: float = 60
    in_process: bool = False
    require_all: bool = False
    against: str | None = None
    broken_specs: tuple[str, ...] = ()
    """For each spec file of a folder that could not be read, its name and the cause."""
    reference: str | None = None
    """The PyTorch function or KernelBench problem that took the place of spec files."""
    fail_on: Severity = Severity.SMALL
    """The mildest severity that fails the command. It changes no verdict."""


@dataclass(frozen=True)
class Run:
    started: str
    """ISO 8601, in UTC."""
    seconds: float
    finished: bool
    """Every test has run, or has a reason why it could not."""
    command: tuple[str, ...]
    """The command that repeats the run, word by word."""
    out: str
    """The folder that was written, as it was given."""
    shard: tuple[int, int] | None = None
    """This shard's number and the number of shards."""
    environment: dict[str, str] = field(default_factory=dict)
    """The versions of Python and of the libraries that make the cases."""
    shortfalls: tuple[str, ...] = ()
    """Why this run cannot certify, such as a filter. No verdict is better than `incomplete`."""
    notes: tuple[str, ...] = ()
    tests: int | None = None
    """How many results the run wrote. A report with fewer has lost some."""
    folder: str | None = None
    """The folder that the run started in, relative to the report's."""

    @property
    def is_one_of_several_shards(self) -> bool:
        return self.shard is not None and self.shard[1] > 1


@dataclass(frozen=True)
class Change:
    """One difference from a baseline, or from an earlier report."""

    kind: ChangeKind
    text: str
    test: str | None = None
    """The `id` of the result that it is about, if this report has one."""
    failure: int | None = None
    """The place among that result's failures of the one that it is about."""
    severity: Severity | None = None
    """For a change in the failing cases: that of the worst of what is new."""


@dataclass(frozen=True)
class BaselineCheck:
    file: str
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class Report:
    format_version: int
    verdicts: dict[str, Verdict]
    terms: Terms
    run: Run
    backends: tuple[BackendRecord, ...]
    results: tuple[Result, ...]
    stale_waivers: tuple[str, ...] = ()
    """The `id` of each waiver that excused nothing in a test that it covers, or covers no test."""
    baseline: BaselineCheck | None = None
    """How the run differs from the baseline that it was given. This decides the exit status."""

    @property
    def changes(self) -> tuple[Change, ...]:
        """The differences from the baseline. A run without a baseline has none."""
        return self.baseline.changes if self.baseline else ()

    @property
    def used_waivers(self) -> set[str]:
        return {waiver for result in self.results for waiver in result.used_waivers}

    def results_of(self, backend: str) -> list[Result]:
        return [result for result in self.results if result.backend == backend]

    def has_run_cases(self, backend: BackendRecord) -> bool:
        """Whether the backend ran any case.

        If not, it may never have been opened, so its empty `declarations` mean nothing.
        """
        return any(result.cases for result in self.results_of(backend.name))
