"""Finds *landmarks*: input values at which a function changes its behaviour, as at a threshold."""

from collections.abc import Iterator

from opcert.reference.tracing.graph import Graph, Node
from opcert.reference.tracing.sources import float_sources, number_in

#: The operators whose numeric arguments are thresholds.
_WITH_THRESHOLDS = {"clamp", "clamp_min", "clamp_max", "hardtanh", "threshold", "softplus"}
_WITH_THRESHOLDS |= {"minimum", "maximum", "lt", "le", "gt", "ge", "eq", "ne"}
#: Where exp overflows in float16 and in float32, where it becomes subnormal in float32, and where
#: it rounds to 0.
_EXP = [11.09, 88.72, -87.34, -103.97]
#: The landmarks that an operator has whatever its arguments are.
_FIXED = {
    **{op: [0.0] for op in ("relu", "leaky_relu", "elu", "abs", "sign", "sqrt", "rsqrt")},
    **{op: [-3.0, 3.0] for op in ("hardswish", "hardsigmoid")},
    **dict.fromkeys(("exp", "expm1", "sigmoid", "silu", "mish", "softplus"), _EXP),
    **{op: [0.0, 1.0] for op in ("log", "floor", "ceil", "trunc")},
    "tanh": [0.0, 5.545, 44.36],  # as (e^2x - 1) / (e^2x + 1), it overflows at 11.09/2, 88.72/2
    "round": [0.5, 1.5, 2.5, -0.5],
}


def landmarks_of(graph: Graph) -> list[float]:
    """The input values that bring some step to one of its landmarks, thresholds first.

    For relu(2·x - 1), relu's landmark 0 is reached at x = 0.5.
    """
    marks = []
    thresholds_first = sorted(graph.nodes, key=lambda node: node.op not in _WITH_THRESHOLDS)
    for node in thresholds_first:
        for mark in _marks(node):
            sources = float_sources(node.first)
            if sources and sources[0].gain:
                marks.append((mark - sources[0].offset) / sources[0].gain)
    return list(dict.fromkeys(marks))


def _marks(node: Node) -> Iterator[float]:
    """The landmarks of one step, as values of its own first operand."""
    if node.op in _WITH_THRESHOLDS:
        # `value` is a replacement and `beta` a factor. Any other number is a threshold.
        given = (value for name, value in node.args.items() if name not in ("value", "beta"))
        yield from (number for number in map(number_in, given) if number is not None)
    yield from _FIXED.get(node.op, ())
