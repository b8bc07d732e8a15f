"""`Result`, the record of one test, and the records inside it.

A *case list* names cases by number, as in "3 7-9"; ../ledger.py has the notation. A *class of case*
is one thing that cases can cover, such as a rank or a layout. The *spare crossings* are those whose
rows the entries of one spec file may divide among themselves. A *binary* is the compiled kernel
that an entry names.

The docstrings of these records and of their fields are published in report.schema.json.
"""

from dataclasses import dataclass, field
from enum import StrEnum

from opcert.reports.records.failures import Failure, FailureKind, Number, Severity, Worst

#: The upper ends, in ULP, of the histogram's bins. One bin comes before them, for correctly
#: rounded elements, and one after, for larger errors and for those that have no size in ULP.
HISTOGRAM_EDGES = (1, 2, 4, 8, 16, 64, 256, 1024)
#: The `op` of the extra result that a backend gets if closing it goes wrong.
CLOSING = "close()"
#: The prefix of the classes in `covered` that give a tensor's size, as in "past 2^20 elements".
SIZE_CLASS_PREFIX = "past 2^"


class Status(StrEnum):
    PASSED = "passed"
    #: Every fault is excused by a waiver.
    WAIVED = "waived"
    #: Nothing failed, but only a part was checked.
    PARTIAL = "partial"
    FAILED = "failed"
    #: The backend declined the entry.
    UNSUPPORTED = "unsupported"
    #: opcert cannot judge the entry.
    NO_REFERENCE = "no_reference"
    #: The test did not finish.
    NOT_RUN = "not_run"


@dataclass(frozen=True)
class FailingCases:
    """The cases of a test that went wrong in one way."""

    kind: FailureKind
    severity: Severity | None
    """Null for what a waiver excused."""
    cases: str
    """A case list, with each case's number of such elements."""


@dataclass(frozen=True)
class CaseSeed:
    """What a test's cases were drawn from. A gate keeps that of its baseline."""

    seed: int
    entry: str
    entries_in_file: int
    shares_shapes: bool = False
    """Whether it ran only a sample of shapes, since a test of a like kernel ran them all."""
    spare_one_in: int = 1
    """It ran one in so many cases of the spare crossings, as did its spec file's other entries."""
    shares_values: bool = False
    """Whether it ran only a sample of values too, since its twin with int64 axes ran them all."""


@dataclass(frozen=True)
class Ledger:
    """What became of each case of a test. Two runs are compared by this."""

    judged: str
    """A case list, such as "0-40 43 search"."""
    declined: str = ""
    failing: tuple[FailingCases, ...] = ()
    unsteady: tuple[FailureKind, ...] = ()
    """The kinds of failure that were seen to vary between calls on the same inputs."""
    draw: CaseSeed | None = None
    confirmed: str = ""
    """In a gate: cases that were worse on every call, though such failures come and go."""


@dataclass(frozen=True)
class CurvePoint:
    """The worst error, and the most that is allowed, in ULP, over a range of inputs."""

    #: The ends of the range of inputs.
    low: float
    high: float
    worst: float
    allowed: float
    #: How many elements in the range were wrong.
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
    #: What was excused: a `FailureKind`, or a `Status` such as "partial".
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
    #: A hash that identifies the test's cases. Two runs with the same digest ran the same cases.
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
    interpreted: bool = False
    """Its Triton kernels ran in Triton's interpreter."""
    shortcuts: tuple[str, ...] = ()
    """What the compiled code of its Triton kernels does, by the name of the allowance:
    `flushed-subnormals`, which is accepted in float32 and bfloat16, and `tf32`, which is not."""
    remarks: tuple[str, ...] = ()
    """What else was seen that changes no verdict, such as the size from which an offset wraps."""

    @property
    def device_in_id(self) -> str:
        """The device, if the test ran once on each of several. Otherwise it is empty."""
        return self.id.partition("@")[2]

    @property
    def secondary_dtypes(self) -> tuple[str, ...]:
        """Its dtypes other than the main input's."""
        return tuple(dtype for dtype in self.dtypes if dtype != self.dtype)

    @property
    def reasons(self) -> list[str]:
        """Its reason, and then what else a pass lacks, each once."""
        return list(dict.fromkeys(filter(None, [self.reason, *self.missing_evidence])))

    @property
    def worst_ulp(self) -> float:
        return self.errors.worst_ulp if self.errors else 0

    @property
    def used_waivers(self) -> set[str]:
        """The `id` of each waiver that excused something in this test."""
        return {waived.waiver for waived in self.waived}
