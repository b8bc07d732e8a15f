"""The shapes and values of the RMS norms that quantise.

Their inputs are x, or two addends, and then gamma, two scales, two zero points and beta.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Data, Draw, Form
from opcert.reference.domain.rows import Aim
from opcert.reference.operators.norms.aims import FILLER, axes_of_gamma, hard_rows
from opcert.reference.operators.norms.shapes import x_and_row
from opcert.reference.operators.quantisation.aims import (
    Quantiser,
    powers_of_four,
    ties,
    varied_gains,
)
from opcert.reference.operators.quantisation.nonfinite import made_finite
from opcert.reference.operators.quantisation.targets import target_of
from opcert.specs.dtypes import Array, DType, Shape, is_float, limits

#: The positions of inputs. They count from the end, so they hold for one addend and for two.
_GAMMA, _SCALES1, _SCALES2, _POINTS1, _POINTS2, _BETA = range(-6, 0)
#: The positions of outputs. The third is rstd, or the sum if the operator adds.
_Y2, _RSTD, _SUM, _RESULT = 1, 2, 2, 3


def _form(shape: Shape, draw: Draw, may_be_per_tensor: bool) -> Form:
    """The scales and zero points have gamma's shape, or one element. y2 needs scales2."""
    x, row = x_and_row(shape, draw)
    specs = draw.entry.inputs
    scales = Data(draw.pick("scales", [row, (1,)]) if may_be_per_tensor else row)
    addends = len(specs) + _GAMMA  # all the inputs before gamma
    inputs: list[Data | None] = [Data(x)] * addends
    inputs += [Data(row), scales, scales, scales, scales, Data(row)]
    for i in range(len(specs) + _SCALES2, len(specs)):  # from scales2 on, they are optional
        inputs[i] = inputs[i] if draw.given(i) else None
    # Some entries have zero_points2 and no scales2. Only they get one without the other.
    if specs[_SCALES2] and not inputs[_SCALES2]:
        inputs[_POINTS2] = None
    return Form(inputs, absent_outputs=() if inputs[_SCALES2] else (_Y2,))


def _with_output_switch(form: Form, name: str, output: int, present: bool) -> Form:
    """The form with the attribute `name`, which says whether the output at `output` is present."""
    absent = form.absent_outputs if present else (*form.absent_outputs, output)
    return replace(form, attrs={name: present}, absent_outputs=absent)


def rms_form(shape: Shape, draw: Draw) -> Form:
    return _form(shape, draw, may_be_per_tensor=True)


def rms_form_with_rstd(shape: Shape, draw: Draw) -> Form:
    form = rms_form(shape, draw)
    return _with_output_switch(form, "output_rstd", _RSTD, draw.pick("output_rstd", [True, False]))


def add_form(shape: Shape, draw: Draw) -> Form:
    return _form(shape, draw, may_be_per_tensor=False)


def add_form_with_result(shape: Shape, draw: Draw) -> Form:
    """If the entry's sum is optional, a call has either that or the norm's result.

    The result then comes with one scale for the whole tensor, and with no bias and no y2.
    """
    form, total = add_form(shape, draw), draw.entry.outputs[_SUM]
    if total and not total.optional:
        return _with_output_switch(
            form, "output_res", _RESULT, draw.pick("output_res", [True, False])
        )
    if not draw.pick("output_res", [False, True]):
        return _with_output_switch(form, "output_res", _RESULT, False)
    x, single = form.inputs[0], Data((1,))
    assert isinstance(x, Data)
    point = single if form.inputs[_POINTS1] else None
    inputs = [x, x, Data(x.shape[-1:]), single, None, point, None, None]
    return Form(inputs, attrs={"output_res": True}, absent_outputs=(_Y2, _SUM))


def aims(addends: int) -> dict[str, Aim]:
    """The norms' hard rows, with scales that spread the results over the output's range."""
    gamma, beta = addends, addends + _BETA - _GAMMA  # their positions from the start
    rows = hard_rows(axes_of_gamma(gamma), addends, weights=[gamma, beta])

    def aim(
        name: str, rng: Generator, *inputs: Any, dtypes: Sequence[DType], **attrs: Any
    ) -> dict[int, Any]:
        quantiser = Quantiser(target_of(attrs["dst_type"]), power=-1 if attrs["div_mode"] else 1)
        values = rows.get(name, rows[FILLER])(rng, *inputs, dtypes=dtypes, **attrs)
        values = {i - len(inputs): new for i, new in values.items()}  # counted from the end
        shape = inputs[_SCALES1].shape
        exact = name == "ties"
        for i in _SCALES1, _SCALES2:
            if inputs[i] is not None:
                gains = powers_of_four(rng, shape) if exact else varied_gains(rng, shape)
                gains = gains if exact else gains * quantiser.reach / 4
                values[i] = quantiser.scales(gains, dtypes[i])
        for i in _POINTS1, _POINTS2:
            if inputs[i] is not None:
                values[i] = quantiser.zero_points(rng, shape, dtypes[i], whole=exact)
        if exact:
            _put_ties(rng, values, quantiser)
        elif name == "tiny scales":
            _shrink_scales(values, quantiser)
        return {i + len(inputs): new for i, new in values.items()}

    names = FILLER, "sparse rows", "constant rows", "variance near epsilon", "large squares"
    return {name: partial(aim, name) for name in (*names, "ties", "tiny scales")}


def _put_ties(rng: Generator, values: dict[int, Array], quantiser: Quantiser) -> None:
    """A norm is exact only where it is 0. So gamma is 0, and beta or a zero point is the tie."""
    gamma = values[_GAMMA]
    values[_GAMMA] = np.where(rng.random(gamma.shape) < 0.25, gamma, np.zeros_like(gamma))
    if _BETA in values:
        gains = values[_SCALES1].astype(float) ** quantiser.power
        values[_BETA] = (ties(rng, gamma.shape, quantiser) / gains).astype(gamma.dtype)
        return
    for i in _POINTS1, _POINTS2:
        if i in values and is_float(values[i].dtype):
            values[i] = ties(rng, values[i].shape, quantiser).astype(values[i].dtype)


def _shrink_scales(values: dict[int, Array], quantiser: Quantiser) -> None:
    """Makes the scales tiny by a power of two, which gamma and beta make up for."""
    factor = max(16 * limits(values[_GAMMA].dtype).tiny, 2.0**-100)
    weights = factor**-quantiser.power
    for i, by in (_SCALES1, factor), (_SCALES2, factor), (_GAMMA, weights), (_BETA, weights):
        if i in values:
            values[i] = (values[i].astype(float) * by).astype(values[i].dtype)


def mostly_finite(addends: int) -> Callable[..., dict[int, Array]]:
    """Only a few rows have NaN or infinities, no parameter has any, and no divisor is 0."""

    def valid(*inputs: Any, div_mode: bool, **attrs: Any) -> dict[int, Array]:
        changes = {}
        for i, old in enumerate(inputs):
            if old is None or not is_float(old.dtype):
                continue
            new = made_finite(old, inputs[_GAMMA].size if i < addends else 0)
            if div_mode and i - len(inputs) in (_SCALES1, _SCALES2) and not new.all():
                new = np.where(new == 0, 1, new)
            if new is not old:
                changes[i] = new
        return changes

    return valid
