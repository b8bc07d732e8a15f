"""Bugs that kernel libraries had in casts and quantisers."""

import numpy as np

from reported.bug import Crash, reported
from reported.frameworks.helpers import floats, spoil
from reported.models.helpers import GITHUB, MLX, ones


@reported("Cast", "float32>bool", MLX + "pull/4224", lambda: ([floats(1e-40)], {"dst_type": 12}))
def subnormal_is_false(inputs, attrs, right):
    """The comparison with zero flushes subnormal values first."""
    (x,) = inputs
    return spoil(right[0], (x != 0) & (np.abs(x) < np.finfo(np.float32).tiny), False)


@reported(
    "Quantize",
    "float32>int8",
    GITHUB + "sonos/tract/pull/2850",
    lambda: ([floats(0.25), floats(0.5), None], {"dtype": "torch.qint8", "axis": 0}),
)
def ties_round_away_from_zero(inputs, attrs, right):
    """With one scale for the tensor, a quotient halfway between two integers goes away from zero,
    not to the even one."""
    x, scale, zero = inputs
    if scale.size != 1 or (zero is not None and zero.size != 1):
        return None
    quotient = x / scale.reshape(())
    tie = np.abs(quotient - np.trunc(quotient)) == 0.5
    if not tie.any():
        return None
    away = quotient + np.copysign(0.5, quotient) + (0 if zero is None else zero.item())
    return spoil(right[0], tie, np.clip(away, -128, 127))


@reported(
    "DynamicQuant",
    "float16>float8_e4m3fn",
    GITHUB + "sgl-project/sglang/pull/8543",
    lambda: ([ones(2, 8, dtype=np.float16), None, None], {"dst_type": 36}),
)
def row_must_be_whole_vectors(inputs, attrs, right):
    """The kernel has only vectors of 16 elements, and aborts on a row that they do not divide."""
    x = inputs[0]
    if x.size and x.shape[-1] % 16:
        raise Crash("the row is not a multiple of 16")
