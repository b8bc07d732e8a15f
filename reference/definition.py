"""An operator, in three parts: its meaning, its domain, and hints for making hard cases.

declaration.py makes one from a Python function, and says more about most of the fields.

A very large case is built by repeating a small one along its independent axes, such as the batch.
acceptance/repeats.py defines *independent*, *repeat* and *period*.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from opcert.reference.acceptance.repeats import Repeat, periods_of
from opcert.reference.acceptance.rules import Tolerance
from opcert.reference.acceptance.sampled import Sample
from opcert.reference.domain.forms import Attr, Shapes, Values
from opcert.specs.call import Case, Sharing
from opcert.specs.dtypes import Array, DType, Kind, Shape
from opcert.specs.entry import Entry

#: An aim, or a `valid` function. It returns `{input: new values}` for some inputs. In a declaration
#: the keys may be names, but in an `Operator` they are always positions.
NewValues = Callable[..., Mapping[Any, Any]]


class Independence(Protocol):
    """Knows the independent axes of a call from the shapes and dtypes of its inputs."""

    def axes(
        self, shapes: Sequence[Shape], dtypes: Sequence[DType], attrs: Mapping[str, Any]
    ) -> Sequence[Repeat]:
        """The axes along which the inputs may repeat.

        Each has `period == length`, until the caller chooses a shorter period.
        """

    def admits(
        self,
        repeats: Sequence[Repeat],
        shapes: Sequence[Shape],
        dtypes: Sequence[DType],
        attrs: Mapping[str, Any],
    ) -> bool:
        """Whether the inputs, cut to one period of each repeat, give one period of the outputs."""


@dataclass(frozen=True, eq=False)
class Meaning:
    """Which results are right."""

    #: Computes the results from the inputs and attributes.
    function: Callable[..., Any]
    input_names: tuple[str, ...]
    outputs: int = 1
    #: It only moves data, so its results are exact.
    moves: bool = False
    #: Takes the place of derived bounds.
    tolerance: Tolerance | None = None
    #: For each output that a kernel may write over an input, the position of that input.
    in_place: Mapping[int, int] = field(default_factory=dict)
    #: At the default attributes, the result never falls as the only input rises.
    monotonic: bool = False
    #: None if the operator is not pointwise, and {} if its inputs broadcast as in NumPy. Otherwise
    #: it maps an input's position to the output's axes that the input runs along. An outer product
    #: has {0: (0,), 1: (1,)}.
    pointwise_axes: Mapping[int, tuple[int, ...]] | None = None
    #: Says how the memory that a kernel's results share differs from the reference's, if it does.
    wrong_sharing: Callable[[Case, Sharing], str | None] | None = None
    #: Gives the slices on which a case is judged, if bounding all of it would cost too much.
    sample: Callable[[Sequence[Shape], Mapping[str, Any]], Sample | None] | None = None
    #: Finds the independent axes. If it is None, they are found by running the operator on trial
    #: values.
    independence: Independence | None = None

    @property
    def inputs(self) -> int:
        return len(self.input_names)

    @property
    def is_pointwise(self) -> bool:
        return self.pointwise_axes is not None


@dataclass(frozen=True, eq=False)
class Domain:
    """Which entries and calls are valid."""

    shapes: Shapes
    attrs: Mapping[str, Attr]
    #: The position of the main input, and the kinds of dtype that it may have.
    subject: int
    kinds: frozenset[Kind]
    #: Replaces the values that no kernel may be given.
    valid: NewValues | None = None
    #: Says why an entry cannot be tested.
    refuses: Callable[[Entry], str | None] | None = None
    #: Says why the reference itself refuses a case, which only running it on the values can show.
    why_invalid: Callable[[Case], str | None] | None = None
    #: Says why the host code of CANN, Huawei's NPU toolkit, would refuse a valid call. It is None
    #: for built-in operators, whose limits are in tiling/.
    tiling: Callable[..., str | None] | None = None
    #: The positions of the inputs in which -∞ hides an element, as in a softmax.
    masks: frozenset[int] = frozenset()
    #: The positions of the inputs that are always contiguous, even if the backend takes views.
    dense: frozenset[int] = frozenset()
    #: For the report: the arguments and parameters that have one value in every case. An example is
    #: "eps=1e-05".
    unvaried: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Hints:
    """Which values are likely to show a fault. They never decide whether a result is right."""

    landmarks: Sequence[float] | Callable[..., Any]
    aims: Mapping[str, NewValues]
    #: The values of a case that tests a shape, and the aim that is then applied to them, if any.
    filler: Values
    filler_aim: str | None


@dataclass(frozen=True, eq=False)
class Operator:
    """All that opcert knows about one operator."""

    name: str
    meaning: Meaning
    domain: Domain
    hints: Hints


@dataclass(frozen=True, eq=False)
class OperatorCase(Case):
    """A case with its operator. A name is not enough, since two references may have one name."""

    operator: Operator
    #: The independent axes along which its inputs were made to repeat.
    repeats: tuple[Repeat, ...] = field(default=(), kw_only=True)

    def first_period(self, position: int) -> Array:
        """The input at `position`, cut to one period of each axis that repeats."""
        x, periods = self.call.inputs[position], periods_of(position, self.repeats)
        assert x is not None
        return np.asarray(x[tuple(slice(periods.get(axis)) for axis in range(x.ndim))], order="C")


def with_operator(case: Case, operator: Operator) -> OperatorCase:
    return OperatorCase(case.call, case.layouts, case.counts, operator)
