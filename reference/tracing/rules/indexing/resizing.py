"""Linear and cubic interpolation, and their gradients. Images are resized one axis at a time.

Along one axis, each output is a weighted sum of a few neighbouring inputs, which are its *taps*.
For example, a linear output at the coordinate 2.25 is 0.75·x[2] + 0.25·x[3]. A kernel rounds the
coordinate, so the weights carry error, and an output may get one more tap of tiny weight.
"""

from collections.abc import Iterator
from math import frexp, prod
from typing import Any, NamedTuple

import numpy as np

from opcert.reference.arithmetic.combining import where
from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.reductions import total, total_into
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.step import Step, rule
from opcert.specs.dtypes import Array, Shape

_OPS = "upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d"
#: PyTorch's constant in Keys's cubic.
_A = -0.75
#: The roundings in a coordinate, scale·(i + 0.5) - 0.5, where the scale may itself be the
#: reciprocal of a rounded number.
_COORDINATE_ROUNDINGS = 4
#: The absolute error of a linear weight, in u. It admits the form a + t·(b - a).
_LINE_ERROR = 4
#: The same for a cubic weight. The polynomial has six steps, whose results are below 6 in
#: magnitude. Each step's error is then multiplied at most twice by a distance, which is at most 2.
_CUBIC_ERROR = 48
#: The steepest slope of `_cubic`, at the distance 0.6. It converts a coordinate's error to a
#: weight's.
_CUBIC_SLOPE = 1.35


class _Taps(NamedTuple):
    """For each output along one axis, the inputs that it is a weighted sum of."""

    axis: int
    #: A row of input positions for each output. Unused entries are -1.
    places: Array
    weights: Real
    #: Marks the weights that may be 0.
    vanishing: Array

    def weighted(self, x: Real) -> Real:
        """Each tap times its weight. The last two axes of x are (output, tap).

        Open: a + t·(b - a) may overflow or be ∞ - ∞, or a kernel may skip a NaN of weight 0.
        """
        unsure = (4 * np.abs(x.value) >= x.precision.max) | (np.isnan(x.value) & self.vanishing)
        return where(self.places < 0, 0, (x * self.weights).open_where(unsure))


def _cubic(t: Array) -> Array:
    """The weight of an input at the distance t."""
    near = ((_A + 2) * t - (_A + 3)) * t * t + 1
    far = _A * (((t - 5) * t + 8) * t - 4)
    return np.asarray(np.select([t <= 1, t < 2], [near, far], 0))


def _taps(step: Step, sizes: Shape, outputs: Shape, corners: bool, scales: Any) -> Iterator[_Taps]:
    """The taps of each spatial axis, for an input of shape `sizes` and a result of `outputs`.

    `corners` is PyTorch's `align_corners`. The axes that shrink come first, so that no intermediate
    is larger than both the input and the output.
    """
    factors = dict(enumerate(scales, start=2))  # after the batch and the channels
    for axis in sorted(factors, key=lambda axis: outputs[axis] / sizes[axis]):
        yield _taps_along(step, axis, sizes[axis], outputs[axis], corners, factors[axis])


def _taps_along(step: Step, axis: int, n: int, m: int, corners: bool, factor: Any) -> _Taps:
    """The taps of an axis with n inputs and m outputs. `factor` is its scale factor, or None."""
    is_cubic = "cubic" in step.node.op
    u, exact = step.precision.u, step.precision.exact.type
    reach = 2 if is_cubic else 1  # an input at this distance or more has weight 0
    # `at` is where each output lies among the inputs.
    i = np.arange(m, dtype=exact)[:, None]
    if corners:
        scale = exact(n - 1) / (m - 1) if m > 1 else 0.0
        at = scale * i
    else:
        scale = 1 / exact(factor) if factor else exact(n) / m
        at = scale * (i + 0.5) - 0.5
    if not is_cubic:
        at = np.maximum(at, 0)
    # With a scale that is a power of two, the coordinates are exact.
    is_power_of_two = frexp(scale)[0] == 0.5
    at_error = 0 if is_power_of_two else _COORDINATE_ROUNDINGS * u * (abs(at) + 1)

    # List the inputs around each coordinate, and drop the columns that no output can reach.
    places = np.floor(at).astype(int) + np.arange(-reach, reach + 2)
    places = places[:, (abs(places - at) <= reach + at_error).any(0)]
    distance = abs(places - at)
    if is_cubic:
        weights = _cubic(distance)
        error = _CUBIC_SLOPE * at_error + _CUBIC_ERROR * u
    else:
        weights = np.maximum(1 - distance, 0)
        error = at_error + _LINE_ERROR * u
    real = Real(weights, step.precision).within(lambda error: error, error)
    # Some of PyTorch's kernels copy an axis that keeps its size, whatever its scale is.
    real = real.open_where(n == m > 1 and scale != 1)
    # A tap outside the image reads the nearest edge.
    places = np.where(distance <= reach + at_error, places.clip(0, n - 1), -1)
    return _Taps(axis, places, real, abs(weights) <= error)


@rule(*_OPS)
def interpolate(step: Step, x: Node, output_size: Any, align_corners: bool, **scales: Any) -> Real:
    y = step.real(x)
    terms_in_all = 1
    for taps in _taps(step, x.shape, step.node.shape, align_corners, scales.values()):
        terms = taps.weighted(y.swapaxes(taps.axis, -1)[..., taps.places])
        y = total(terms, -1).squeeze(-1).swapaxes(taps.axis, -1)
        terms_in_all *= taps.places.shape[1]
    return _with_underflows(y, terms_in_all)


def _with_underflows(y: Real, terms: int) -> Real:
    """Adds one underflow error for each of the `terms` and each spatial axis.

    A kernel may add the terms of all axes in one sum, where each term has a product for each axis.
    """
    return y.within(lambda: terms * (y.ndim - 2) * y.precision.underflow)


@rule(*(f"{op}_backward" for op in _OPS))
def interpolate_backward(
    step: Step, grad: Node, output_size: Any, input_size: Any, align_corners: bool, **scales: Any
) -> Real:
    """Each output's gradient, times each weight, is added to the input of that tap."""
    axes = list(_taps(step, step.node.shape, grad.shape, align_corners, scales.values()))
    # A kernel may add the terms of all axes in one long sum, which has at most `most` terms.
    most = prod(np.bincount(taps.places[taps.places >= 0]).max(initial=0) for taps in axes)
    y = step.real(grad).within_roundings(most)
    for taps in reversed(axes):
        terms = taps.weighted(y.swapaxes(taps.axis, -1)[..., None])
        terms = terms.reshape(*terms.shape[:-2], taps.places.size)
        y = total_into(terms, taps.places.ravel(), input_size[taps.axis]).swapaxes(taps.axis, -1)
    return _with_underflows(y, most)
