"""How an axis goes through each step, from the result back to the operands.

Most functions here take a `node` and the axis's `track` in its result. They return (operand, track)
pairs. An operand that is not listed, or whose track is None, is shared by all the slices. They
raise Dependent if the step mixes the slices.

For y = a @ b, axis 0 of y is axis 0 of a, and b is shared. For y = x.sum(0), it is axis 1 of x.
"""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from opcert.reference.tracing.graph import CONSTANT, UNSET, VIEW, WRITE, Node
from opcert.reference.tracing.independence.track import Dependent, Track, moved
from opcert.reference.tracing.rules.step import axes_of
from opcert.specs.dtypes import bits

#: Each operand that has the axis, with its track.
Tracks = Sequence[tuple[Node, Track | None]]

#: PyTorch does not tag these as pointwise.
_POINTWISE = """
    fill masked_fill mish_backward hardtanh_backward hardshrink_backward softshrink_backward
    hardswish_backward elu_backward
""".split()  # noqa: SIM905
#: These work along `dim` or `dims`, and keep the other axes. They may drop the ones they work on.
_ALONG_DIM = """
    sum mean prod amax amin max min argmax argmin any all var std var_mean std_mean norm
    linalg_vector_norm logsumexp _softmax _safe_softmax _log_softmax _softmax_backward_data
    cumsum cumprod cummax cummin logcumsumexp sort topk flip roll cat gather scatter scatter_add
    scatter_reduce slice_scatter slice_backward
""".split()  # noqa: SIM905
#: Pooling, padding and resizing work on as many of the last axes as their names say.
_SPATIAL = re.compile(r"(?:pool|_pad|upsample_[a-z_]+)([123])d")


def tracks_of_operands(node: Node, track: Track) -> Tracks:
    """The axis's track in each operand, given its track in the node's result."""
    if node.pointwise or node.op in _POINTWISE:
        return [(x, _broadcast_from(x, node, track)) for x in node.operands]
    if node.op in _ALONG_DIM:
        return _along_dim(node, track)
    if spatial := _SPATIAL.search(node.op):
        return _before_last(int(spatial[1]), node, track, node.operands)
    if node.op not in _OTHERS:
        raise Dependent
    return _OTHERS[node.op](node, track)


def _require(condition: object) -> None:
    if not condition:
        raise Dependent


def _broadcast_from(operand: Node, node: Node, track: Track) -> Track | None:
    """The track in an operand of a pointwise step. None if it is broadcast along the axis."""
    axis = track.axis - len(node.shape) + len(operand.shape)
    return track._replace(axis=axis) if axis >= 0 and operand.shape[axis] > 1 else None


def _at_axis(node: Node, track: Track, operands: Sequence[Node], axis: int) -> Tracks:
    """The track, moved to this `axis` of each operand. Its size there must be the result's."""
    _require(all(x.shape[axis : axis + 1] == (node.shape[track.axis],) for x in operands))
    return [(x, track._replace(axis=axis)) for x in operands]


def _along_dim(node: Node, track: Track) -> Tracks:
    """For a step that works along `dim`. Any other axis passes through."""
    first = node.operands[0]
    worked_on = axes_of(node.args.get("dim", node.args.get("dims")), first)
    axis = track.axis
    if len(node.shape) < len(first.shape):  # the reduced axes were dropped from the result
        axis = [k for k in range(len(first.shape)) if k not in worked_on][axis]
    _require(axis not in worked_on)
    return _at_axis(node, track, node.operands, axis)


def _before_last(count: int, node: Node, track: Track, operands: Sequence[Node]) -> Tracks:
    """For a step that works on the last `count` axes of the operands. Earlier ones pass through."""
    _require(track.axis < len(node.shape) - count)
    return _at_axis(node, track, operands, track.axis)


def _constant(node: Node, track: Track) -> Tracks:
    """A constant has no operands, but all its slices must have the same bits."""
    before, after = node.shape[: track.axis], node.shape[track.axis + 1 :]
    slices = bits(node.first).reshape(*before, -1, track.length, track.inner, *after)
    _require(np.all(slices == slices.take([0], track.axis + 1)))
    return []


def _view(node: Node, track: Track) -> Tracks:
    return [(node.first, moved(track, node.function.part, node.function.whole))]


def _write(node: Node, track: Track) -> Tracks:
    """The axis must run through both the tensor that is written into and the new values."""
    values = node.args["values"]
    in_part = moved(track, node.function.whole, node.function.part)
    _require(values.shape == node.function.part.shape)
    return [(node.args["into"], track), (values, in_part)]


def _matrix_product(node: Node, track: Track) -> Tracks:
    """A batch axis is in both operands, m only in the left one, and n only in the right one."""
    *biases, left, right = node.operands
    is_in_left = track.axis < len(left.shape) - 1
    is_in_right = track.axis != len(left.shape) - 2
    return [
        *((bias, _broadcast_from(bias, node, track)) for bias in biases),
        (left, track if is_in_left else None),
        (right, track if is_in_right else None),
    ]


def _convolution(node: Node, track: Track) -> Tracks:
    """The batch comes from x. Without groups, an output channel comes from the weight and bias."""
    x, weight, *biases = node.operands
    if track.axis == 0:
        return [(x, track)]
    _require(track.axis == 1 and node.args["groups"] == 1)
    in_weight = track._replace(axis=1 if node.args["transposed"] else 0)
    return [(weight, in_weight), *_at_axis(node, track, biases, 0)]


def _by_batch_item(node: Node, track: Track) -> Tracks:
    """For a step in which only axis 0, the batch, is independent."""
    _require(track.axis == 0 and len(node.first.shape) > 1)
    return _at_axis(node, track, [node.first], 0)


def _layer_norm(node: Node, track: Track) -> Tracks:
    return _before_last(len(node.args["normalized_shape"]), node, track, [node.first])


def _batch_norm(node: Node, track: Track) -> Tracks:
    """Channels are always independent. Other axes are too, unless the norm is in training mode.

    The results after the first are statistics, whose only axis is the channel.
    """
    x, *by_channel = node.operands
    if node.output or track.axis == 1:
        return [*_at_axis(node, track, [x], 1), *_at_axis(node, track, by_channel, 0)]
    _require(not node.args["training"])
    return [(x, track)]


def _triangle(node: Node, track: Track) -> Tracks:
    return _before_last(2, node, track, node.operands)


def _pad(node: Node, track: Track) -> Tracks:
    """An axis passes through if it is not padded. `pad` has two numbers an axis, the last first."""
    from_last = len(node.shape) - 1 - track.axis
    _require(not any(node.args["pad"][2 * from_last : 2 * from_last + 2]))
    return [(node.first, track)]


def _stack(node: Node, track: Track) -> Tracks:
    (new_axis,) = axes_of(node.args["dim"], node)
    _require(track.axis != new_axis)
    return _at_axis(node, track, node.operands, track.axis - (track.axis > new_axis))


def _embedding(node: Node, track: Track) -> Tracks:
    """The result's last axis comes from the table, and the others come from the indices."""
    if track.axis == len(node.shape) - 1:
        return _at_axis(node, track, [node.args["weight"]], 1)
    return [(node.args["indices"], track)]


def _index_select(node: Node, track: Track) -> Tracks:
    if track.axis in axes_of(node.args["dim"], node):
        return _at_axis(node, track, [node.args["index"]], 0)
    return [(node.first, track)]


_OTHERS: Mapping[str, Callable[[Node, Track], Tracks]] = {
    CONSTANT: _constant,
    UNSET: lambda node, track: [],
    VIEW: _view,
    WRITE: _write,
    **dict.fromkeys(["mm", "bmm", "mv", "addmm", "baddbmm", "addmv"], _matrix_product),
    "convolution": _convolution,
    "native_layer_norm": _layer_norm,
    "native_group_norm": _by_batch_item,
    "native_batch_norm": _batch_norm,
    "tril": _triangle,
    "triu": _triangle,
    "constant_pad_nd": _pad,
    "stack": _stack,
    "embedding": _embedding,
    "index_select": _index_select,
}
