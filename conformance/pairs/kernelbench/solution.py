"""A KernelBench solution, loaded from its own file and built for the sizes of each case.

KernelBench runs a solution among its problem's globals, so it may use them without defining them.

Those globals are *borrowed*. They change with the sizes of each case, as `batch_size` does. One
that is read only inside functions is simply set again before each call. One that is read at import,
as in `BLOCK = dim // 4`, means that the file must be imported again when it changes.
"""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from opcert.backends.outcome import BackendError
from opcert.backends.session.loading import imported
from opcert.conformance.pairs.calling.functions import Function, callable_of
from opcert.conformance.pairs.kernelbench.global_names import GlobalNames
from opcert.conformance.pairs.kernelbench.problem import Problem
from opcert.specs.errors import InputError

_USUAL_NAME = "ModelNew"


class Solution:
    """A solution's file, which gives the function or module to call at any sizes."""

    def __init__(self, problem: Problem, target: str, folder: Path) -> None:
        """`target` is `file.py` or `file.py:name`."""
        source, _, name = target.rpartition(":")
        if target.endswith(".py") or not source:
            source, name = target, _USUAL_NAME
        self._problem = problem
        self._source = source
        self._name = name
        self._folder = folder
        #: The problem's globals that the solution reads.
        self._borrowed: set[str] = set()
        #: The borrowed globals that it reads while it is imported.
        self._borrowed_early: set[str] = set()
        #: The problem's variables that `_borrowed_early` depend on. If one changes, the solution is
        #: imported again.
        self._watched = set[str]()
        if source.endswith(".py"):
            path = folder / Path(source).expanduser()
            if path.is_file():
                self._find_borrowed(GlobalNames(path))
        self._globals_at = lru_cache(maxsize=4)(self._problems_globals)
        self._function_at = lru_cache(maxsize=4)(self._built)
        self._load(self._globals_at())

    @property
    def definition(self) -> Function:
        """The class or the function, as its file defines it."""
        return self._definition

    def at(self, sizes: Mapping[str, int]) -> Function:
        """What to call for these sizes. It is valid only until `at` is called with other sizes."""
        given = self._globals_at(*sizes.items())
        if self._fingerprint(given) != self._loaded_with:
            self._load(given)
        vars(self._module).update({name: given[name] for name in self._set_for_each_call})
        return self._function_at(*sizes.items())

    def _find_borrowed(self, names: GlobalNames) -> None:
        """Sets the three sets above, from the global `names` of the solution's file."""
        offered = self._problem.globals_at({}).keys() - names.bound
        self._borrowed = {name for name in names.read & offered if not name.startswith("__")}
        self._borrowed_early = self._borrowed & names.read_at_import
        of_problem = GlobalNames(self._problem.path)
        self._watched = (
            of_problem.reached_from(self._borrowed_early) - of_problem.definitions.keys()
        )

    def _problems_globals(self, *sizes: tuple[str, int]) -> dict[str, Any]:
        """The problem's globals at these (name, size) pairs. {} if the solution borrows none."""
        return self._problem.globals_at(dict(sizes)) if self._borrowed else {}

    def _fingerprint(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The text of each watched variable, and its shape, which a large tensor's text omits."""
        values = {name: given.get(name) for name in self._watched}
        return {name: (repr(x), getattr(x, "shape", None)) for name, x in values.items()}

    def _load(self, given: Mapping[str, Any]) -> None:
        """Imports the solution's file, with what it borrows from the problem's globals `given`."""
        borrowed = {name: given[name] for name in self._borrowed}
        self._module = imported(self._source, self._folder, borrowed)
        self._loaded_with = self._fingerprint(given)
        # The names that still have the borrowed value. A star import or a `global` statement may
        # have given the others a value of the solution's own.
        kept = {name for name in borrowed if vars(self._module).get(name) is borrowed[name]}
        self._set_for_each_call = kept - self._borrowed_early
        if self._name.partition(".")[0] in kept:  # it is the problem's, and not the solution's
            raise BackendError(self._message_if_missing(self._module))
        self._definition = self._found(self._module)
        self._function_at.cache_clear()

    def _found(self, module: ModuleType) -> Function:
        """The class or function that the user named, from the imported file."""
        value: Any = module
        for part in self._name.split("."):
            if not hasattr(value, part):
                raise BackendError(self._message_if_missing(module))
            value = getattr(value, part)
        if isinstance(value, type) and not issubclass(value, torch.autograd.Function):
            return value
        try:
            return callable_of(value, self._name)
        except InputError as error:
            raise BackendError(str(error)) from None

    def _message_if_missing(self, module: ModuleType) -> str:
        defined = {
            name: value
            for name, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == module.__name__
        }
        classes = [name for name, value in defined.items() if isinstance(value, type)]
        names = classes or list(defined)
        has = f"it defines {', '.join(names)}" if names else "it defines no class"
        hint = f"to check another name, write {self._source}:NAME"
        return f"{self._source} has no {self._name}; {has}; {hint}"

    def _built(self, *sizes: tuple[str, int]) -> Function:
        """An instance of the solution's class for these sizes. A function stays as it is."""
        if not isinstance(self._definition, type):
            return self._definition
        module: Function = self._problem.model(dict(sizes), self._definition)
        return module
