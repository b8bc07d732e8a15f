"""The axes along which a softmax or its gradient is taken."""

from typing import Any

from opcert.reference import Data, Draw, Form, Shapes
from opcert.reference.domain.rows import Axes
from opcert.reference.operators.shared.shapes import ANY_RANK
from opcert.specs.dtypes import Shape


def along_axes(inputs: int, attribute: str = "axes") -> Shapes:
    """A shape family: `inputs` tensors of the main shape, and a list of axes in `attribute`.

    Most lists have just one axis. An entry that has `dim` in place of that attribute gets one axis.
    """

    def form(shape: Shape, draw: Draw) -> Form:
        rank, tensors = len(shape), [Data(shape)] * inputs
        axis = draw.axis("along", rank)
        listed = {attr.name for attr in draw.entry.attrs}
        if "dim" in listed and attribute not in listed:
            return Form(tensors, attrs={"dim": axis % rank})
        more = draw.pick("more axes", [*["none"] * 6, "one", "all"])
        count = {"none": 0, "one": min(1, rank - 1), "all": rank - 1}[more]
        others = [(axis + 1 + k) % rank for k in range(count)]
        return Form(tensors, attrs={attribute: [axis, *others]})

    return Shapes(form, ranks=ANY_RANK)


def axes_of(*inputs: Any, axes: Axes = (), axis: Axes = (), dim: int = -1, **others: Any) -> Axes:
    """The axes of a softmax, from the attribute `axes`, `axis` or `dim`. By default, the last."""
    if dim != -1:
        return [dim]
    return list(axes or axis or [-1])
