"""The classes in which an operator states its domain: shapes, attributes and values.

For each case, opcert picks one *main shape*. The operator's *shape family* (`Shapes`) turns that
into a `Form`, which describes each input. For a matrix product with the main shape (m, k, n):

    Form([Data((m, k), along=(0, 1)), Data((k, n), along=(1, 2))])

An input of a form is one of these:

    Data     a tensor that opcert fills with values
    Scalar   the same, with one element that acts as a parameter
    Indices  a tensor that opcert fills with valid positions, such as the indices of Gather
    Index    values that the family writes out itself, such as the `perm` of Transpose
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from math import prod
from typing import Any, Protocol, TypeVar

from opcert.specs.dtypes import DType, Shape
from opcert.specs.entry import Entry

T = TypeVar("T")

MAX_RANK = 8
#: In `Data.along`, marks an axis whose size is not that of any axis of the main shape.
OFF_AXIS = -1


class Values(StrEnum):
    """Classes of values that an input can be filled with."""

    ORDINARY = "ordinary"  #: a few units either side of zero
    WHOLE = "whole"  #: small non-zero integers, on which most arithmetic is exact
    MIXED = "mixed"  #: ordinary, with some values of the other classes among them
    BITS = "bits"  #: random bit patterns
    WIDE = "wide"  #: magnitudes spread over many powers of two
    HUGE = "huge"
    TINY = "tiny"
    SUBNORMAL = "subnormal"
    SPECIAL = "special"  #: zeros, infinities, NaN and the ends of the range
    LANDMARKS = "landmarks"  #: at and around the operator's landmarks
    CROSSED = "crossed"  #: the special values, in every combination across inputs
    EACH = "each special"  #: one special value or landmark throughout; cases take them in turn
    EVERY = "every"  #: every bit pattern of a narrow dtype; an even spread of a wide one's
    ZERO = "zero"
    MINUS_ZERO = "minus zero"
    ONE = "one"
    MINUS_ONE = "minus one"
    NAN = "nan"
    INFINITY = "infinity"
    NEAR_ONE = "near one"  #: so near 1 that a comparison with a tolerance calls it 1


class Draw(Protocol):
    """Answers the questions that a shape family has about a case, such as which axis to reduce.

    opcert answers at random for a drawn case, in every way in turn for directed cases, and more
    simply when it shrinks. The simplest answer is the first option, the number nearest zero, or
    the identity. If a question has the name of an attribute that the entry fixes, that value wins.
    """

    #: Whether the backend takes degenerate shapes, such as empty tensors.
    degenerate: bool
    #: The dtype of the main input.
    dtype: DType
    entry: Entry

    def given(self, position: int) -> bool:
        """Whether this case has the input at this position among the entry's inputs.

        The answer varies only if the entry marks the input as optional.
        """

    def pick(self, name: str, options: Sequence[T]) -> T:
        """One of the options. One that is listed twice comes twice as often in random cases."""

    def integer(self, name: str, low: int, high: int) -> int:
        """An integer from `low` to `high`, inclusive."""

    def axis(self, name: str, rank: int) -> int:
        """An axis of the main shape, from -rank to rank - 1."""

    def per_axis(self, name: str, ranges: Sequence[tuple[int, int]]) -> tuple[int, ...]:
        """One integer for each axis of the main shape, each within its closed range."""

    def permutation(self, name: str, rank: int) -> tuple[int, ...]:
        """The numbers from 0 to rank - 1, in some order."""


@dataclass(frozen=True)
class Data:
    """An input that opcert fills with values."""

    shape: Shape
    #: For each axis of `shape`, the axis of the main shape that its size comes from. With the main
    #: shape (N, C, H, W), a bias of shape (C,) has `along=(1,)`. So when shrinking cuts channels
    #: out of a case, it cuts the same ones out of the bias. None means the last axes, as in
    #: broadcasting.
    along: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Scalar(Data):
    """A one-element input that acts as a parameter: it is also tried at 0, 1, NaN and the like."""

    shape: Shape = ()


@dataclass(frozen=True)
class Indices(Data):
    """An input of positions along an axis, which opcert chooses. Compare `Index`.

    It is filled as any integer tensor is, and each value is then wrapped into range. So cases have
    positions at both ends, repeated ones, one position throughout, and those near powers of two.
    """

    #: The length of that axis, or one length for each position along this input's last axis.
    size: int | tuple[int, ...] = field(kw_only=True)
    #: Whether a position may count from the end, down to -size.
    negative: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Index:
    """An input whose values the family writes out, such as a permutation or a list of axes.

    opcert passes them on unchanged, in the input's dtype. For values that it may vary and shrink,
    use `Indices`.
    """

    values: Any


@dataclass(frozen=True)
class Form:
    """The shape of each input of a case, without its values. A dynamic input is a list of Data."""

    #: None for an optional input that this case leaves out.
    inputs: Sequence[Data | Index | list[Data] | None]
    #: The attributes that depend on the shapes, such as an axis.
    attrs: Mapping[str, Any] = field(default_factory=dict)
    #: The positions of the optional outputs that this case leaves out.
    absent_outputs: tuple[int, ...] = ()


@dataclass(frozen=True)
class ModelShape:
    """A main shape that an operator has in real models."""

    shape: Shape
    #: The numbers that go with it, as answers to some of the family's questions.
    answers: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Shapes:
    """A shape family. opcert picks a main shape, and `form` derives the inputs' shapes from it."""

    form: Callable[[Shape, Draw], Form]
    #: The fewest axes and the most that a main shape may have.
    ranks: tuple[int, int] = (0, MAX_RANK)
    #: Whether an axis of the main shape may have size 0.
    empty: bool = True
    #: The names of the main shape's last axes, for reports.
    names: tuple[str, ...] = ()
    #: How many elements a main shape stands for, in memory or in time. It rises with each size.
    cost: Callable[[Shape], int] = prod
    #: The main shape to use in place of one that the family does not take.
    nearest: Callable[[Shape], Shape] = tuple
    #: If a shape costs too much, its axes are halved, and it loses the sizes that it was to test.
    #: It is then cut on down to this cost, to save time. None cuts it only as far as is needed.
    cut_to: int | None = None
    #: The main shapes that a user has stated. A test does not pass unless each was judged.
    stated: tuple[Shape, ...] = ()
    #: Further main shapes to run, which lie at the limits that a user has set.
    at_limits: tuple[Shape, ...] = ()
    #: Main shapes from real models, to be tested. Without any, opcert makes such shapes itself, by
    #: assuming that kernels cut the last axes into tiles.
    in_models: tuple[ModelShape, ...] = ()


class Attr:
    """An attribute: its default, then other values that are always tested, simplest first.

    Any of them may be a function of the entry. With `magnitudes`, random cases also draw floats
    between those two magnitudes, of either sign if `signed`. Floats are rounded to float32.
    """

    def __init__(
        self,
        default: Any,
        *others: Any,
        magnitudes: tuple[float, float] | None = None,
        signed: bool = True,
    ) -> None:
        self.default = default
        self.others = others
        self.magnitudes = magnitudes
        self.signed = signed
