"""A KernelBench problem: `Model`, `get_inputs` and `get_init_inputs`, with sizes as constants.

The file has no way to take other sizes. So its syntax tree is rewritten, with a lookup in place of
each integer above 1 in its global assignments, in `get_inputs` and in `get_init_inputs`:

    batch_size = 16                     batch_size = __opcert_sizes__["batch_size"]
    def get_init_inputs():              def get_init_inputs():
        return [64]                         return [__opcert_sizes__["features"]]

Each number is a *constant*, named after the variable or the model's parameter that gets it. The
rewritten file is then run again for each set of sizes.
"""

import ast
import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import Any

import torch

from opcert.backends.session.user_files import globals_for
from opcert.conformance.pairs.calling.on_the_host import OnTheHost, is_accelerator
from opcert.reference.domain.axes import NamedSizes
from opcert.specs.errors import InputError

#: The global in which the rewritten file looks up its sizes.
_SIZES = "__opcert_sizes__"
#: The *makers* are the two functions that make arguments. Each maps to the method of `Model` that
#: receives its arguments.
_MAKERS = {"get_inputs": "forward", "get_init_inputs": "__init__"}


class _ConstantsToLookups(ast.NodeTransformer):
    """Puts a lookup in place of each integer above 1, or expression of integers."""

    def __init__(self, tree: ast.Module) -> None:
        #: The number that each lookup replaces, by the name that it was given.
        self.found: dict[str, int] = {}
        #: The name for the next number. It comes from the variable or parameter that gets it.
        self._name = "size"
        models = [node for node in tree.body if getattr(node, "name", "") == "Model"]
        #: The parameters of each method of the model.
        self._parameters = {
            node.name: [arg.arg for arg in node.args.args[1:]]
            for model in models
            for node in ast.iter_child_nodes(model)
            if isinstance(node, ast.FunctionDef)
        }

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """A number in what a maker returns is named after the parameter that gets it."""
        last = node.body[-1]
        names = self._parameters.get(_MAKERS.get(node.name, ""), [])
        if isinstance(last, ast.Return) and isinstance(last.value, ast.List | ast.Tuple):
            items = last.value.elts
            items[: len(names)] = map(self._visit_as, names, items)  # item k gets name k
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """Names a call's numbers as axes: in `x = rand(8, 3)`, they are x_axis0 and x_axis1.

        If an argument is a list or a tuple, as in `randint(0, 9, (8, 3))`, that is the shape.
        """
        lists = (arg.elts for arg in node.args if isinstance(arg, ast.List | ast.Tuple))
        shape = next(lists, node.args)
        shape[:] = [self._visit_as(f"{self._name}_axis{k}", size) for k, size in enumerate(shape)]
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        """A number is named after its variable, also in `m, n = 8, 3`."""
        target, value = node.targets[0], node.value
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            value.elts[: len(target.elts)] = map(self._assigned_to, target.elts, value.elts)
        else:
            node.value = self._assigned_to(target, value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self._assigned_to(node.target, node.value)
        return node

    def _assigned_to(self, target: ast.expr, value: ast.expr) -> Any:
        return self._visit_as(target.id if isinstance(target, ast.Name) else "size", value)

    def _visit_as(self, name: str, value: ast.expr) -> Any:
        """Rewrite an expression, whose numbers are named after `name`."""
        outer = self._name
        self._name = name
        rewritten = self.visit(value)
        self._name = outer
        return rewritten

    def visit(self, node: ast.AST) -> Any:
        """Replaces a number, or an expression of numbers such as `4 * 1024`, and records it."""
        if not isinstance(node, ast.Constant | ast.BinOp):
            return super().visit(node)
        if any(isinstance(part, ast.Name | ast.Call) for part in ast.walk(node)):
            return node  # it follows from other constants
        with suppress(ArithmeticError, TypeError):
            value = eval(ast.unparse(node))  # of literals, in a file that is about to be run
            if type(value) is int and value > 1:
                name = self._unused_name()
                self.found[name] = value
                return ast.parse(f"{_SIZES}[{name!r}]", mode="eval").body
        return node

    def _unused_name(self) -> str:
        """The name for the next number, with _2, _3 and so on if it is taken."""
        if self._name not in self.found:
            return self._name
        numbered = (f"{self._name}_{k}" for k in count(2))
        return next(name for name in numbered if name not in self.found)


class Problem:
    """A problem's file, which can make its model and its inputs at any sizes."""

    def __init__(self, path: Path, ties: dict[str, str] | None = None) -> None:
        self.path = path
        self._first_globals = {**globals_for(path), "__name__": __name__, "__file__": str(path)}
        #: Some constants must stay equal. This maps each to the one whose size it takes.
        self.ties = dict(ties or {})
        tree = ast.parse(path.read_bytes(), str(path))
        constants = _ConstantsToLookups(tree)
        for k, statement in enumerate(tree.body):
            is_maker = isinstance(statement, ast.FunctionDef) and statement.name in _MAKERS
            if is_maker or isinstance(statement, ast.Assign | ast.AnnAssign):
                tree.body[k] = constants.visit(statement)
        #: The name of each constant, with the value that the file states for it.
        self.constants = constants.found
        self._code = compile(ast.fix_missing_locations(tree), str(path), "exec")
        defined = self.globals_at({})
        missing = [name for name in ("Model", *_MAKERS) if name not in defined]
        if missing:
            hint = f"name a function, as in {path}:name"
            raise InputError(f"{path} has no {missing[0]}, as a KernelBench problem has; {hint}")

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem, (self.path, self.ties)

    @property
    def name(self) -> str:
        return re.sub(r"\W+", "_", self.path.stem).strip("_")

    def tie(self, names: Sequence[str]) -> None:
        """From now on, all these constants take the size of the first."""
        self.ties |= dict.fromkeys(names[1:], names[0])

    def globals_at(self, sizes: NamedSizes) -> dict[str, Any]:
        """Run the file with these sizes. Any other constant keeps its stated value."""
        tied = {name: sizes[first] for name, first in self.ties.items() if first in sizes}
        namespace = {**self._first_globals, _SIZES: {**self.constants, **sizes, **tied}}
        exec(self._code, namespace)
        return namespace

    def arguments(self, sizes: NamedSizes) -> list[Any]:
        """The arguments that `get_inputs` gives at these sizes, on the CPU."""
        with OnTheHost():
            return self._arguments(sizes)

    def arguments_on(self, device: Any, sizes: NamedSizes) -> list[Any]:
        """The arguments that `get_inputs` gives at these sizes, with `device` as the default."""
        with torch.device(device):
            return self._arguments(sizes) if is_accelerator(device) else self.arguments(sizes)

    def _arguments(self, sizes: NamedSizes) -> list[Any]:
        return list(_seeded(self.globals_at(sizes)["get_inputs"]))

    def model(self, sizes: NamedSizes, solution_class: Callable[..., Any] | None = None) -> Any:
        """The problem's `Model` at these sizes, or `solution_class` built with the same arguments.

        As in KernelBench, both are built from one seed, so they start with the same parameters.
        """
        namespace = self.globals_at(sizes)
        with nullcontext() if solution_class else OnTheHost():
            arguments = _seeded(namespace["get_init_inputs"])
            return _seeded(lambda: (solution_class or namespace["Model"])(*arguments))


def _seeded(make: Callable[[], Any]) -> Any:
    """Calls `make` with PyTorch's generator at seed 0, and then puts the generator back."""
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(0)
    try:
        return make()
    finally:
        torch.default_generator.set_state(state)
