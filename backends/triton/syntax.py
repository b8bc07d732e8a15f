"""Gives Python's syntax, inside a kernel, the meaning that Triton's compiler gives it.

The interpreter leaves syntax to Python, where any tensor of several elements counts as true. So
`a and b` would give `b`, and `min(a, b)` one whole operand, where the compiler works elementwise. A
loop's counter would be a Python int, which has no `.to`, and whose `//` rounds differently.

So before the interpreter compiles a kernel's syntax tree, each such construct is rewritten into a
call of one of the `_Meanings`:

    a and b     becomes  _opcert_meanings.and_or(False, lambda: a, lambda: b)
    min(a, b)   becomes  _opcert_meanings.min_or_max(min, a, b)
"""

import ast
import inspect
import operator
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import reduce
from types import FunctionType
from typing import Any

from opcert.backends.triton.internals import Patch, Private, language

#: The global under which a rewritten kernel finds its `_Meanings`.
_MEANINGS = "_opcert_meanings"
#: What the interpreter runs in place of each function of Triton's language, by the `id` of that.
replacements: dict[int, Any] = {}
#: True during an atomic that is a statement of its own, and so is no wait for another program.
is_result_dropped = ContextVar("is_result_dropped", default=False)


def patches() -> list[Patch]:
    return [
        Private.COMPILE_TREE.wrapped_by(_compile_tree),
        # Start with an empty cache, since a kernel that ran unpatched is cached with Python's
        # meanings.
        Private.REWRITTEN_KERNELS.replaced_by({}),
    ]


def _compile_tree(original: Any, rewriter: Any, tree: ast.AST) -> Any:
    rewriter.fn.__globals__[_MEANINGS] = _Meanings()
    function = original(rewriter, ast.fix_missing_locations(_Rewriter().visit(tree)))
    # The tree is compiled as if at the top of its file, where a closure's variables are globals.
    if enclosing := inspect.getclosurevars(rewriter.fn).nonlocals:
        names = {**function.__globals__, **enclosing}
        inner = FunctionType(function.__code__, names, argdefs=function.__defaults__)
        inner.__annotations__ = function.__annotations__
        return inner
    return function


def as_tensor(value: Any) -> Any:
    """A number becomes a scalar of the compiler's type for it. Anything else stays as it is."""
    tl = language()
    if isinstance(value, float):
        return tl.full((), value, tl.float32)
    if isinstance(value, bool):
        return tl.full((), value, tl.int1)
    if isinstance(value, int):
        return tl.full((), value, tl.int32 if -(2**31) <= value < 2**31 else tl.int64)
    return value


def steps_to_run(steps: range) -> Iterable[int]:
    """All the steps of a loop. thinning.py replaces this."""
    return steps


class _Rewriter(ast.NodeTransformer):
    """Turns each construct whose meaning differs into a call of one of the `_Meanings`."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        is_or = ast.Constant(isinstance(node.op, ast.Or))
        return _call("and_or", node, is_or, *map(_delayed, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _call("negated", node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        return _call("conditional", node, node.test, _delayed(node.body), _delayed(node.orelse))

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.targets[0], ast.Tuple):
            node.value = _call("unpacked", node.value, node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if getattr(node.func, "id", None) in ("min", "max"):
            _redirect(node, "min_or_max")
        else:
            node.func = _call("patched", node.func, node.func)
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        name = _last_name(node.value.func) if isinstance(node.value, ast.Call) else None
        self.generic_visit(node)
        if name and name.startswith("atomic_") and isinstance(node.value, ast.Call):
            _redirect(node.value, "dropping_result")
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        is_value = node.attr == "value" and isinstance(node.ctx, ast.Load)
        return _call("value_of", node, node.value) if is_value else node

    def visit_For(self, node: ast.For) -> ast.AST:
        is_range = isinstance(node.iter, ast.Call) and _last_name(node.iter.func) == "range"
        self.generic_visit(node)
        if is_range and isinstance(node.iter, ast.Call):
            _redirect(node.iter, "counters")
        return node


def _last_name(node: ast.expr) -> str | None:
    """The name `range`, for both `range` and `tl.range`."""
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _meaning(name: str) -> ast.expr:
    return ast.Attribute(ast.Name(_MEANINGS, ast.Load()), name, ast.Load())


def _call(meaning: str, replaced: ast.expr, *arguments: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(_meaning(meaning), list(arguments), []), replaced)


def _redirect(call: ast.Call, meaning: str) -> None:
    """Turn `f(x)` into `meaning(f, x)`."""
    call.args.insert(0, call.func)
    call.func = _meaning(meaning)


def _delayed(node: ast.expr) -> ast.expr:
    """`lambda: node`, for an operand that may not be evaluated at all."""
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), node)


class _Meanings:
    """Each construct as the compiler means it. With no tensor operand, that is as in Python."""

    def patched(self, function: Any) -> Any:
        """The function that a call means. A kernel may know one of Triton's by another name."""
        return replacements.get(id(function), function)

    def dropping_result(self, function: Any, /, *args: Any, **kwargs: Any) -> None:
        # A user's own function of such a name may use the results of the atomics inside it.
        token = is_result_dropped.set(not hasattr(function, "fn"))
        try:
            function(*args, **kwargs)
        finally:
            is_result_dropped.reset(token)

    def value_of(self, constant: Any) -> Any:
        """`constant.value`. The compiler wraps each constant in a `tl.constexpr`."""
        return getattr(constant, "value", constant)

    def and_or(self, is_or: bool, *operands: Callable[[], Any]) -> Any:
        """`a and b` or `a or b`, elementwise for masks. Each operand comes as a lambda."""
        masks = []
        for operand in operands:
            value = operand()
            if _is_mask(value):
                masks.append(value)
            elif bool(value) == is_or:  # a true constant decides an `or`, and a false one an `and`
                return value
        if not masks:
            return value
        return reduce(operator.or_ if is_or else operator.and_, masks)

    def negated(self, value: Any) -> Any:
        return ~value if _is_mask(value) else not value

    def conditional(self, test: Any, body: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """`a if test else b`. If the test is a tensor, a number in the result becomes one too."""
        value = body() if test else otherwise()
        return as_tensor(value) if isinstance(test, language().tensor) else value

    def unpacked(self, values: Any) -> list[Any]:
        """The right side of `a, b = ...`, with each number as a tensor."""
        return [as_tensor(value) for value in values]

    def min_or_max(self, function: Any, *operands: Any, **options: Any) -> Any:
        tl = language()
        if function in (min, max) and any(isinstance(x, tl.tensor) for x in operands):
            pairwise = tl.minimum if function is min else tl.maximum
            return reduce(lambda a, b: pairwise(a, b, **options), operands)
        return function(*operands, **options)

    def counters(self, function: Any, *bounds: Any, **options: Any) -> Iterator[Any]:
        """The values of a loop's counter, which is as wide as the widest bound."""
        dtypes = {str(getattr(bound, "dtype", "")) for bound in (*bounds, *options.values())}
        for counter in map(as_tensor, steps_to_run(function(*bounds, **options))):
            yield counter.to(language().int64) if "int64" in dtypes else counter


def _is_mask(value: Any) -> bool:
    tl = language()
    return isinstance(value, tl.tensor) and value.dtype == tl.int1
