"""`Failure`, and the records that describe its example and its wrong elements.

The *example* is the one failing case that is shrunk and stored for replay. The docstrings of these
records and of their fields are published in report.schema.json, which is why they say "null".
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

#: An item of a failure's `needs`. It means that the kernel is right on a contiguous copy of the
#: same values.
A_VIEW = "a non-contiguous input"


class FailureKind(StrEnum):
    VALUE = "value"
    SHAPE = "shape"
    DTYPE = "dtype"
    EXCEPTION = "exception"
    #: The kernel wrote into an input.
    INPUT_CHANGED = "input_changed"
    #: Tensors share memory in a way that they should not.
    ALIASING = "aliasing"
    NONDETERMINISTIC = "nondeterministic"
    OUT_OF_BOUNDS = "out_of_bounds"
    #: Two programs of a Triton kernel touch one element, and one of them changes it.
    RACE = "race"
    CRASH = "crash"
    TIMEOUT = "timeout"

    @property
    def is_fatal(self) -> bool:
        """Whether the call did not come back."""
        return self in (
            FailureKind.EXCEPTION,
            FailureKind.OUT_OF_BOUNDS,
            FailureKind.CRASH,
            FailureKind.TIMEOUT,
        )


class Severity(StrEnum):
    """How bad a fault is. The worst comes first."""

    #: Far off on ordinary inputs, or a crash or the like.
    GROSS = "gross"
    #: Wrong only with NaN, an infinity, or a huge or tiny number.
    SPECIAL_VALUES = "special_values"
    #: An error that narrower arithmetic explains.
    SMALL = "small"

    @property
    def grade(self) -> int:
        """A number to compare severities by: 0 for the mildest, and higher for worse ones."""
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


@dataclass(frozen=True)
class Number:
    """One element, as text that reads back exactly, and as hexadecimal bits."""

    text: str
    bits: str

    @property
    def with_bits(self) -> str:
        """Such as "1.0 (0x3c00)"."""
        return f"{self.text} ({self.bits})"


@dataclass(frozen=True)
class Excerpt:
    """An input, with its first elements in row-major order."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    values: tuple[Number, ...]
    strides: tuple[int, ...] | None = None
    """In elements; null for a contiguous input."""
    #: In elements, from the start of its buffer to its first element.
    offset: int = 0


@dataclass(frozen=True)
class Mismatch:
    """One element of an output, beside what is accepted there."""

    #: The output's position among the call's outputs.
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
    #: How many elements of the output are wrong.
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
    severity: Severity = Severity.GROSS
    """That of its worst element."""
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
    configurations: tuple[str, ...] = ()
    """The configuration that each autotuned Triton kernel had in the example."""
