"""The inputs at which a function changes its behaviour, such as the thresholds of a clamp."""

from collections.abc import Iterator

from opcert.reference.tracing.graph import Graph, Node
from opcert.reference.tracing.sources import float_sources, number_in

#: The operators whose numbers are thresholds.
_WITH_THRESHOLDS = {
    *("clamp", "clamp_min", "clamp_max", "hardtanh", "threshold", "minimum", "maximum"),
    *("lt", "le", "gt", "ge", "eq", "ne", "softplus"),
}
#: Where exp overflows in float16 and in float32, and where it underflows.
_EXP = [11.09, 88.72, -87.34, -103.97]
_OWN = {
    **{op: [0.0] for op in ("relu", "leaky_relu", "elu", "abs", "sign", "sqrt", "rsqrt")},
    **{op: [-3.0, 3.0] for op in ("hardswish", "hardsigmoid")},
    **dict.fromkeys(("exp", "expm1", "sigmoid", "silu", "mish", "softplus"), _EXP),
    **{op: [0.0, 1.0] for op in ("log", "floor", "ceil", "trunc")},
    "tanh": [0.0, 5.545, 44.36],  # as (e^2x - 1) / (e^2x + 1), it overflows at half of those
    "round": [0.5, 1.5, 2.5, -0.5],
}


def landmarks_of(graph: Graph) -> list[float]:
    """Each step's, taken back to the inputs through the numbers that scale and shift them."""
    marks = (
        (mark - link.offset) / link.gain
        for node in sorted(graph.nodes, key=lambda node: node.op not in _WITH_THRESHOLDS)
        for mark in _marks(node)
        for link in float_sources(node.first)[:1]
        if link.gain
    )
    return list(dict.fromkeys(marks))


def _marks(node: Node) -> Iterator[float]:
    if node.op in _WITH_THRESHOLDS:
        given = (value for name, value in node.args.items() if name not in ("value", "beta"))
        yield from (number for number in map(number_in, given) if number is not None)
    yield from _OWN.get(node.op, ())
