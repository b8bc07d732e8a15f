"""Finding the independent axes of a case, along which a large case can repeat a small one.

An axis is independent if picking any slices of the inputs, in any order and with repeats, picks the
same slices of the outputs. For a softmax along rows, f(x[[2, 0, 0]]) == f(x)[[2, 0, 0]], so axis 0
is independent. Axis 1 is not.

A reference that was traced from a PyTorch function knows its own such axes, and every axis of a
pointwise operator is one. For any other operator they are found by a *trial*: the reference runs on
tiny inputs with the case's attributes and ranks, and again on some picked slices of them. The two
results are then compared.

A `Place` is the key of an input tensor: (its position in the entry, its item in a list).
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from opcert.reference.acceptance.expected import Expected
from opcert.reference.acceptance.gathered import can_be_gathered
from opcert.reference.acceptance.repeats import Repeat
from opcert.reference.domain.forms import Form, Index, Values
from opcert.reference.evaluation import evaluate
from opcert.reference.registry import is_builtin
from opcert.specs.dtypes import DTYPES, Array, DType, Shape, is_float
from opcert.strategies.arrays.filling import filled, made_valid
from opcert.strategies.arrays.places import Place, as_inputs, main_axes_of, resized, tensors_in
from opcert.strategies.recipe import Recipe
from opcert.strategies.valid.choices import replaying, with_item
from opcert.strategies.valid.constraints import entry_of
from opcert.strategies.valid.space import Space

T = TypeVar("T")

#: The slices that a trial picks. Slice 0 is never picked and contains NaN, so any use of it shows.
_PICKED = np.array([3, 1, 4, 4, 2, 1, 3, 3, 1, 4, 2])
#: In a trial, the length of the axis that is tried, and that of every other. They are odd, as
#: periods are, so an operator that takes its slices in pairs refuses them.
_TRIED_LENGTH, _OTHER_LENGTH = 5, 3
#: A trial is repeated on floats that are so many times smaller.
_MILDER = 16
#: No trial is made that would cost more than this share of the case.
_MOST_SHARE = 1 / 4
#: Results count as equal within this fraction of the largest. A library may add in another order.
_AGREEMENT = 1e-9

#: For each of some input tensors, the number of one of its axes.
Axes = Mapping[Place, int]


class Independent(NamedTuple):
    """One independent axis: its length, and its number in each input and output that has it."""

    length: int
    inputs: Axes
    outputs: tuple[int | None, ...]


class Period(NamedTuple):
    """An independent axis, and how many distinct slices it has before they repeat."""

    axis: Independent
    slices: int


#: A cache of the trials' results, for each entry.
_ANSWERS = WeakKeyDictionary[Space, dict[str, Any]]()


def independent_axes(space: Space, recipe: Recipe, form: Form, shortest: int) -> list[Independent]:
    """The case's independent axes whose length is at least `shortest`.

    There are none for data movement, whose expected results cost no more than a copy anyway.
    """
    if space.operator.meaning.moves or 0 in recipe.shape:
        return []
    if known := space.operator.meaning.independence:  # a traced reference
        return [
            Independent(one.length, {(i, 0): k for i, k in one.inputs.items()}, one.outputs)
            for one in known.axes(*_call_of(space, recipe, form))
            if one.length >= shortest
        ]
    lined_up = _lined_up(recipe.shape, form)
    if outputs := _outputs_in_line(space, recipe, form):
        return [
            Independent(recipe.shape[main_axis], axes, (main_axis,) * outputs)
            for main_axis, axes in lined_up.items()
            if recipe.shape[main_axis] >= shortest
        ]
    found = (
        _independent(space, recipe, form, lined_up, main_axis)
        for main_axis in lined_up
        if recipe.shape[main_axis] >= shortest and not _is_written_out(space, recipe, main_axis)
    )
    return [axis for axis in found if axis]


def can_repeat(space: Space, recipe: Recipe, form: Form, periods: Sequence[Period]) -> bool:
    """Whether a small case with these periods can stand for the large one.

    Only a traced reference can refuse. For any other operator the answer is True.
    """
    known = space.operator.meaning.independence
    repeats = [
        Repeat(axis.length, slices, {i: k for (i, _), k in axis.inputs.items()}, axis.outputs)
        for axis, slices in periods
    ]
    return not (known and repeats) or known.admits(repeats, *_call_of(space, recipe, form))


def is_sampled(space: Space, recipe: Recipe, form: Form, periods: Sequence[Period]) -> bool:
    """Whether even the small case is so costly that only a sample of it would be judged."""
    sample = space.operator.meaning.sample
    if not sample:
        return False
    shapes, _, attrs = _call_of(space, recipe, resized(form, sizes_of(periods)))
    return sample(shapes, attrs) is not None


def sizes_of(periods: Sequence[Period]) -> dict[tuple[Place, int], int]:
    """The size in the small case of each axis that repeats, keyed by (tensor, axis)."""
    return {(place, axis): p.slices for p in periods for place, axis in p.axis.inputs.items()}


def _call_of(
    space: Space, recipe: Recipe, form: Form
) -> tuple[list[Shape], list[DType], dict[str, Any]]:
    """The input shapes, input dtypes and attributes, as a traced reference takes them.

    Such a reference has no lists of tensors, and no inputs of axes or sizes.
    """
    shapes = [data.shape for _, data in tensors_in(form)]
    dtypes = [DTYPES[tensor.dtype] for tensor in space.entry.inputs if tensor]
    return shapes, dtypes, {**recipe.attrs, **form.attrs}


def _outputs_in_line(space: Space, recipe: Recipe, form: Form) -> int:
    """The number of outputs, if the declaration says that each has the main shape. Otherwise 0.

    That is so for a pointwise operator without lists, if each main axis is in some input. All those
    axes are then independent, with no need of a trial.
    """
    entry, rank = entry_of(space.entry, form), len(recipe.shape)
    has_lists = any(tensor.dynamic for tensor in entry.tensors)
    if not space.operator.meaning.is_pointwise or has_lists or form.attrs or space.written_out:
        return 0
    followed = {axis for _, data in tensors_in(form) for axis in main_axes_of(data, rank)}
    return sum(map(bool, entry.outputs)) if followed == set(range(rank)) else 0


def _is_written_out(space: Space, recipe: Recipe, main_axis: int) -> bool:
    """Whether an attribute, or an input of sizes, has a large number that depends on this axis.

    That number may be a position which no tiny trial reaches, such as the end of a group of rows.
    The trial would then prove nothing, so the axis is not tried.
    """

    def large_numbers(shape: Shape) -> set[int]:
        form = space.unconstrained_form(shape, replaying(recipe.answers)).form
        written = [slot.values for slot in form.inputs if isinstance(slot, Index)]
        items = (item for x in (*written, *form.attrs.values()) for item in np.ravel(x).tolist())
        return {item for item in items if isinstance(item, int) and abs(item) >= _PICKED.size}

    shorter = space.family.nearest(with_item(recipe.shape, main_axis, _TRIED_LENGTH))
    numbers = large_numbers(recipe.shape)
    return bool(numbers) and not numbers <= large_numbers(shorter)


def _lined_up(shape: Shape, form: Form) -> dict[int, Axes]:
    """For each axis of the main shape that can be cut alone, the tensors' axes that follow it.

    For a matmul of main shape (m, k, n), k gives axis 1 of the first input and axis 0 of the
    second. A main axis is omitted if a tensor has it twice, or at another length.
    """
    lined_up: dict[int, dict[Place, int]] = {axis: {} for axis in range(len(shape))}
    for place, data in tensors_in(form):
        for axis, main_axis in enumerate(main_axes_of(data, len(shape))):
            if main_axis not in lined_up or data.shape[axis] == 1:
                continue
            if data.shape[axis] == shape[main_axis] and place not in lined_up[main_axis]:
                lined_up[main_axis][place] = axis
            else:  # such as the two halves of a GLU, or both sides of a square
                del lined_up[main_axis]
    return {main_axis: axes for main_axis, axes in lined_up.items() if axes}


def _independent(
    space: Space, recipe: Recipe, form: Form, lined_up: Mapping[int, Axes], main_axis: int
) -> Independent | None:
    """Tests one axis of the main shape. None if it is not independent, or no trial can run.

    Slices are first picked from every tensor that has the axis, and then from the first alone. The
    second suits attention, whose queries are independent while the keys stay whole.
    """
    everywhere = lined_up[main_axis]
    first = min(everywhere)
    for trial in _trials(space, recipe, form, lined_up, main_axis):
        if (shapes := trial.output_shapes()) is None:
            continue
        if not all(_TRIED_LENGTH in shape for shape in shapes):
            break  # an output lacks the axis, as when it is summed
        for axes in [everywhere, {first: everywhere[first]}][: len(everywhere)]:
            if outputs := trial.output_axes(axes):
                return Independent(recipe.shape[main_axis], axes, outputs)
        break  # the first trial that can run decides
    return None


def _trials(
    space: Space, recipe: Recipe, form: Form, lined_up: Mapping[int, Axes], main_axis: int
) -> Iterator["_Trial"]:
    """The trials that may test `main_axis`, the cheapest first.

    The first has every other axis shortened. In case the operator refuses those sizes, each later
    trial shortens one axis fewer. They end when one would cost too much.
    """
    shape, cost, meaning = recipe.shape, space.family.cost, space.operator.meaning
    # A user's operator may treat late positions differently, as `y[:, 50257:] = -inf` does. So it
    # is also tried at the full length, rounded up to a power of two.
    is_known = meaning.is_pointwise or is_builtin(space.operator)
    longest = 0 if is_known else 1 << (shape[main_axis] - 1).bit_length()
    short = space.family.nearest((_OTHER_LENGTH,) * len(shape))
    others = [axis for axis in lined_up if axis != main_axis and short[axis] < shape[axis]]
    for count in reversed(range(len(others) + 1)):
        lengths = {axis: short[axis] for axis in others[:count]}
        uncut = cost(tuple(lengths.get(axis, size) for axis, size in enumerate(shape)))
        if uncut * max(longest, _TRIED_LENGTH) / shape[main_axis] > _MOST_SHARE * cost(shape):
            return
        lengths[main_axis] = _TRIED_LENGTH
        sizes = {
            (place, axis): length
            for cut, length in lengths.items()
            for place, axis in lined_up[cut].items()
        }
        yield _Trial(space, recipe, resized(form, sizes), longest)


@dataclass(frozen=True)
class _Trial:
    """Runs the reference on a tiny form of the case, to test one axis for independence."""

    space: Space
    recipe: Recipe
    #: The case's form, with its axes cut short.
    form: Form
    #: If this is more than the length of `_PICKED`, the test is repeated with this many slices.
    longest: int

    def output_shapes(self) -> list[Shape] | None:
        """None if the reference does not take the trial's sizes."""
        return self._remembered((), lambda: [y.shape for y in self._results(self._ordinary_values)])

    def output_axes(self, axes: Axes) -> tuple[int, ...] | None:
        """For each output, its axis that follows these input axes. None if not independent."""
        return self._remembered((axes, self.longest), partial(self._tried, axes))

    def _remembered(self, question: object, answer: Callable[[], T]) -> T | None:
        """The answer to a question about this trial, cached. None if the reference raises."""
        known = _ANSWERS.setdefault(self.space, {})
        key = repr((self.form, self.recipe.attrs, question))
        if key not in known:
            known[key] = None
            with np.errstate(all="ignore"), suppress(Exception):  # the operator refuses the sizes
                known[key] = answer()
        remembered: T | None = known[key]
        return remembered

    def _tried(self, axes: Axes) -> tuple[int, ...] | None:
        """As `output_axes`, uncached."""
        arrays = self._ordinary_values
        found = self._tried_on(arrays, axes)
        # A random mask may hide just those elements on which a dependence would show, and so may a
        # softmax that large values saturate. So the test is repeated with neither.
        if found and self._tried_on(self._valid(_hiding_nothing(arrays)), axes) != found:
            return None
        return found

    def _tried_on(self, arrays: dict[Place, Array], axes: Axes) -> tuple[int, ...] | None:
        """As `_tried`, on these values. It checks that f(picked slices) == picked slices of f."""
        marked = {place: _with_nan(arrays[place], axis) for place, axis in axes.items()}
        base = self._results(arrays | marked)
        counts = [_PICKED.size, self.longest] if self.longest > _PICKED.size else [_PICKED.size]
        output_axes = None
        for count in counts:
            positions = np.resize(_PICKED, count)
            picked = {place: arrays[place].take(positions, axis) for place, axis in axes.items()}
            results = self._results(self._valid(arrays | picked))
            found = [
                self._following_axis(before, after, positions)
                for before, after in zip(base, results, strict=True)
            ]
            output_axes = tuple(axis for axis in found if axis is not None)
            if len(output_axes) < len(found):
                return None
        return output_axes

    def _following_axis(self, base: Array, result: Array, positions: Array) -> int | None:
        """The axis for which `result` is `base.take(positions, axis)`, or None if there is none."""
        changed = np.flatnonzero(np.array(base.shape) != np.array(result.shape))
        if changed.size != 1 or base.shape[changed[0]] != _TRIED_LENGTH:
            return None
        axis = int(changed[0])
        finite = result[np.isfinite(result)]
        # Results that are all alike could hide any dependence.
        if not self.space.operator.meaning.is_pointwise and np.ptp(finite) == 0:
            return None
        margin = _AGREEMENT * np.abs(finite).max(initial=0)
        wanted = base.take(positions, axis)
        is_same = wanted.shape == result.shape and np.allclose(wanted, result, 0, margin, True)
        return axis if is_same else None

    @cached_property
    def _ordinary_values(self) -> dict[Place, Array]:
        ordinary = (Values.ORDINARY,) * len(self.recipe.values)
        recipe = replace(self.recipe, values=ordinary, aim=None, seed=0)
        return self._valid(filled(self.space, recipe, self.form))

    def _valid(self, arrays: dict[Place, Array]) -> dict[Place, Array]:
        return arrays | made_valid(self.space, self.form, self._attrs, arrays)

    @property
    def _attrs(self) -> dict[str, Any]:
        return {**self.recipe.attrs, **self.form.attrs}

    def _results(self, arrays: Mapping[Place, Array]) -> list[Array]:
        """The exact result of each output, as float64."""
        entry = entry_of(self.space.entry, self.form)
        inputs, counts = as_inputs(entry, self.form, arrays)
        outputs = evaluate(self.space.operator, entry, inputs, counts, self._attrs)
        return [_exact_values(output.whole()) for output in outputs]


def _hiding_nothing(arrays: Mapping[Place, Array]) -> dict[Place, Array]:
    """The arrays with smaller floats, and with masks that are all True."""
    milder = dict(arrays)
    are_all_masks = all(x.dtype == bool for x in arrays.values())
    for place, x in arrays.items():
        if is_float(x.dtype):
            milder[place] = np.asarray(x / _MILDER).astype(x.dtype)
        elif x.dtype == bool and not are_all_masks:
            milder[place] = np.ones_like(x)
    return milder


def _with_nan(array: Array, axis: int) -> Array:
    """A copy with NaN in slice 0 of this axis, if the array is of floats."""
    marked = array.copy()
    if is_float(array.dtype):
        np.moveaxis(marked, axis, 0)[0] = np.nan
    return marked


def _exact_values(output: Expected) -> Array:
    if not can_be_gathered(output):
        raise ValueError("this output cannot be gathered")
    everything = np.arange(np.prod(output.shape, dtype=int))
    return output.exact_at(everything).astype(float).reshape(output.shape)
