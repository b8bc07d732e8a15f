"""What a run found. These records are `report.json`, and every other format renders from them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

FORMAT_VERSION = 2

#: The upper ends, in ULP, of the histogram's bins. One bin comes before them, for correctly
#: rounded elements, and one after, for larger errors and for those that have no size in ULP.
HISTOGRAM_EDGES = (1, 2, 4, 8, 16, 64, 256, 1024)

#: In place of an operator, in the result that a backend gets if closing it goes wrong.
CLOSING = "close()"
#: Among the needs of a failure.
A_VIEW = "a non-contiguous input"
#: The capabilities that add cases. Every other takes some away, or accepts more.
WIDENING = ("strided", "negative_strides")
#: Among a backend's declarations.
ALLOWANCES = "allowances"


class Status(StrEnum):
    PASSED = "passed"
    WAIVED = "waived"
    PARTIAL = "partial"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"
    NO_REFERENCE = "no_reference"
    NOT_RUN = "not_run"


class Verdict(StrEnum):
    CONFORMANT = "conformant"
    CONFORMANT_WITH_WAIVERS = "conformant_with_waivers"
    INCOMPLETE = "incomplete"
    NONCONFORMANT = "nonconformant"


class FailureKind(StrEnum):
    VALUE = "value"
    SHAPE = "shape"
    DTYPE = "dtype"
    EXCEPTION = "exception"
    INPUT_CHANGED = "input_changed"
    ALIASING = "aliasing"
    NONDETERMINISTIC = "nondeterministic"
    OUT_OF_BOUNDS = "out_of_bounds"
    CRASH = "crash"
    TIMEOUT = "timeout"

    @property
    def is_fatal(self) -> bool:
        """Whether the call did not come back."""
        kinds = FailureKind
        return self in (kinds.EXCEPTION, kinds.OUT_OF_BOUNDS, kinds.CRASH, kinds.TIMEOUT)


class Severity(StrEnum):
    """How bad a fault is. The worst comes first."""

    GROSS = "gross"
    SPECIAL_VALUES = "special_values"
    SMALL = "small"

    @classmethod
    def _missing_(cls, value: object) -> "Severity | None":
        """Version 1 of reports, examples and baselines has another name for `small`."""
        return cls.SMALL if value == "accuracy" else None

    @property
    def grade(self) -> int:
        """From 0 for the mildest."""
        return list(reversed(Severity)).index(self)

    @staticmethod
    def worst(severities: Iterable["Severity"]) -> "Severity":
        return max(severities, key=lambda severity: severity.grade)


class SpecialValue(StrEnum):
    """What a wrong element needs, if the kernel is right there on ordinary values."""

    NAN = "nan"
    """An input is NaN."""
    INFINITY = "infinity"
    """An input is infinite."""
    HUGE = "huge"
    """The inputs are finite, but one is near overflow, or the result is, or is no number."""
    TINY = "tiny"
    """An input or the result is near underflow, or only the sign of a zero is wrong."""


class ChangeKind(StrEnum):
    NEW_FAULT = "new_fault"
    WORSE_FAULT = "worse_fault"
    NEWLY_FOUND = "newly_found"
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
class Number:
    """One element, as text that reads back exactly, and as hexadecimal bits."""

    text: str
    bits: str


@dataclass(frozen=True)
class Excerpt:
    """An input, with its first elements in row-major order."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    values: tuple[Number, ...]
    strides: tuple[int, ...] | None = None
    """In elements; null for a contiguous input."""
    offset: int = 0


@dataclass(frozen=True)
class Mismatch:
    """One element of an output, beside what is accepted there."""

    output: int
    index: tuple[int, ...]
    got: Number
    accepted: tuple[tuple[Number, Number], ...]
    """Closed intervals; any value in any of them is right."""
    exact: str | None = None
    """The unrounded result, for floats that are computed."""
    ulps: float | None = None
    """From the exact result, in ULP of the output dtype; null where that has no finite value."""
    inputs: dict[str, Number] = field(default_factory=dict)
    """By name, the element at the same index of each input that has the output's shape."""
    name: str = ""
    """The output's, if there are several, or if it is written over an input."""


@dataclass(frozen=True)
class Worst:
    """The element that was furthest off, and the case that it was in."""

    mismatch: Mismatch
    input_shapes: tuple[tuple[int, ...], ...]
    attrs: dict[str, str]


@dataclass(frozen=True)
class Origin:
    """A failing case before shrinking, and where in its output the wrong elements lie."""

    input_shapes: tuple[tuple[int, ...], ...]
    attrs: dict[str, str]
    output_shape: tuple[int, ...]
    wrong: int
    map: tuple[str, ...]
    """A grid over the output, whose columns run along the last axis and whose rows run along all
    the others. Each digit is a cell: 0 has no wrong element, and 9 has no right one."""


@dataclass(frozen=True)
class Failure:
    """Some failing cases of a test that look alike, with one example."""

    kind: FailureKind
    message: str
    example: str | None
    """The stored example, relative to the report; null if it is too large, or no call failed."""
    input_elements: int
    """The size of the example's largest input of values."""
    inputs: tuple[Excerpt, ...] = ()
    attrs: dict[str, str] = field(default_factory=dict)
    mismatch: Mismatch | None = None
    log: str = ""
    """A traceback, or the last that the backend's process printed."""
    intermittent: bool = False
    """The fault shows only now and then, so a replay repeats the call."""
    earlier_calls: int = 0
    """How many calls the example makes first, because the fault needs them."""
    replay_arguments: tuple[str, ...] = ()
    """What `opcert replay EXAMPLE` needs after it."""
    facts: tuple[str, ...] = ()
    """Checked facts that point to the cause."""
    origin: Origin | None = None
    severity: Severity | None = None
    """That of its worst element; null in a report of opcert 0.1."""
    cases: dict[Severity, int] = field(default_factory=dict)
    """The cases that show it, each counted under the severity of its worst element."""
    wrong_elements: int = 0
    symptoms: tuple[str, ...] = ()
    """The ways in which it showed, such as "NaN for a number". The example's comes first."""
    needs: tuple[str, ...] = ()
    """What its elements were seen to be right without, such as "a non-contiguous input"."""
    worst: Worst | None = None
    special_values: tuple[SpecialValue, ...] = ()
    """Those that its elements of the severity `special_values` need. The example's comes first."""
    case_list: str = ""
    """Its cases, as in a ledger."""


@dataclass(frozen=True)
class FailingCases:
    """The cases of a test that went wrong in one way."""

    kind: FailureKind
    severity: Severity | None
    """Null for what a waiver excused."""
    cases: str
    """A case list, with each case's number of such elements."""


@dataclass(frozen=True)
class Draw:
    """What a test's cases were drawn from. A gate keeps that of its baseline."""

    seed: int
    entry: str
    entries_in_file: int


@dataclass(frozen=True)
class Ledger:
    """What became of each case of a test. Two runs are compared by this."""

    judged: str
    """A case list, such as "0-40 43 search"."""
    declined: str = ""
    failing: tuple[FailingCases, ...] = ()
    unsteady: tuple[FailureKind, ...] = ()
    """The kinds of failure that were seen to vary between calls on the same inputs."""
    draw: Draw | None = None
    confirmed: str = ""
    """In a gate: cases that were worse on every call, though such failures come and go."""


@dataclass(frozen=True)
class CurvePoint:
    """The worst error, and the most that is allowed, in ULP, over a range of inputs."""

    low: float
    high: float
    worst: float
    allowed: float
    wrong: int


@dataclass(frozen=True)
class Errors:
    """How far a float result was from exact. Correctly rounded elements count as no error."""

    worst_ulp: float
    worst_share: float
    """The largest error as a share of what is allowed there; above 1 is a failure."""
    histogram: tuple[int, ...]
    """Elements in each bin: correctly rounded; up to 1, 2, 4, 8, 16, 64, 256, 1024 ULP; more."""
    curve: tuple[CurvePoint, ...] = ()
    """For an operator of one input, at its default attributes, by rising input."""
    worst_at: Worst | None = None
    """The element that has the error `worst_ulp`."""
    unmeasured: int = 0
    """Elements of the last bin whose error has no size in ULP, and is not in `worst_ulp`: one of
    the two values is NaN or infinite, or the error is far larger than the exact result."""
    unmeasured_wrong: int = 0
    """How many of those are wrong."""


@dataclass(frozen=True)
class Waived:
    waiver: str
    """The `id` of one of the run's waivers."""
    kind: str
    cases: int


@dataclass(frozen=True)
class Against:
    """A direct comparison with another backend, in cases."""

    backend: str
    compared: int
    identical: int
    both_right: int
    """Of the cases that differ, those in which the reference accepts both, one, or neither."""
    only_this_right: int
    only_other_right: int
    neither_right: int
    first_difference: str | None = None
    """The first difference that the reference does not accept on both sides, in words."""


@dataclass(frozen=True)
class FailingRange:
    """Inputs numbered from `start` to before `stop`, of which the first and last are wrong."""

    start: int
    stop: int
    wrong: int
    first: tuple[Number, ...]
    """One number for each input of the operator."""
    last: tuple[Number, ...]


@dataclass(frozen=True)
class Swept:
    """What `opcert sweep` found. Inputs are numbered by their bit patterns."""

    inputs: int
    judged: int
    attrs: dict[str, str]
    worst_at: tuple[Number, ...] = ()
    """The input with the worst finite error."""
    failing: tuple[FailingRange, ...] = ()


@dataclass(frozen=True)
class Result:
    """One backend on one entry with one dtype."""

    backend: str
    op: str
    entry: str
    """The entry's `bin_filename`."""
    dtypes: tuple[str, ...]
    """The distinct dtypes of the inputs and outputs, in spec order."""
    status: Status
    dtype: str
    """The dtype of the main input."""
    id: str
    """The test's name in pytest, unique in a run."""
    position: int
    """The test's place in an unsharded run."""
    spec: str
    """The `path` of one of the run's spec files."""
    chip: str | None = None
    reason: str | None = None
    """Why it was not tested, or not tested in full."""
    device: str | None = None
    cases: int = 0
    drawn_cases: int = 0
    """Of the cases, how many Hypothesis drew and how many were stored examples."""
    stored_cases: int = 0
    declined_cases: int = 0
    elements: int = 0
    """Output elements, the open ones included."""
    open_elements: int = 0
    excused_elements: int = 0
    """Elements that broke a published rule only through rounding that float32 cannot avoid."""
    case_digest: str = ""
    seconds: float = 0.0
    override: str | None = None
    """The override that judged it in place of the run's profile, in words."""
    covered: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The classes of case that were run, by aspect: ranks, shapes, layouts and so on."""
    errors: Errors | None = None
    failures: tuple[Failure, ...] = ()
    waived: tuple[Waived, ...] = ()
    waivers_in_scope: tuple[str, ...] = ()
    """The `id` of each waiver whose scope holds this test, used or not."""
    against: Against | None = None
    sweep: Swept | None = None
    other_dtypes: dict[str, str] = field(default_factory=dict)
    """By name, the inputs and outputs whose dtype is not the main input's."""
    waived_elements: int = 0
    """Output elements that were wrong, or never came back, and that a waiver excused."""
    open_cases: int = 0
    """Cases in which most elements are open."""
    waived_cases: int = 0
    """Cases in which most elements are waived."""
    empty_cases: int = 0
    """Cases with no output element."""
    uncovered: tuple[str, ...] = ()
    """Classes of case that the level requires, and that the backend's shape pool left out."""
    meets: str | None = None
    """For a failed test: the strictest profile under which all of it would pass, if any."""
    unexamined_cases: int = 0
    """Failing cases that fit none of `failures`, and were found after the limit on those."""
    sensitivity: float | None = None
    """The least relative error, over a whole output, that the test was seen to reject. At 1, an
    output of zeros would have passed. Null if no right result was a number other than 0."""
    by_width: bool = False
    """The entry names another dtype of this width, so the backend need not have this one."""
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The least and the greatest size that ran, for each named dimension. `...` is the product of
    the axes before those."""
    invalid_cases: int = 0
    """Generated cases on which the reference function raises. They were not run."""
    skipped_cases: int = 0
    """Cases that the time budget left no time for."""
    covered_share: float | None = None
    """If the time budget left cases out: of the test's classes of case, the share that ran. At 0,
    the test was not begun, and its cases were not counted."""
    missing_evidence: tuple[str, ...] = ()
    """What a pass needs and the test lacks, such as a required case that was not judged."""
    unvaried: tuple[str, ...] = ()
    """Attributes, scalars and parameters that had one value throughout, such as "eps=1e-06"."""
    unsampled_elements: int = 0
    """Output elements of very large cases that lay outside the sample that was judged."""
    gave_up: bool = False
    """It stopped early, since its failures cost too many restarts or too much memory."""
    ledger: Ledger | None = None
    """Null if no case ran, and in version 1 of the format."""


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
