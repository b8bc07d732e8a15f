"""SoftmaxV2, LogSoftmaxV2 and ScaledMaskedSoftmaxV2.

A *score* is an element of the softmax's input. Each aim fills the rows of x with a pattern of
scores from domain/scores.py. In the filler, "contenders", a few scores share most of the weight.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Data, Draw, Form, Real, Shapes, operator, softmax, where
from opcert.reference.domain import scores
from opcert.reference.domain.rows import Axes, Pattern, in_rows
from opcert.reference.operators.shared.cann import fixed_attrs
from opcert.reference.operators.shared.shapes import with_four_axes, with_units
from opcert.reference.operators.softmax.axes import along_axes, axes_of
from opcert.reference.primitives.softmax import log_softmax
from opcert.specs.dtypes import Array, DType, Shape
from opcert.specs.entry import Entry

_AIMS = {name: in_rows(pattern, axes_of) for name, pattern in scores.PATTERNS.items()}
# ScaledMaskedSoftmaxV2's mask: its position among the inputs, and the score that it puts in.
_MASK = 1
_MASKED_SCORE = -10000


def _widens(entry: Entry) -> bool:
    """The value of half_to_float: whether the output has another dtype than the input."""
    return len(set(entry.dtypes)) > 1


@operator(
    "SoftmaxV2",
    shapes=along_axes(inputs=1),
    attrs={"axes": Attr([-1]), "half_to_float": Attr(_widens), "dim": Attr(-1)},
    aims=_AIMS,
    filler="contenders",
    masks=["x"],
)
def softmax_v2(x: Real, axes: Axes, half_to_float: bool, dim: int) -> Real:
    """exp(x - max) / Σ exp(x - max) over the axes, or over dim in an entry that has no axes. The
    maximum may be found first or as the sum runs. -∞ gives exactly 0. A row with NaN or +∞, or with
    nothing but -∞, is NaN.
    """
    return softmax(x, axes_of(axes=axes, dim=dim))


@operator(
    "LogSoftmaxV2",
    shapes=along_axes(inputs=1),
    attrs={"axes": Attr([-1])},
    aims=_AIMS,
    filler="contenders",
    masks=["logits"],
)
def log_softmax_v2(logits: Real, axes: Axes) -> Real:
    """(x - max) - log Σ exp(x - max) over the axes, with the sum bounded as in SoftmaxV2. The error
    may not grow with the maximum, as that of x - (max + log Σ) does.
    """
    return log_softmax(logits, axes_of(axes=axes))


def _with_a_mask(shape: Shape, draw: Draw) -> Form:
    """x and the mask have four axes, and the mask may broadcast along the first two."""
    units = draw.per_axis("broadcast", [(0, 1)] * (len(shape) - 2) + [(0, 0)] * 2)
    x_shape, along = with_four_axes(shape)
    mask_shape, _ = with_four_axes(with_units(shape, units))
    mask = Data(mask_shape, along=along) if draw.given(_MASK) else None
    return Form([Data(x_shape, along=along), mask])


def _masked(
    pattern: Pattern, rng: Generator, x: Array, mask: Any, dtypes: Sequence[DType], **attrs: Any
) -> dict[str, Array]:
    """An aim for ScaledMaskedSoftmaxV2: x·scale has the pattern, and the mask hides some scores."""
    if not x.size:
        return {}
    rows = in_rows(pattern, axes_of)(rng, x, dtypes=dtypes)[0]
    changes = {"x": (rows.astype(float) / (attrs["scale"] or 1)).astype(dtypes[0])}
    if mask is not None:
        changes["mask"] = scores.hidden_places(rng, mask.shape)
    return changes


def _refuses_triu_mask(entry: Entry) -> str | None:
    fixed = fixed_attrs(entry).get("fixed_triu_mask")
    return "CANN does not define fixed_triu_mask = true" if fixed else None


@operator(
    "ScaledMaskedSoftmaxV2",
    shapes=Shapes(_with_a_mask, ranks=(2, 4)),
    attrs={
        "scale": Attr(1.0, 0.125, 0.3, -2.0, 0.0, magnitudes=(1e-2, 1e2)),
        "fixed_triu_mask": Attr(False),
    },
    aims={name: partial(_masked, pattern) for name, pattern in scores.PATTERNS.items()},
    filler="contenders",
    refuses=_refuses_triu_mask,
    masks=["x"],
)
def scaled_masked_softmax(x: Real, mask: Array | None, scale: float, fixed_triu_mask: bool) -> Real:
    """SoftmaxV2 of x·scale along the last axis, with -10,000 in place of each score where the mask
    is true. So a row that is wholly masked is uniform. Open: rows whose greatest score is so large
    that its rounding passes 1.
    """
    masked = np.broadcast_to(False if mask is None else mask, x.shape)
    # A kernel may fold log2(e) into the scale, which rounds both of them and their product.
    return softmax(where(masked, _MASKED_SCORE, x * scale).within_roundings(3), -1)
