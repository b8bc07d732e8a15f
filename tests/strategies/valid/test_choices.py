"""Answers to a shape family's questions carry over to another shape."""

import pytest

from opcert.strategies.valid.choices import Choice, ChoiceKind, Chosen


@pytest.mark.parametrize(
    "axes, answer, dropped, left",
    [(3, 2, 0, 1), (3, -1, 0, -1), (3, -3, 2, -2), (3, -1, 2, -1), (4, 3, 0, 2), (4, -4, 2, -3)],
)
def test_an_axis_keeps_its_place_when_another_is_dropped(axes, answer, dropped, left):
    """Of a main shape of rank 3. With 4 axes, the answer is where a new one goes."""
    chosen = Chosen(Choice("axis", ChoiceKind.AXIS, ((-axes, axes - 1),)), (answer,))
    assert chosen.without_axis(dropped) == (left,)
