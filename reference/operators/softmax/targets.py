"""The shapes and aims of NLLLoss and CrossEntropyLoss.

Their inputs are the scores x, with the C classes on axis 1, a *target* for each row of C scores,
which is the index of its correct class, and perhaps a weight for each class. A row whose target is
`ignore_index` does not count. `patterns.anywhere(rng, count, n)` picks `count` positions below n,
often at an end or at the edge of a tile.
"""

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
    # 2^32 catches a kernel that keeps only 32 bits of the attribute, and so ignores class 0.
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
    """For `valid=`: wrap each target into the range of the classes, unless it is ignore_index."""
    wide = target.astype(np.int64)
    return {"target": np.where(wide == ignore_index, wide, wide % x.shape[class_axis(x)[0]])}


def _targets(rng: Generator, count: int, classes: int, ignore_index: int, dtype: DType) -> Array:
    """A target for each of `count` rows.

    About 15% are ignore_index, if the dtype can represent it. Another 10% are classes that a kernel
    could mistake for it.
    """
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
    """An aim in which the weighted losses are whole numbers that sum exactly in any order.

    So one lost row changes the result. The weights are powers of two, which keeps products exact.
    """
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
