"""The independent axes of a graph, and whether two graphs do the same to a slice."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from opcert.reference.acceptance.repeats import Repeat
from opcert.reference.tracing.graph import CONSTANT, INPUT, VIEW, WRITE, Graph, Node
from opcert.reference.tracing.independence.steps import tracks_of_operands
from opcert.reference.tracing.independence.track import Dependent, Track
from opcert.reference.tracing.memory import Place
from opcert.specs.dtypes import Shape

#: These arguments only repeat the sizes of a tensor.
_SIZES = ("N", "input_size", "input_sizes")

#: The track of one axis in each node that has it.
_Tracks = dict[Node, Track]


def independent_axes(graph: Graph) -> list[Repeat]:
    """Those that every output has. Each is given as one whole period."""
    first, *others = graph.outputs
    found = []
    for axis, length in enumerate(first.shape):
        candidates = ([k for k, size in enumerate(y.shape) if size == length] for y in others)
        for outputs in product([axis], *candidates) if length > 1 else ():
            with suppress(Dependent):
                tracks = _followed(graph, outputs)
                inputs = {x.first: tracks[x].axis for x in graph.of(INPUT) if x in tracks}
                found += [Repeat(length, length, inputs, outputs)] if inputs else []
                break
    return found


def is_same_on_slices(large: Graph, small: Graph, repeats: Sequence[Repeat]) -> bool:
    """Whether a call on the first periods takes, for each slice, the steps of the large call.

    It does not if the function uses a length, as in `x / len(x)`.
    """
    try:
        return list(_steps_on_a_slice(large, repeats)) == list(_steps_on_a_slice(small, repeats))
    except Dependent:
        return False


def _followed(graph: Graph, output_axes: Sequence[int]) -> _Tracks:
    """Follows one axis back from the outputs. Raises Dependent."""
    tracks: dict[Node, Track | None] = {}

    def note(node: Node, track: Track | None) -> None:
        # A tensor that is both sliced and shared carries values from one slice to another.
        if tracks.setdefault(node, track) != track:
            raise Dependent

    for output, axis in zip(graph.outputs, output_axes, strict=True):
        note(output, Track(axis, output.shape[axis]))
    for node in reversed(graph.nodes):
        track = tracks[node]
        if track and node.op == INPUT:
            if node.shape[track.axis] != track.length:
                raise Dependent
            continue
        sliced = tracks_of_operands(node, track) if track else []
        shared = Counter(node.operands) - Counter(operand for operand, _ in sliced)
        for operand, in_operand in [*sliced, *((operand, None) for operand in shared)]:
            note(operand, in_operand)
    return {node: track for node, track in tracks.items() if track}


def _steps_on_a_slice(graph: Graph, repeats: Sequence[Repeat]) -> Iterator[object]:
    """A description of each step, as it would be if these axes had one slice."""
    if any(len(y.shape) <= one.outputs[k] for k, y in enumerate(graph.outputs) for one in repeats):
        raise Dependent
    longer = (one for one in repeats if graph.outputs[0].shape[one.outputs[0]] > 1)
    axes = [_followed(graph, one.outputs) for one in longer]
    numbers = {node: number for number, node in enumerate(graph.nodes)}

    def tracks_in(node: Node) -> list[Track]:
        return [tracks[node] for tracks in axes if node in tracks]

    def described(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(described, value))
        return numbers[value] if isinstance(value, Node) else repr(value)

    for node in graph.nodes:
        tracks = tracks_in(node)
        yield node.op, node.output, node.dtype, _shape_of_a_slice(node.shape, tracks)
        if node.op == CONSTANT:
            yield _first_slice(node, tracks).tobytes()
            continue
        yield {name: described(x) for name, x in node.args.items() if name not in _SIZES}
        if node.op in (VIEW, WRITE):
            whole, part = node.function.whole, node.function.part
            cuts = [(track.stride_in(whole), track.length) for track in tracks_in(node.first)]
            in_part = tracks if node.op == VIEW else tracks_in(node.args["values"])
            yield _place_of_a_slice(whole, tracks_in(node.first), cuts)
            yield _place_of_a_slice(part, in_part, cuts)
    yield described(graph.outputs)


def _shape_of_a_slice(shape: Shape, tracks: Sequence[Track]) -> Shape:
    sizes = list(shape)
    for track in tracks:
        sizes[track.axis] //= track.length
    return tuple(sizes)


def _first_slice(constant: Node, tracks: Sequence[Track]) -> np.ndarray[Any, Any]:
    values = np.asarray(constant.first)
    for axis, length, inner in sorted(tracks, key=lambda track: -track.inner):
        values = values.compress(np.arange(values.shape[axis]) // inner % length == 0, axis)
    return values


def _place_of_a_slice(
    place: Place, tracks: Sequence[Track], cuts: Sequence[tuple[int, int]]
) -> Place:
    """`cuts` has the stride and the length of each axis that is taken out of the storage."""

    def address(number: int) -> int:
        for stride, length in sorted(cuts, reverse=True):
            number = number // (stride * length) * stride + number % (stride * length)
        return number

    shape = _shape_of_a_slice(place.shape, tracks)
    steps = zip(shape, place.strides, strict=True)
    strides = tuple(address(stride) if size > 1 else 0 for size, stride in steps)
    return Place(shape, strides, address(place.offset))
