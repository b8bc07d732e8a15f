"""The domain of a loss: scores with their classes on axis 1, a target class, and class weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Data, Draw, Form
from opcert.reference.definition import NewValues
from opcert.reference.domain import patterns, scores
from opcert.reference.domain.forms import OFF_AXIS
from opcert.reference.domain.rows import Pattern, filled, in_rows
from opcert.specs.dtypes import Array, DType, Shape

ATTRS = {
    "reduction": Attr("mean", "none", "sum"),
    # The last is class 0 to a kernel that keeps 32 bits of it.
    "ignore_index": Attr(-100, 0, 2, -1, 255, 1 << 32),
}
#: The position of the optional input.
_WEIGHT = 2
#: About how many targets a sparse case does not ignore.
_FEW = 4


def with_targets(shape: Shape, draw: Draw) -> Form:
    """x, target and perhaps weight. x is (C), (N, C) or (N, C, H, W), and the target has its axes
    without C. A main shape of three axes gets W = 1.
    """
    has_batch = len(shape) > 1
    axis = 1 if has_batch else 0  # that of the classes
    sizes, along = filled(shape, [axis]), tuple(range(len(shape)))
    if len(shape) == 3:
        sizes, along = (*sizes, 1), (*along, OFF_AXIS)
    if has_batch:
        target = Data((sizes[0], *sizes[2:]), along=(along[0], *along[2:]))
    else:
        target = Data((1,), along=(OFF_AXIS,))
    weight = Data((sizes[axis],), along=(axis,))
    return Form([Data(sizes, along=along), target, weight if draw.given(_WEIGHT) else None])


def class_axis(x: Any, *inputs: Any, **attrs: Any) -> list[int]:
    """The axis of the classes, in a list, as `in_rows` takes it."""
    return [min(x.ndim - 1, 1)]


def in_range(
    x: Array, target: Array, weight: Array | None, ignore_index: int, **attrs: Any
) -> dict[str, Any]:
    """A target is a class, or else it is ignore_index."""
    wide = target.astype(np.int64)
    return {"target": np.where(wide == ignore_index, wide, wide % x.shape[class_axis(x)[0]])}


def _targets(rng: Generator, count: int, classes: int, ignore_index: int, dtype: DType) -> Array:
    """A class for each of `count` rows. Some are ignore_index, or could be mistaken for it."""
    info = np.iinfo(dtype)
    classes = min(classes, info.max + 1)
    targets = patterns.anywhere(rng, count, classes)
    chance = rng.random(count)
    chance[-1] = 1  # the last target stays as it is
    # The classes that ignore_index becomes if it counts from the end, or is cut to a byte.
    alike = rng.choice([ignore_index % classes, ignore_index % 256 % classes], count)
    targets = np.where(chance < 0.25, alike, targets)
    if info.min <= ignore_index <= info.max:
        targets[chance < 0.15] = ignore_index
    return targets


def labelled(pattern: Pattern, sparse: bool = False) -> NewValues:
    """An aim with this pattern in the scores, and with targets and weights to go with it.

    If `sparse`, all targets but a few are ignore_index.
    """

    def aim(rng: Generator, *inputs: Any, ignore_index: int, dtypes: Any, **attrs: Any) -> Any:
        x, target, weight = inputs
        _, target_dtype, weight_dtype = dtypes
        classes, count = x.shape[class_axis(x)[0]], target.size
        changes: dict[Any, Array] = {}
        if weight is not None:
            changes["weight"] = rng.uniform(0.25, 4, weight.shape).astype(weight_dtype)
        if not count:
            return changes
        targets = _targets(rng, count, classes, ignore_index, target_dtype)
        info = np.iinfo(target_dtype)
        if sparse and info.min <= ignore_index <= info.max:
            # Any number of these rows keep their targets, from all to none.
            candidates = [*patterns.anywhere(rng, _FEW, count), count - 1]
            kept = candidates[rng.integers(len(candidates) + 1) :]
            targets = np.where(np.isin(np.arange(count), kept), targets, ignore_index)
        changes["target"] = targets.astype(target_dtype).reshape(target.shape)
        return changes | in_rows(pattern, class_axis)(rng, x, dtypes=dtypes)

    return aim


def visible_losses(
    rng: Generator, *inputs: Any, ignore_index: int, dtypes: Sequence[DType], **attrs: Any
) -> dict[str, Array]:
    """The weighted losses are whole numbers with an exact sum, which each of them changes."""
    x, target, weight = inputs
    x_dtype, target_dtype, weight_dtype = dtypes
    (axis,) = class_axis(x)
    classes = x.shape[axis]
    weights = np.exp2(rng.integers(-2, 2, classes))
    changes = {}
    if target.size:
        targets = _targets(rng, target.size, classes, ignore_index, target_dtype)
        rows = scores.contenders(rng, target.size, classes, x_dtype)
        counted = np.flatnonzero(targets != ignore_index)
        if counted.size:
            terms = patterns.visible_in_means(rng, 1, counted.size, x_dtype)[0].astype(float)
            factors = 1 if weight is None else weights[targets[counted]]
            rows[counted, targets[counted]] = terms / factors
        changes["x"] = np.moveaxis(rows.reshape(np.moveaxis(x, axis, -1).shape), -1, axis)
        changes["target"] = targets.astype(target_dtype).reshape(target.shape)
    if weight is not None:
        changes["weight"] = weights.astype(weight_dtype)
    return changes
