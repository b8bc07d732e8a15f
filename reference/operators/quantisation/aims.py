"""Values that are hard to quantise, made backwards from the results that they are to give.

A quantiser rounds x·gain + zero point into its *target*, which is a narrow dtype such as int8. The
*gain* is the scale, its reciprocal or its square, depending on the operator. To get the tie 2.5
with a gain of 4 and no zero point, an aim sets x to 0.625.

`ends(dtype)` is a dtype's least and greatest finite value, and `noise` is random from -1 to 1.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from opcert.reference.domain.rows import Aim
from opcert.reference.operators.quantisation.formulas import ends
from opcert.reference.operators.shared.values import noise
from opcert.specs.dtypes import Array, DType, Shape, is_float, limits, spacing

#: The name of the aim that gives the values of the cases that test a shape.
FILLER = "whole range"
#: The limit of `Quantiser.reach`, which is the greatest float8_e4m3fn. If results were spread more
#: widely, a zero point would be too small to change them.
_WIDEST = 448
#: The positions of the inputs, which Quantize and AscendQuantV2 name differently.
_X, _SCALES, _ZERO_POINTS = 0, 1, 2


class Quantiser(NamedTuple):
    """What an aim needs to know of an operator, which gives x·scale^power + zero point.

    `target` is the output's dtype. `power` is 1 if the scale multiplies, -1 if it divides, and 2 if
    it multiplies twice.
    """

    target: DType
    power: int

    @property
    def centre(self) -> float:
        """The middle of the target's range: 0, or 128 for uint8."""
        return float(np.ceil(sum(ends(self.target)) / 2))

    @property
    def reach(self) -> float:
        """How far from the centre ordinary results lie: 127 for int8, and at most `_WIDEST`."""
        return min(ends(self.target)[1] - self.centre, _WIDEST)

    def scales(self, gains: Array, dtype: DType) -> Array:
        """The scales that multiply x by these gains."""
        return np.asarray(np.copysign(abs(gains) ** (1 / self.power), gains)).astype(dtype)

    def zero_points(self, rng: Generator, shape: Shape, dtype: DType, whole: bool) -> Array:
        """Zero points near the centre, which are whole numbers if `whole`."""
        points = np.clip(self.centre + rng.uniform(-20, 20, shape), *ends(dtype))
        return np.asarray(np.rint(points) if whole else points).astype(dtype)


def varied_gains(rng: Generator, shape: Shape) -> Array:
    """Gains from 1/2 to 2, with every digit in use. One in eight is negative."""
    return np.asarray(np.exp2(noise(rng, shape)) * np.where(rng.random(shape) < 1 / 8, -1, 1))


def powers_of_four(rng: Generator, shape: Shape) -> Array:
    """Gains whose scales are exact, whether they multiply, divide or are squared."""
    return np.asarray(4.0 ** rng.integers(-1, 3, shape))


def whole_range(rng: Generator, shape: Shape, quantiser: Quantiser) -> Array:
    """Results over the target's whole range, and a little past both ends."""
    return noise(rng, shape) * (1.1 * quantiser.reach) + quantiser.centre


def ties(rng: Generator, shape: Shape, quantiser: Quantiser) -> Array:
    """Results that are values of the target, or exactly halfway between two.

    For a float target, they are spread over all its exponents.
    """
    if not is_float(quantiser.target):
        return np.asarray(np.rint(2 * whole_range(rng, shape, quantiser)) / 2)
    info = limits(quantiser.target)
    size = np.exp2(rng.uniform(np.log2(info.least) - 1, np.log2(info.max), shape))
    half = spacing(size, quantiser.target) / 2
    return np.asarray(np.copysign(np.rint(size / half) * half, noise(rng, shape)))


def both_limits(rng: Generator, shape: Shape, quantiser: Quantiser) -> Array:
    """Results that test saturation.

    Three quarters are within two steps of an end of the target's range. The rest exceed it by a
    factor of up to 2^26, which would wrap an int16 or an int32.
    """
    low, high = ends(quantiser.target)
    step = spacing(np.array(high), quantiser.target) if is_float(quantiser.target) else 1
    side = noise(rng, shape)
    near = np.where(side < 0, low, high) + np.rint(4 * noise(rng, shape)) * step / 2
    far = np.copysign(high * np.exp2(26 * rng.random(shape)), side)
    return np.where(abs(side) < 0.75, near, far)


def tiny_gains(
    rng: Generator, shape: Shape, quantiser: Quantiser, dtypes: Sequence[DType]
) -> Array:
    """The gains that come from very small scales. `dtypes` are those of x and of the scales.

    The scales are about as small as they can be while they and x stay within their dtypes' ranges.
    """
    x, scale = map(limits, dtypes)
    spread = np.exp2(rng.uniform(0, 8, shape))
    # A scale that divides gives a huge gain and a tiny x. One that multiplies does the opposite.
    if quantiser.power < 0:
        return np.asarray(spread / max(x.tiny, scale.tiny) / 4)
    return np.asarray(spread * max(2 * quantiser.reach / x.max, scale.least**quantiser.power))


def hard_results(quantiser_of: Callable[..., Quantiser]) -> dict[str, Aim]:
    """Aims for an operator whose inputs are x, scales and zero points along an `axis`.

    Each draws the results that it wants, and then solves for x. `quantiser_of(**attrs)` describes
    the operator.
    """
    results = {
        FILLER: whole_range,
        "ties": ties,
        "both limits": both_limits,
        "tiny scales": whole_range,
    }

    def aim(
        name: str, rng: Generator, *inputs: Any, dtypes: Sequence[DType], axis: int, **attrs: Any
    ) -> dict[int, Any]:
        x, scales, points = inputs
        x_dtype, scales_dtype, points_dtype = dtypes
        quantiser = quantiser_of(**attrs)
        exact = name in ("ties", "both limits")  # these results must not be blurred by rounding
        if name == "tiny scales":
            gains = tiny_gains(rng, scales.shape, quantiser, [x_dtype, scales_dtype])
        elif exact:
            gains = powers_of_four(rng, scales.shape)
        else:
            # Gains of 12 to 48, so that an x of a few units covers the range of int8.
            gains = 24 * varied_gains(rng, scales.shape)
        if name == "both limits":  # a wider target needs a larger gain, to keep x within float16
            target_bits = 8 * quantiser.target.itemsize
            gains = gains * 4.0 ** (target_bits // 3)
        scales = quantiser.scales(gains, scales_dtype)
        changes = {_SCALES: scales}

        wanted = results[name](rng, x.shape, quantiser)
        if points is not None:
            points = quantiser.zero_points(rng, points.shape, points_dtype, whole=exact)
            if exact and is_float(quantiser.target):  # most are 0, or x would need too many digits
                points = np.where(rng.random(points.shape) < 0.25, points, 0 * points)
            changes[_ZERO_POINTS] = points
            wanted = wanted - along_axis(axis, x.ndim, points.astype(np.float32))
        x = wanted / along_axis(axis, x.ndim, scales.astype(float) ** quantiser.power)
        # If x stays in float64, opcert rounds it and moves half of its elements by 1 ULP. So exact
        # results, such as ties, are also tested from just above and just below.
        return {_X: x if exact else x.astype(x_dtype)} | changes

    return {name: partial(aim, name) for name in results}


def along_axis(axis: int, rank: int, parameter: Any) -> Any:
    """Scales or zero points, reshaped to broadcast along this axis of x. None stays None."""
    if parameter is None:
        return None
    shape = [1] * rank
    shape[axis] = parameter.size
    return parameter.reshape(shape)
