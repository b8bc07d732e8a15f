"""The shapes of the tensors in a list, and of the operands that go with it."""

from collections.abc import Sequence
from enum import Enum

from opcert.reference import Data, Draw, Form, Scalar, Shapes
from opcert.reference.domain.forms import MAX_RANK, OFF_AXIS
from opcert.specs.dtypes import Shape

#: No Foreach operator of CANN takes a longer list.
MOST_TENSORS = 256
#: The lowest and highest rank of the main shape. Kernels see a tensor as flat, so more axes would
#: only repeat cases.
RANKS = (0, 4)
#: The sizes of the tensors in a long list, which repeat in this order. They lie on both sides of
#: CANN's block of 32 bytes. There are 7, a prime, so the cycle does not line up with a kernel's
#: batches of tensors. `_WITH_GAPS` includes an empty tensor.
_ASSORTED = (1, 2, 17, 3, 8, 1, 33)
_WITH_GAPS = (3, 0, 17, 1, 8, 2, 33)


class Role(Enum):
    """What an input of a Foreach operator holds."""

    LIST = "a list of tensors"
    SCALAR = "one number for all tensors"
    SCALARS = "one number for each tensor"

    @classmethod
    def named(cls, name: str) -> "Role":
        """The role of an input in the notation of table.py."""
        if name.endswith("*"):
            return cls.LIST
        return cls.SCALARS if name == "scalars" else cls.SCALAR


def tensors(shape: Shape, draw: Draw) -> list[Data]:
    """Pick the shapes of the tensors in one list.

    "one":   a single tensor, of the main shape.
    "short": a tensor of the main shape, and one other.
    "long":  if the main shape is (n,) with n from 1 to 1024, n small tensors, but at most 256.
             Otherwise three tensors: one of the main shape, and one empty if the backend takes it.
    """
    main = Data(shape)
    length = draw.pick("list", ["one", "short", "long"])
    if length == "one":
        return [main]
    if length == "long" and len(shape) == 1 and 0 < shape[0] <= 4 * MOST_TENSORS:
        count = min(shape[0], MOST_TENSORS)
        # A launch that skips empty tensors may miscount where the next one starts.
        sizes = draw.pick("assortment", [_ASSORTED, _WITH_GAPS if draw.degenerate else _ASSORTED])
        return [_unrelated(sizes[k % len(sizes)]) for k in range(count)]
    # `draw.degenerate` says whether the backend takes empty tensors and tensors with no axes.
    half = Data(tuple((size + 1) // 2 for size in shape))
    single = _unrelated() if draw.degenerate else _unrelated(1)
    empty = _unrelated(3, 0) if draw.degenerate else _unrelated(1, 1)
    deep = _unrelated(*(1,) * (MAX_RANK - 2), 2, 3)
    if length == "short":
        return draw.pick("sizes", [[half, main], [main, deep], [main, main]])
    return draw.pick("gaps", [[empty, main, single], [single, empty, main], [main, half, empty]])


def _unrelated(*shape: int) -> Data:
    """A tensor whose sizes do not follow from the main shape."""
    return Data(shape, along=(OFF_AXIS,) * len(shape))


def lists_with(roles: Sequence[Role]) -> Shapes:
    """The shape family for inputs of these roles. All lists of a call have the same shapes."""

    def form(shape: Shape, draw: Draw) -> Form:
        listed = tensors(shape, draw)
        inputs: list[Data | list[Data]] = []
        for role, spec in zip(roles, draw.entry.inputs, strict=True):
            if role is Role.LIST:
                inputs.append(listed)
            elif spec and spec.dynamic:  # a scalar, which a call then has once for each tensor
                inputs.append([_unrelated(1)] * len(listed))
            else:
                inputs.append(
                    Scalar((len(listed) if role is Role.SCALARS else 1,), along=(OFF_AXIS,))
                )
        return Form(inputs)

    return Shapes(form, ranks=RANKS)
