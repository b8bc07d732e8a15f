"""The independent axes of a graph, and whether two graphs do the same to a slice."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from opcert.reference.acceptance.repeats import Repeat
from opcert.reference.tracing.graph import CONSTANT, INPUT, VIEW, WRITE, Graph, Node
from opcert.reference.tracing.independence.steps import tracks_of_operands
from opcert.reference.tracing.independence.track import Dependent, Track
from opcert.reference.tracing.memory import Place
from opcert.specs.dtypes import Shape

#: Arguments that only restate a tensor's sizes. They may differ between a large and a small call.
_SIZES = ("N", "input_size", "input_sizes")

#: The track of one axis in each node that has it.
_Tracks = dict[Node, Track]


def independent_axes(graph: Graph) -> list[Repeat]:
    """The axes of the first output that are independent, and where each lies in the other tensors.

    The period of each `Repeat` is the axis's whole length, so nothing repeats yet.
    """
    found = []
    for axis, length in enumerate(graph.outputs[0].shape):
        if length < 2:
            continue
        with suppress(Dependent):
            outputs: list[int | None] = [axis]
            tracks = _traced_back(graph, outputs)
            while len(outputs) < len(graph.outputs):
                outputs, tracks = _with_next_output(graph, outputs, length)
            if inputs := {x.first: tracks[x].axis for x in graph.of(INPUT) if x in tracks}:
                found.append(Repeat(length, length, inputs, tuple(outputs)))
    return found


def _with_next_output(
    graph: Graph, outputs: Sequence[int | None], length: int
) -> tuple[list[int | None], _Tracks]:
    """Extends `outputs`, which has the axis's position in each output so far, by one more output.

    It tries each axis of that output that has this `length`, and then None, which means that the
    output is shared. Returns the longer list and its tracks. Raises Dependent if nothing fits.
    """
    shape = graph.outputs[len(outputs)].shape
    for axis in (axis for axis, size in enumerate(shape) if size == length):
        with suppress(Dependent):
            return [*outputs, axis], _traced_back(graph, [*outputs, axis])
    return [*outputs, None], _traced_back(graph, [*outputs, None])


def is_same_on_slices(large: Graph, small: Graph, repeats: Sequence[Repeat]) -> bool:
    """Whether a large call computes each slice by the same steps as a small call does.

    `small` is the graph of the same call with each of the `repeats` cut to one period. The two
    differ if the function uses an axis's length, as in `x / len(x)`.
    """
    if [len(y.shape) for y in large.outputs] != [len(y.shape) for y in small.outputs]:
        return False
    # An axis that is cut to length 1 is a single slice already, and needs no tracing.
    longer = [repeat for repeat in repeats if repeat.period > 1]
    try:
        return list(_steps_on_a_slice(large, repeats)) == list(_steps_on_a_slice(small, longer))
    except Dependent:
        return False


def _traced_back(graph: Graph, output_axes: Sequence[int | None]) -> _Tracks:
    """Traces one axis back from the outputs, and returns its track in each node that has it.

    `output_axes` has the axis's position in each of the first outputs, or None for a shared output.
    Raises Dependent.
    """
    tracks: dict[Node, Track | None] = {}  # None marks a shared node

    def note(node: Node, track: Track | None) -> None:
        # A tensor that is both sliced and shared carries values from one slice to another.
        if tracks.setdefault(node, track) != track:
            raise Dependent

    for output, axis in zip(graph.outputs, output_axes, strict=False):
        note(output, None if axis is None else Track(axis, output.shape[axis]))
    for node in filter(tracks.__contains__, reversed(graph.nodes)):
        track = tracks[node]
        if track and node.op == INPUT:
            if node.shape[track.axis] != track.length:  # the axis is merged with another one
                raise Dependent
            continue
        # An operand is shared unless the step gives it a track.
        shared = list(node.operands)
        for operand, in_operand in tracks_of_operands(node, track) if track else ():
            shared.remove(operand)
            note(operand, in_operand)
        for operand in shared:
            note(operand, None)
    return {node: track for node, track in tracks.items() if track}


def _steps_on_a_slice(graph: Graph, repeats: Sequence[Repeat]) -> Iterator[object]:
    """Describes each step as it would be if each of the `repeats` had length 1.

    The descriptions serve only to compare two graphs with `==`.
    """
    axes = [_traced_back(graph, repeat.outputs) for repeat in repeats]
    numbers = {node: number for number, node in enumerate(graph.nodes)}

    def tracks_in(node: Node) -> list[Track]:
        return [tracks[node] for tracks in axes if node in tracks]

    for node in graph.nodes:
        tracks = tracks_in(node)
        yield node.op, node.output, node.dtype, _shape_of_a_slice(node.shape, tracks)
        if node.op == CONSTANT:
            yield _first_slice(node, tracks).tobytes()
            continue
        yield {name: _described(x, numbers) for name, x in node.args.items() if name not in _SIZES}
        if node.op in (VIEW, WRITE):
            # `whole` is where the first operand lies in its storage, and `part` is what is viewed
            # or written. Their strides depend on the lengths, so they are reduced to a slice too.
            whole, part = node.function.whole, node.function.part
            cuts = [(track.stride_in(whole), track.length) for track in tracks_in(node.first)]
            in_part = tracks if node.op == VIEW else tracks_in(node.args["values"])
            yield _place_of_a_slice(whole, tracks_in(node.first), cuts)
            yield _place_of_a_slice(part, in_part, cuts)
    yield _described(graph.outputs, numbers)


def _described(argument: Any, numbers: Mapping[Node, int]) -> Any:
    """An argument in a form that compares across graphs: a node becomes its index in its graph."""
    if isinstance(argument, list | tuple):
        return [_described(item, numbers) for item in argument]
    return numbers[argument] if isinstance(argument, Node) else repr(argument)


def _shape_of_a_slice(shape: Shape, tracks: Sequence[Track]) -> Shape:
    sizes = list(shape)
    for track in tracks:
        sizes[track.axis] //= track.length
    return tuple(sizes)


def _first_slice(constant: Node, tracks: Sequence[Track]) -> np.ndarray[Any, Any]:
    """The values of a constant in slice 0 of every track."""
    values = np.asarray(constant.first)
    for axis, length, inner in sorted(tracks, key=lambda track: -track.inner):
        values = values.compress(np.arange(values.shape[axis]) // inner % length == 0, axis)
    return values


def _place_of_a_slice(
    place: Place, tracks: Sequence[Track], cuts: Sequence[tuple[int, int]]
) -> Place:
    """The shape, strides and offset that a tensor would have if each traced axis had length 1.

    `cuts` has the stride and the length of each of those axes in the storage.
    """

    def address(number: int) -> int:
        """Converts an offset or a stride to the storage without those axes.

        Each block of stride·length elements shrinks to stride elements. With one cut of stride 4
        and length 3, 12 becomes 4 and 13 becomes 5.
        """
        for stride, length in sorted(cuts, reverse=True):
            number = number // (stride * length) * stride + number % (stride * length)
        return number

    shape = _shape_of_a_slice(place.shape, tracks)
    steps = zip(shape, place.strides, strict=True)
    strides = tuple(address(stride) if size > 1 else 0 for size, stride in steps)
    return Place(shape, strides, address(place.offset))
