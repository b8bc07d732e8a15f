"""The recorded steps of one call of a function, as a graph with a `Node` for each tensor."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from opcert.specs.dtypes import DType, Shape

# The steps that are not ATen operators.
INPUT = "input"
#: A tensor whose values depend on no other node, as `torch.ones` gives.
CONSTANT = "constant"
#: A tensor that nothing has been written to, as `torch.empty` gives.
UNSET = "unset"
#: Another arrangement of a tensor's memory, such as a slice, a transpose or a reshape.
VIEW = "view"
#: A write to a part of a tensor.
WRITE = "write"
#: A step that cannot be followed. Its argument `why` names it.
OPAQUE = "opaque"
#: These steps pass values on unchanged, except for a change of dtype.
COPIES = frozenset({VIEW, "clone", "_to_copy"})
# Groups of ATen operators, for finding patterns in a graph.
CONTRACTIONS = frozenset({"mm", "bmm", "mv", "dot", "addmm", "baddbmm", "addmv", "convolution"})
SOFTMAXES = frozenset({"_softmax", "_safe_softmax"})
#: The gradients of the negative log-likelihood.
LIKELIHOODS = "nll_loss_backward", "nll_loss2d_backward"
#: The steps that attention may take between the product of queries and keys, and the softmax.
SCORING = COPIES | {"add", "sub", "mul", "div", "tanh", "where", "masked_fill"}
SUMS = frozenset({"add", "sub", "rsub"})
LOGARITHMS = frozenset({"log", "log1p", "log2", "log10"})


class CannotFollow(Exception):
    """The function took a step that opcert has no bounds for. The message names it."""


@dataclass(eq=False, repr=False)
class Node:
    """One tensor that one step gave."""

    #: The operator's name, without its overload.
    op: str
    #: The arguments, by their names in the operator's schema, with a node in place of each tensor.
    args: dict[str, Any]
    shape: Shape
    dtype: DType
    #: The ATen overload. For a VIEW or a WRITE, a function that does the step on NumPy arrays.
    function: Any = None
    #: Which of the operator's results it is.
    output: int = 0
    #: Each element depends only on the elements that broadcast to it.
    pointwise: bool = False
    #: The step belongs to autograd's backward pass, or depends on a step that does.
    is_backward: bool = False
    #: The later nodes that have this one as an operand.
    users: list["Node"] = field(default_factory=list)

    def __post_init__(self) -> None:
        #: The nodes among the arguments, and in those arguments that are lists.
        self.operands: list[Node] = []
        for value in self.args.values():
            items = value if isinstance(value, list | tuple) else [value]
            self.operands += [item for item in items if isinstance(item, Node)]
        self.is_backward |= any(operand.is_backward for operand in self.operands)
        #: False if the node is made from constants alone.
        self.depends_on_inputs: bool = self.op == INPUT or any(
            o.depends_on_inputs for o in self.operands
        )

    @property
    def first(self) -> Any:
        """The first argument, which schemas call `self` or `input`.

        For an INPUT it is the position among the inputs, and for a CONSTANT the array of values.
        """
        return next(iter(self.args.values()))

    @property
    def is_intermediate(self) -> bool:
        """Whether a later step computes with this tensor, and does not only copy it out."""
        return any(user.op not in COPIES or user.is_intermediate for user in self.users)

    def comes_from(self, ops: Collection[str], through: Collection[str] = COPIES) -> "Node | None":
        """This node or its nearest ancestor whose operator is in `ops`. None if there is none.

        The search passes only through operators in `through`. For y = exp(x).T,
        `y.comes_from(["exp"])` gives the node of the exp, since a view is among the COPIES.
        """
        return _nearest(self, ops, through, "operands")

    def goes_into(self, ops: Collection[str], through: Collection[str] = COPIES) -> "Node | None":
        """As `comes_from`, but searches the later steps, and never gives this node itself."""
        found = (_nearest(user, ops, through, "users") for user in self.users)
        return next(filter(None, found), None)


def _nearest(start: Node, ops: Collection[str], through: Collection[str], way: str) -> Node | None:
    """A breadth-first search along the attribute `way`, which is "operands" or "users"."""
    waiting = [start]
    for node in waiting:
        if node.op in ops:
            return node
        if node.op in through:
            waiting += [other for other in getattr(node, way) if other not in waiting]
    return None


class Graph:
    """The steps of one call. Making one raises CannotFollow if an output needs an OPAQUE step."""

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Node], reads_values: bool) -> None:
        """`nodes` are in the order in which they were made."""
        needed = set(outputs)
        for node in reversed(nodes):
            if node in needed:
                needed.update(node.operands)
        #: Only those that the outputs need.
        self.nodes = [node for node in nodes if node in needed]
        self.outputs = outputs
        #: The function looked at its inputs' values, so other values may lead to other steps.
        self.reads_values = reads_values
        for node in self.nodes:
            for operand in node.operands:
                operand.users.append(node)
        opaque = [node.args["why"] for node in self.of(OPAQUE)]
        if opaque:
            raise CannotFollow("; ".join(dict.fromkeys(opaque)))

    def after(self, starts: Collection[Node]) -> list[Node]:
        """These nodes and all that are made from them, in order."""
        reached = set(starts)
        for node in self.nodes:
            if not reached.isdisjoint(node.operands):
                reached.add(node)
        return [node for node in self.nodes if node in reached]

    def of(self, *ops: str) -> Iterator[Node]:
        """The nodes of these operators, in order."""
        return (node for node in self.nodes if node.op in ops)
