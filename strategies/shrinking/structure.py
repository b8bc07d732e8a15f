"""Shrinking all of a failing case but its values: its shape, layouts, answers and attributes.

Every step works on a `Cutter`, which has the simplest failing case so far as `best`. Its `attempt`
and `cut` run a changed case. If that fails too, it becomes `best`, and they return True.
"""

from collections.abc import Iterable, Sequence
from math import prod

import numpy as np

from opcert.strategies.recipe import Strides
from opcert.strategies.shrinking.cutter import Cutter
from opcert.strategies.valid.choices import LEFT_OUT, Answer, Choice, ChoiceKind, with_item

#: Above both of these, a case is slow, and probably fails for its size and not for its values. So
#: `_cut_to_size` tries only one window of it.
_MANY_ELEMENTS, _LONG_AXIS = 1 << 16, 4096


def shrink_structure(cutter: Cutter) -> None:
    """Tries every step again and again, until none changes the case."""
    _keep_one_item_of_lists(cutter)
    _cut_to_first_periods(cutter)
    before = None
    while cutter.best is not before:
        before = cutter.best
        _cut_to_tiny(cutter)
        _shorten_each_axis(cutter)
        cutter.drop_axes()
        _simplify_layouts(cutter)
        for choice, answer in cutter.best.recipe.chosen:
            _simplify_answer(cutter, choice, answer)
        simplify_attrs(cutter)


def simplify_attrs(cutter: Cutter) -> None:
    """Gives each attribute the first of its listed values with which the case still fails."""
    for name, options in cutter.space.options.items():
        attrs = cutter.best.recipe.attrs
        for option in options:
            if repr(option) == repr(attrs[name]) or cutter.attempt(attrs={**attrs, name: option}):
                break


def _keep_one_item_of_lists(cutter: Cutter) -> None:
    """For an operator that maps lists to a list, tries each item of the lists alone."""
    space = cutter.space
    data = cutter.best.data
    main_input = space.operator.domain.subject
    count = cutter.best.counts[main_input]
    if count < 2 or not any(output and output.dynamic for output in space.entry.outputs):
        return
    answers = {choice.name: choice.simplest() for choice, _ in cutter.best.recipe.chosen}
    one_scalar_per_item = [i for i in space.scalars if np.size(data.get((i, 0), ())) == count]
    for kept in range(count):
        arrays = {(position, 0): x for (position, item), x in data.items() if item == kept}
        for position in one_scalar_per_item:
            arrays[position, 0] = data[position, 0][kept : kept + 1]
        if cutter.attempt(data[main_input, kept].shape, answers, arrays):
            return


def _cut_to_first_periods(cutter: Cutter) -> None:
    """If a large case only repeats a small one, tries that small case.

    It has all the same values, and makes every later attempt quick.
    """
    if not cutter.best.repeats:
        return
    first_periods = cutter.best.first_periods
    lengths: dict[int, int] = {}
    for place, _, main_axes in cutter.tensors():
        for main_axis, length in zip(main_axes, first_periods[place].shape, strict=True):
            lengths[main_axis] = max(lengths.get(main_axis, 0), length)
    cutter.cut({axis: slice(length) for axis, length in lengths.items() if axis >= 0})


def _cut_to_tiny(cutter: Cutter) -> None:
    """Tries the wrong element alone, and then every axis cut to at most 1, 2 or 3.

    One element is enough for most faults that depend on values.
    """
    if len(cutter.wrong_index) == len(cutter.shape):
        pairs = zip(cutter.wrong_index, cutter.shape, strict=True)
        cutter.cut_to_index(tuple(index % max(size, 1) for index, size in pairs))
    for most in (1, 2, 3):
        if cutter.cut({axis: slice(most) for axis, size in enumerate(cutter.shape) if size > most}):
            return


def _shorten_each_axis(cutter: Cutter) -> None:
    """Shortens the axes, the longest first."""
    for axis in sorted(range(len(cutter.shape)), key=lambda axis: -cutter.shape[axis]):
        # Axes of equal size go together first, in case the fault needs them equal.
        equal = [other for other, size in enumerate(cutter.shape) if size == cutter.shape[axis]]
        if len(equal) > 1 and axis == equal[0]:
            _shorten(cutter, equal)
        _shorten(cutter, [axis])


def _shorten(cutter: Cutter, axes: Sequence[int]) -> None:
    """Finds the least size that fails, for axes that all have one size.

    Notable sizes are tried from the smallest up, since each failing case may cost a restart of
    the backend. Then the gap below the first that fails is bisected.
    """
    axis = axes[0]
    if cutter.shape[axis] == 0:  # one element is simpler than none
        cutter.attempt(tuple(1 if a in axes else size for a, size in enumerate(cutter.shape)))
    largest_passing = 0
    for size in _notable_sizes_below(cutter.shape[axis]):
        if _cut_to_size(cutter, axes, size):
            break
        largest_passing = size
    while cutter.shape[axis] - largest_passing > 1:
        middle = (cutter.shape[axis] + largest_passing) // 2
        if not _cut_to_size(cutter, axes, middle):
            largest_passing = middle


def _notable_sizes_below(size: int) -> list[int]:
    """Smaller sizes that keep what may matter: being near a power of two, or the same tail.

    For 100 they include 63, 64 and 65, and also 36, which is the tail after a tile of 64.
    """
    sizes = set(range(1, 10))
    for exponent in range(size.bit_length()):
        tile = 1 << exponent
        tail = size % tile
        sizes |= {tile - 1, tile, tile + 1, tail, tile + tail}
    return sorted(n for n in sizes if 0 < n < size)


def _cut_to_size(cutter: Cutter, axes: Sequence[int], size: int) -> bool:
    """Attempts to cut these axes to about `size`. Returns True if that was adopted.

    It tries up to three windows: the one that ends at the wrong element, the last and the first.
    """
    axis = axes[0]
    length = cutter.shape[axis]
    wanted = tuple(size if a in axes else n for a, n in enumerate(cutter.shape))
    size = cutter.space.family.nearest(wanted)[axis]
    if size >= length:
        return False
    starts = [length - size, 0]
    if len(cutter.wrong_index) == len(cutter.shape) and cutter.wrong_index[axis] < length:
        starts.insert(0, max(cutter.wrong_index[axis] - size + 1, 0))
    if prod(cutter.shape) > _MANY_ELEMENTS and size > _LONG_AXIS:
        starts = starts[:1]
    windows = [slice(start, start + size) for start in dict.fromkeys(starts)]
    return any(cutter.cut(dict.fromkeys(axes, window)) for window in windows)


def _simplify_layouts(cutter: Cutter) -> None:
    """Makes each input contiguous, or else the plainest view."""
    if cutter.best.recipe.reversal:
        cutter.attempt(reversal=None)
    # Of the views, a stepped one needs the fewest axes. A reversed one needs no gaps.
    plainest_view = Strides.OFFSET if cutter.best.recipe.reversal else Strides.STEPPED
    for position, current in enumerate(cutter.best.recipe.strides):
        strides = list(cutter.best.recipe.strides)
        for kind in (Strides.CONTIGUOUS, plainest_view):
            strides[position] = kind
            if kind is current or cutter.attempt(strides=tuple(strides)):
                break


def _simplify_answer(cutter: Cutter, choice: Choice, answer: Answer) -> None:
    """Tries the simplest answer to a question, and then moves each number nearer to that."""
    if choice.is_about_optional_input:
        cutter.attempt(answers={choice.name: LEFT_OUT})
        return
    simplest = choice.simplest()
    if answer == simplest or cutter.attempt(answers={choice.name: simplest}):
        return
    if choice.kind is ChoiceKind.PERMUTATION:
        return
    # Otherwise simplify one number at a time. For a list of options, each earlier one is tried.
    for position, (current, goal) in enumerate(zip(answer, simplest, strict=True)):
        numbers: Iterable[int] = [goal, goal + 1, goal - 1, current // 2]
        if choice.kind is ChoiceKind.PICK:
            numbers = range(current)
        for number in numbers:
            changed = with_item(answer, position, number)
            is_nearer = abs(number - goal) < abs(current - goal)
            if is_nearer and cutter.attempt(answers={choice.name: changed}):
                answer = changed
                break
