"""Finding a first set of sizes that the reference takes. Other sizes are tried from there."""

from math import prod
from typing import NamedTuple

from opcert.conformance.pairs.calling.convention import Convention
from opcert.conformance.pairs.calling.functions import summary_of
from opcert.conformance.pairs.calling.plain import PlainCalls
from opcert.reference.domain.axes import BATCH, Point
from opcert.specs.dtypes import Shape
from opcert.specs.errors import InputError

#: The numbers of axes to try for `...`. The first that works is used for the start. 0 comes last,
#: because a call with batch axes shows more about the reference.
_BATCH_RANKS = (1, 2, 3, 0)
_BATCH_AXIS_SIZE = 2
#: Every dimension is tried at each of these sizes in turn, until a tensor exceeds _MOST_ELEMENTS.
_SIZES = (4, 8, 16, 64, 96, 256)
_MOST_ELEMENTS = 1 << 20


class Start(NamedTuple):
    """The first sizes at which the reference ran without raising."""

    point: Point
    #: The numbers of batch axes that the reference takes at these sizes, in ascending order.
    batch_ranks: list[int]


def find_start(calls: PlainCalls) -> Start:
    """Calls the reference on placeholders of growing sizes, until it accepts some.

    Raises InputError if the reference takes none of the sizes that are tried.
    """
    signature = calls.signature
    ranks = _BATCH_RANKS if BATCH in signature.allowed else (0,)
    failures: list[tuple[list[Shape], Exception]] = []
    for size in _SIZES:
        sizes = {
            name: allowed.at_least(max(size, 2 * allowed.low))
            for name, allowed in signature.allowed.items()
            if name != BATCH
        }
        valid = []
        for rank in ranks:
            point = Point((_BATCH_AXIS_SIZE,) * rank, sizes)
            shapes = signature.shapes(point)
            try:
                calls.results(Convention(signature), shapes, calls.dtype, scalars={})
                valid.append(point)
            except Exception as error:
                failures.append((shapes, error))
        if valid:
            return Start(valid[0], sorted(len(point.batch) for point in valid))
        if max(map(prod, shapes)) > _MOST_ELEMENTS:
            break
    shapes, cause = failures[0]
    inputs = zip(signature.tensors, calls.dtypes(calls.dtype), shapes, strict=True)
    tensors = ", ".join(f"{x.name} {dtype}{list(shape)}" for x, dtype, shape in inputs)
    raise InputError(f"the reference raises on {tensors}, and on other sizes: {summary_of(cause)}")
