"""RmsNormGrad and LayerNormGradV3.

Their inputs rstd and mean are the statistics that the forward pass saved for each row. Random ones
would make a call that never occurs, so `_statistics` replaces them by ones that fit x.

A *row* is the elements that are normalised together: the last axes of x, which gamma has too. rstd
is the reciprocal of a row's standard deviation. The aims are those of the forward pass
(`hard_rows`), with a dy added.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Data, Draw, Form, Real, operator, total
from opcert.reference.definition import NewValues
from opcert.reference.domain.patterns import anywhere
from opcert.reference.domain.rows import Aim
from opcert.reference.operators.norms.aims import FILLER, axes_of_gamma, hard_rows, ordinary
from opcert.reference.operators.norms.shapes import over_rows, x_and_row
from opcert.reference.primitives.norms import norm_gradients
from opcert.specs.dtypes import Array, DType, Shape

#: The least and the greatest epsilon that the forward pass may have had.
_EPSILONS = 1e-12, 1.0
#: The positions of the inputs of a forward pass.
_FORWARD_X, _FORWARD_GAMMA = 0, 1


def _statistics(x: Array, rstd: Array, axes: int, centred: bool) -> dict[str, Any]:
    """For `valid=`: an rstd, and if `centred` a mean, that a forward pass on x could have saved.

    The given rstd is clipped to the range of 1/√(variance + epsilon) over `_EPSILONS`. A row has
    the last `axes` axes of x. `centred` is True for a layer norm, and False for an RMS norm.
    """
    if not x.size:
        return {}
    rows = x.reshape(-1, prod(x.shape[-axes:])).astype(float)
    centre = rows.mean(-1, keepdims=True) if centred else np.zeros(1)
    variance = np.square(rows - centre).mean(-1).reshape(rstd.shape)
    most, least = (1 / np.sqrt(variance + epsilon) for epsilon in _EPSILONS)
    saved = {"rstd": np.nan_to_num(abs(rstd.astype(float))).clip(least, most)}
    if centred:
        saved["mean"] = centre.reshape(rstd.shape)
    return saved


def _with_gradient(aim: Aim) -> NewValues:
    """Turn an aim of the forward pass into one for its gradient.

    x and gamma get the forward aim's values. In dy, a few rows and columns are so large that losing
    one of them exceeds the bound of any sum.
    """

    def backward(
        rng: Generator, dy: Array, x: Array, *others: Any, dtypes: Sequence[DType], **attrs: Any
    ) -> dict[str, Any]:
        # The inputs after dy and x are rstd, the mean if it is a layer norm, and gamma.
        rstd, gamma = others[0], others[-1]
        forward = aim(rng, x, gamma, dtypes=[dtypes[1], dtypes[-1]], epsilon=1e-6)
        if not x.size:
            return {"gamma": forward[_FORWARD_GAMMA]}
        shape = x.size // gamma.size, gamma.size
        factors = np.outer(*(_emphasis(rng, length) for length in shape))
        dy = (ordinary(rng, shape, factors.dtype) * factors).astype(dtypes[0]).reshape(x.shape)
        rstd = np.exp2(rng.uniform(0, 12, rstd.shape))  # `valid` lowers it to fit each row
        return {"dy": dy, "x": forward[_FORWARD_X], "rstd": rstd, "gamma": forward[_FORWARD_GAMMA]}

    return backward


def _emphasis(rng: Generator, length: int) -> Array:
    """`length` factors: four large ones, each about 1/16 of the total of all the small ones.

    The large ones are the first, the last, and two anywhere.
    """
    large = np.sqrt(max(length / 16, 1))
    factors = np.full(length, 1 / large, np.float32)
    factors[[0, -1, *anywhere(rng, 2, length)]] = large
    return factors


_FORWARD_AIMS = hard_rows(axes_of_gamma(_FORWARD_GAMMA), weights=[_FORWARD_GAMMA])
_AIMS = {name: _with_gradient(aim) for name, aim in _FORWARD_AIMS.items()}


def _saved_shape(x: Shape, row: Shape) -> Shape:
    """The shape of a saved mean or rstd: that of x, with size 1 on the axes of a row."""
    return x[: -len(row)] + (1,) * len(row)


def _rms_gradient_form(shape: Shape, draw: Draw) -> Form:
    """dy, x, rstd and gamma. rstd comes with or without its axes of size 1."""
    x, row = x_and_row(shape, draw)
    saved = draw.pick("rstd", [_saved_shape(x, row), x[: -len(row)] or (1,)])
    return Form([Data(x), Data(x), Data(saved, along=tuple(range(len(saved)))), Data(row)])


@operator(
    "RmsNormGrad",
    shapes=over_rows(_rms_gradient_form),
    outputs=2,
    aims=_AIMS,
    valid=lambda dy, x, rstd, gamma: _statistics(x, rstd, gamma.ndim, centred=False),
    filler=FILLER,
)
def rms_norm_grad(dy: Real, x: Real, rstd: Real, gamma: Real) -> tuple[Real, Real]:
    """dx = (g - z·mean(g·z))·rstd and dgamma = Σ dy·z over the rows, where g = dy·gamma and z =
    x·rstd. The steps may be in any order, in float32. rstd is one that RmsNorm could have given,
    with or without its unit axes. Open: dx in rows where some order may overflow.
    """
    return norm_gradients(dy, x, rstd.reshape(_saved_shape(x.shape, gamma.shape)), None, gamma)


#: Values of output_mask: all three outputs, and each choice of one or two.
_ALL = [True] * 3
_SOME = [
    [True, False, False],
    [False, True, False],
    [True, True, False],
    [False, False, True],
    [True, False, True],
    [False, True, True],
]


def _layer_gradient_form(shape: Shape, draw: Draw) -> Form:
    """dy, x, rstd, mean and gamma. One case in three asks for only some of the outputs."""
    x, row = x_and_row(shape, draw)
    saved = Data(_saved_shape(x, row))
    wants_all = draw.pick("outputs", ["all", "all", "some"]) == "all"
    some = draw.pick("output mask", _SOME)
    mask = _ALL if wants_all else some
    absent = tuple(k for k, wanted in enumerate(mask) if not wanted)
    return Form(
        [Data(x), Data(x), saved, saved, Data(row)],
        attrs={"output_mask": mask},
        absent_outputs=absent,
    )


@operator(
    "LayerNormGradV3",
    shapes=over_rows(_layer_gradient_form),
    attrs={"output_mask": Attr(_ALL)},
    outputs=3,
    aims=_AIMS,
    valid=lambda dy, x, rstd, mean, gamma, **attrs: _statistics(x, rstd, gamma.ndim, centred=True),
    filler=FILLER,
)
def layer_norm_grad(
    dy: Real, x: Real, rstd: Real, mean: Real, gamma: Real, output_mask: list[bool]
) -> tuple[Real, Real, Real]:
    """As RmsNormGrad with z = (x - mean)·rstd, and with mean(g)·rstd taken from dx. pd_beta is Σ dy
    over the rows. A call leaves out the outputs that output_mask does not ask for.
    """
    pd_beta = total(dy, range(x.ndim - gamma.ndim)).reshape(gamma.shape)
    return *norm_gradients(dy, x, rstd, mean, gamma), pd_beta
