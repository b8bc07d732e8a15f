"""Strides for each kind of non-contiguous view.

`Strides`, in recipe.py, describes each kind. Strides and offsets are counted in elements. A *long*
axis is one of size above 1, since the stride of any other axis addresses nothing.
"""

import zlib
from collections.abc import Sequence
from enum import Enum, auto
from random import Random

from opcert.reference.domain.forms import Form
from opcert.specs.call import Layout
from opcert.specs.dtypes import Shape
from opcert.strategies.arrays.places import Place
from opcert.strategies.recipe import Recipe, Reversal, Strides
from opcert.strategies.valid.choices import with_item
from opcert.strategies.valid.constraints import tensors_of


class _ViewsInList(Enum):
    """Which tensors of a list are views. A kernel may look at one, and assume the same of all."""

    ALL = auto()
    FIRST = auto()
    LAST = auto()


# One item of each of these lists is taken at random. Offsets and gaps are in elements, and are odd
# so that they break any alignment.
_VIEWS_IN_LIST = [_ViewsInList.ALL, _ViewsInList.ALL, _ViewsInList.FIRST, _ViewsInList.LAST]
_STRIDES_OF_UNIT_AXES = [1, 7, 13, 29]
_OFFSETS = [1, 3, 7]
_OFFSETS_OF_OTHER_VIEWS = [0, 0, 5]
_STEPS = [2, 3]

#: How many unused elements a padded view has at the end of its padded axis.
_PADDING = 3


def layout_in_case(recipe: Recipe, form: Form, place: Place, shape: Shape) -> Layout | None:
    """The layout that a recipe gives one of its tensors, or None if that is contiguous."""
    position, item = place
    kind = recipe.strides[position]
    if kind is Strides.CONTIGUOUS or 0 in shape:
        return None
    # The random choices depend on the shape and the answers, and not on the recipe's seed. Recipes
    # that differ only in their values then have the same strides, and compile only once.
    salt = zlib.crc32(repr((recipe.shape, position, recipe.answers)).encode())
    views = _VIEWS_IN_LIST[(salt >> 8) % len(_VIEWS_IN_LIST)]
    if views is _ViewsInList.FIRST and item != 0:
        return None
    if views is _ViewsInList.LAST and item != len(tensors_of(form.inputs[position])) - 1:
        return None
    layout = _view(kind, shape, Random(salt + item))
    if layout and recipe.reversal:
        return _reversed(layout, shape, recipe.reversal)
    return layout


def _view(kind: Strides, shape: Shape, random: Random) -> Layout | None:
    """A layout of this kind, or None where that would be the contiguous one."""
    contiguous = _dense_strides(shape)
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    if kind is Strides.OFFSET:
        strides = tuple(
            stride if axis in long_axes else random.choice(_STRIDES_OF_UNIT_AXES)
            for axis, stride in enumerate(contiguous)
        )
        return Layout(strides, random.choice(_OFFSETS))
    if not long_axes:
        return None
    strides = _strides(kind, shape, long_axes, random)
    if all(strides[axis] == contiguous[axis] for axis in long_axes):
        return None
    return Layout(strides, random.choice(_OFFSETS_OF_OTHER_VIEWS))


def _strides(kind: Strides, shape: Shape, long_axes: list[int], random: Random) -> tuple[int, ...]:
    """The strides of a view, for a shape in which `long_axes` are longer than 1."""
    axes = list(range(len(shape)))
    inner_axes = long_axes[1:] or long_axes
    match kind:
        case Strides.PERMUTED:
            random.shuffle(axes)
            if [axis for axis in axes if axis in long_axes] == long_axes:
                axes.reverse()  # the shuffle moved only axes of size 1
            return _dense_strides(shape, axes)
        case Strides.CHANNELS_LAST:
            return _dense_strides(shape, [0, *axes[2:], 1] if len(shape) > 2 else axes[::-1])
        case Strides.STEPPED:
            step = random.choice(_STEPS)
            return tuple(stride * step for stride in _dense_strides(shape))
        case Strides.PADDED:
            padded = random.choice(inner_axes)
            return _dense_strides(with_item(shape, padded, shape[padded] + _PADDING))
    # The two kinds that are left have a stride of 0 along one axis.
    broadcast = long_axes[0] if kind is Strides.BROADCAST else random.choice(inner_axes)
    stored_shape = with_item(shape, broadcast, 1)
    return with_item(_dense_strides(stored_shape), broadcast, 0)


def _reversed(layout: Layout, shape: Shape, reversal: Reversal) -> Layout:
    """The same elements of the buffer, with some axes running backwards."""
    long_axes = [axis for axis, size in enumerate(shape) if size > 1 and layout.strides[axis]]
    axes = {
        Reversal.FIRST: long_axes[:1],
        Reversal.INNER: long_axes[1:-1],
        Reversal.LAST: long_axes[-1:],
        Reversal.ALL: long_axes,
    }[reversal]
    strides = tuple(-step if axis in axes else step for axis, step in enumerate(layout.strides))
    to_far_end = sum((shape[axis] - 1) * layout.strides[axis] for axis in axes)
    return Layout(strides, layout.offset + to_far_end)


def _dense_strides(shape: Shape, order: Sequence[int] | None = None) -> tuple[int, ...]:
    """Strides with no gaps. `order` has the axes from slowest to fastest, by default as in C."""
    strides = [0] * len(shape)
    step = 1
    for axis in reversed(order or range(len(shape))):
        strides[axis] = step
        step *= shape[axis]
    return tuple(strides)
