"""Finds the steps of a graph that mix elements, and says which elements each of them mixes.

Such a step is a *site*: a reduction or a contraction, for which aims.py has hard values. A *row* is
the elements of an operand that go into one result.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from math import prod

from opcert.reference.domain.rows import rows_of
from opcert.reference.tracing.graph import CONTRACTIONS, SOFTMAXES, Graph, Node
from opcert.reference.tracing.rules.step import axes_of
from opcert.reference.tracing.sources import Ancestor, ancestors, number_in
from opcert.specs.dtypes import Array


class ReductionKind(Enum):
    """What a reduction computes, which decides its hard values. PREFIX is a cumulative sum."""

    SUM = auto()
    MEAN = auto()
    PREFIX = auto()
    PRODUCT = auto()
    GREATEST = auto()
    LEAST = auto()
    NORM = auto()
    SOFTMAX = auto()


_KINDS = {
    ReductionKind.SUM: ["sum"],
    ReductionKind.MEAN: ["mean"],
    ReductionKind.PREFIX: ["cumsum"],
    ReductionKind.PRODUCT: ["prod", "cumprod"],
    ReductionKind.GREATEST: ["amax", "max", "argmax", "topk", "sort", "cummax"],
    ReductionKind.LEAST: ["amin", "min", "argmin", "cummin"],
    ReductionKind.NORM: ["var", "std", "var_mean", "std_mean", "norm", "linalg_vector_norm"],
    ReductionKind.SOFTMAX: [*SOFTMAXES, "_log_softmax", "logsumexp", "logcumsumexp"],
}
_KIND_OF = {op: kind for kind, ops in _KINDS.items() for op in ops}
_USUAL_EPSILON = 1e-6
#: An added constant counts as a norm's epsilon only if it is below this.
_LARGEST_EPSILON = 1e-2

#: Rearranges an array that has the operand's shape into a matrix with one row for each reduction.
Rows = Callable[[Array], Array]


@dataclass(frozen=True)
class Reduction:
    kind: ReductionKind
    node: Node
    rows: Rows


@dataclass(frozen=True)
class Contraction:
    node: Node
    first: Node
    second: Node
    #: For `first` and `second`. A row runs along k, or along a convolution's input channels.
    rows: tuple[Rows, Rows]
    #: The number of spatial positions in a convolution's filter.
    taps: int = 1


def _along(axes: tuple[int, ...], array: Array) -> Array:
    """Rows that run along these axes."""
    rows = rows_of(array, axes)
    return rows.reshape(-1, rows.shape[-1])


def _in_rows(count: int, array: Array) -> Array:
    return array.reshape(count, -1)


def _in_groups(groups: int, array: Array) -> Array:
    """Rows along the channels of each group."""
    return _along((2,), array.reshape(len(array), groups, array.shape[1] // groups, -1))


def reductions(graph: Graph) -> Iterator[Reduction]:
    """Each step that reduces, scans or normalises rows that are not empty."""
    for node in graph.nodes:
        args = node.args
        x = node.operands[0] if node.operands else node
        if not prod(x.shape):
            continue
        if node.op == "native_group_norm":
            count = args["N"] * args["group"]
            yield Reduction(ReductionKind.NORM, node, partial(_in_rows, count))
        elif node.op == "native_layer_norm":
            axes = tuple(range(-len(args["normalized_shape"]), 0))
            yield Reduction(ReductionKind.NORM, node, partial(_along, axes))
        elif node.op == "native_batch_norm" and args["training"]:
            yield Reduction(ReductionKind.NORM, node, partial(_along, (0, *range(2, len(x.shape)))))
        elif "max_pool" in node.op and not node.op.endswith("backward"):
            yield Reduction(ReductionKind.GREATEST, node, partial(_along, (-1,)))
        elif kind := _KIND_OF.get(node.op):
            axes = axes_of(args.get("dim"), x)
            yield Reduction(_purpose(kind, x), node, partial(_along, axes))


def _purpose(kind: ReductionKind, x: Node) -> ReductionKind:
    """The kind of a reduction, judged also by its operand x.

    A sum or a mean of exponentials counts as a softmax, and one of squares as a norm.
    """
    if kind not in (ReductionKind.SUM, ReductionKind.MEAN):
        return kind
    if x.comes_from(["exp"]):
        return ReductionKind.SOFTMAX
    return ReductionKind.NORM if any(ancestor.is_squared for ancestor in ancestors(x)) else kind


def contractions(graph: Graph) -> Iterator[Contraction]:
    """Each matrix product or convolution whose operands are not empty."""
    for node in graph.of(*CONTRACTIONS):
        if not all(prod(operand.shape) for operand in node.operands):
            continue
        if node.op == "convolution":
            x, weight = node.args["input"], node.args["weight"]
            groups, taps = node.args["groups"], prod(weight.shape[2:])
            filters: Rows = partial(_along, (1,))
            if node.args["transposed"]:
                filters = partial(_transposed_filters, groups)
            yield Contraction(node, x, weight, (partial(_in_groups, groups), filters), taps)
        else:
            first, second = node.operands[-2:]
            inner = -2 if len(second.shape) > 1 else -1
            rows = partial(_along, (-1,)), partial(_along, (inner,))
            yield Contraction(node, first, second, rows)


def _transposed_filters(groups: int, array: Array) -> Array:
    """Rows along the input channels, which a transposed convolution's weight has first."""
    return _in_groups(groups, array[None])


def scores_of(softmax: Node) -> Ancestor | None:
    """The matrix product that a softmax is taken of, if there is one."""
    products = CONTRACTIONS - {"convolution", "mv", "dot", "addmv"}
    return next(
        (ancestor for ancestor in ancestors(softmax.first) if ancestor.node.op in products), None
    )


def epsilon_of(graph: Graph) -> float:
    """A guess at the epsilon that the function adds to a variance.

    It is the first small `eps` argument, or else the first small constant that is added.
    """
    numbers = [node.args.get("eps") for node in graph.nodes]
    numbers += [number_in(node.args["other"]) for node in graph.of("add")]
    return next((n for n in numbers if n and 0 < n < _LARGEST_EPSILON), _USUAL_EPSILON)
