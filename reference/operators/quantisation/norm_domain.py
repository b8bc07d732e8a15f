"""The shapes and values of the RMS norms that quantise.

Their inputs begin with the *addends*: x alone, or x1 and x2, whose sum is normalised. The same six
parameters follow in each operator, and `_Positions` lists them. The outputs begin with y1, which
is quantised by scales1 and zero_points1, and y2, by scales2 and zero_points2.

A `Quantiser` (aims.py) describes the quantising step. Its *target* is the output's dtype. A *gain*
is the factor that a scale amounts to: the scale itself, or with div_mode its reciprocal. `reach` is
about half of the target's range. A *tie* lies halfway between two values of the target.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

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

# The positions of the optional outputs. The third is rstd, or the sum if the operator adds.
_Y2 = 1
_RSTD = _SUM = 2
_RESULT = 3  # the norm before it is quantised


class _Positions(NamedTuple):
    """Where the parameters stand among an operator's inputs."""

    gamma: int
    scales1: int
    scales2: int
    zero_points1: int
    zero_points2: int
    beta: int

    @classmethod
    def after(cls, addends: int) -> "_Positions":
        """The positions in an operator that has this many addends before its parameters."""
        return cls(*range(addends, addends + len(cls._fields)))


def _form(shape: Shape, draw: Draw, addends: int, may_be_per_tensor: bool) -> Form:
    """The inputs of any of these norms. The output y2 is absent if scales2 is.

    The scales and zero points have gamma's shape, or if `may_be_per_tensor`, sometimes one element.
    """
    at = _Positions.after(addends)
    x, row = x_and_row(shape, draw)
    gamma = Data(row)
    scales1 = Data(draw.pick("scales", [row, (1,)]) if may_be_per_tensor else row)
    scales2 = scales1 if draw.given(at.scales2) else None
    zero_points1 = scales1 if draw.given(at.zero_points1) else None
    zero_points2 = scales1 if draw.given(at.zero_points2) else None
    beta = gamma if draw.given(at.beta) else None
    # zero_points2 is left out along with scales2, except in an entry that never has a scales2.
    if draw.entry.inputs[at.scales2] and not scales2:
        zero_points2 = None
    inputs = [*[Data(x)] * addends, gamma, scales1, scales2, zero_points1, zero_points2, beta]
    return Form(inputs, absent_outputs=() if scales2 else (_Y2,))


def _with_output_switch(form: Form, name: str, output: int, present: bool) -> Form:
    """The form with the attribute `name`, which says whether the output at `output` is present."""
    absent = form.absent_outputs if present else (*form.absent_outputs, output)
    return replace(form, attrs={name: present}, absent_outputs=absent)


def rms_form(shape: Shape, draw: Draw) -> Form:
    """The shape family of RmsNormQuantV2."""
    return _form(shape, draw, addends=1, may_be_per_tensor=True)


def rms_form_with_rstd(shape: Shape, draw: Draw) -> Form:
    """The shape family of RmsNormQuantV3, which may also give rstd."""
    form = rms_form(shape, draw)
    return _with_output_switch(form, "output_rstd", _RSTD, draw.pick("output_rstd", [True, False]))


def add_form(shape: Shape, draw: Draw) -> Form:
    """The shape family of AddRmsNormQuant."""
    return _form(shape, draw, addends=2, may_be_per_tensor=False)


def add_form_with_result(shape: Shape, draw: Draw) -> Form:
    """The shape family of AddRmsNormQuantV2, which may also give the norm before it is quantised.

    That output is called the *result*. If the entry marks the sum as optional, a call gives either
    the sum or the result. With the result, it has one scale for all of x, no bias and no y2.
    """
    form = add_form(shape, draw)
    sum_output = draw.entry.outputs[_SUM]
    if sum_output and not sum_output.optional:
        has_result = draw.pick("output_res", [True, False])
        return _with_output_switch(form, "output_res", _RESULT, has_result)
    if not draw.pick("output_res", [False, True]):
        return _with_output_switch(form, "output_res", _RESULT, present=False)

    x1, x2, _, _, _, zero_points1, _, _ = form.inputs
    assert isinstance(x1, Data)
    gamma = Data(x1.shape[-1:])
    scales1 = Data((1,))
    zero_points1 = scales1 if zero_points1 else None
    inputs = [x1, x2, gamma, scales1, None, zero_points1, None, None]
    return Form(inputs, attrs={"output_res": True}, absent_outputs=(_Y2, _SUM))


def aims(addends: int) -> dict[str, Aim]:
    """The aims: rows that are hard to normalise, with scales that spread y over its range.

    Two more aims, "ties" and "tiny scales", test the quantising. They have the filler's rows.
    """
    at = _Positions.after(addends)
    norm_aims = hard_rows(axes_of_gamma(at.gamma), addends, weights=[at.gamma, at.beta])

    def aim(
        name: str, rng: Generator, *inputs: Any, dtypes: Sequence[DType], **attrs: Any
    ) -> dict[int, Any]:
        quantiser = Quantiser(target_of(attrs["dst_type"]), power=-1 if attrs["div_mode"] else 1)
        norm_aim = norm_aims.get(name, norm_aims[FILLER])
        values = norm_aim(rng, *inputs, dtypes=dtypes, **attrs)
        shape = inputs[at.scales1].shape
        wants_ties = name == "ties"
        for scales in at.scales1, at.scales2:
            if inputs[scales] is None:
                continue
            if wants_ties:
                gains = powers_of_four(rng, shape)
            else:  # normalised values are mostly within ±4, so these gains fill the target's range
                gains = varied_gains(rng, shape) * quantiser.reach / 4
            values[scales] = quantiser.scales(gains, dtypes[scales])
        for points in at.zero_points1, at.zero_points2:
            if inputs[points] is not None:
                values[points] = quantiser.zero_points(rng, shape, dtypes[points], whole=wants_ties)
        if wants_ties:
            _put_ties(rng, values, at, quantiser)
        elif name == "tiny scales":
            _shrink_scales(values, at, quantiser)
        return values

    of_norms = FILLER, "sparse rows", "constant rows", "variance near epsilon", "large squares"
    return {name: partial(aim, name) for name in (*of_norms, "ties", "tiny scales")}


def _put_ties(
    rng: Generator, values: dict[int, Array], at: _Positions, quantiser: Quantiser
) -> None:
    """Change `values` in place, so that most results are ties or exact values of the target.

    A norm is exact only where it is 0. So most of gamma becomes 0, and the tie comes from beta, or
    else from the zero points.
    """
    gamma = values[at.gamma]
    values[at.gamma] = np.where(rng.random(gamma.shape) < 0.25, gamma, np.zeros_like(gamma))
    if at.beta in values:
        gains = values[at.scales1].astype(float) ** quantiser.power
        values[at.beta] = (ties(rng, gamma.shape, quantiser) / gains).astype(gamma.dtype)
        return
    for points in at.zero_points1, at.zero_points2:
        old = values.get(points)
        if old is not None and is_float(old.dtype):
            values[points] = ties(rng, old.shape, quantiser).astype(old.dtype)


def _shrink_scales(values: dict[int, Array], at: _Positions, quantiser: Quantiser) -> None:
    """Make the scales in `values` tiny, and rescale gamma and beta to keep the same results."""
    # Near the smallest normal value of gamma's dtype, but no smaller than 2^-100.
    shrink = max(16 * limits(values[at.gamma].dtype).tiny, 2.0**-100)
    make_up = shrink**-quantiser.power
    factors = {at.scales1: shrink, at.scales2: shrink, at.gamma: make_up, at.beta: make_up}
    for position, factor in factors.items():
        if position in values:
            old = values[position]
            values[position] = (old.astype(float) * factor).astype(old.dtype)


def mostly_finite(addends: int) -> Callable[..., dict[int, Array]]:
    """Make the `valid=` function.

    It leaves NaN and infinities in only a few rows of the addends, and in no parameter. It also
    replaces a scale of 0 by 1 if scales divide.
    """
    at = _Positions.after(addends)

    def valid(*inputs: Any, div_mode: bool, **attrs: Any) -> dict[int, Array]:
        changes = {}
        for position, old in enumerate(inputs):
            if old is None or not is_float(old.dtype):
                continue
            if position < addends:
                new = made_finite(old, row_length=inputs[at.gamma].size)
            else:
                new = made_finite(old)
            is_divisor = div_mode and position in (at.scales1, at.scales2)
            if is_divisor and not new.all():
                new = np.where(new == 0, 1, new)
            if new is not old:
                changes[position] = new
        return changes

    return valid
