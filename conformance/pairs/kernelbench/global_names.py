"""Which global names a file binds, and which it reads, from its source alone."""

import symtable
from collections.abc import Iterable
from pathlib import Path
from tokenize import open as open_source


class GlobalNames:
    """The global names of one Python file, found with `symtable`. The file is not run."""

    def __init__(self, path: Path) -> None:
        with open_source(path) as file:
            top = symtable.symtable(file.read(), str(path), "exec")
        symbols = top.get_symbols()
        #: The globals that the file assigns or imports.
        self.bound = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
        #: For each function and class at the top level, the globals that its code reads.
        self.definitions: dict[str, set[str]] = {}
        for child in top.get_children():
            self.definitions.setdefault(child.get_name(), set()).update(_read_in(child))
        #: The globals that any of its code reads.
        self.read = _read_in(top)
        # Importing runs the top-level code, the bodies of classes, and top-level comprehensions.
        read_at_once = {s.get_name() for s in symbols if s.is_referenced()}
        for child in top.get_children():
            if child.get_type() == "class":
                read_at_once |= _read_directly(child)
            elif child.get_name() not in self.bound:  # a comprehension or a lambda
                read_at_once |= _read_in(child)
        #: The globals that the file may read while it is imported.
        self.read_at_import = self.reached_from(read_at_once)

    def reached_from(self, names: Iterable[str]) -> set[str]:
        """The names, and all the globals that the functions and classes of those names may read."""
        reached, waiting = set[str](), set(names)
        while waiting:
            name = waiting.pop()
            reached.add(name)
            waiting |= self.definitions.get(name, set()) - reached
        return reached


def _read_directly(scope: symtable.SymbolTable) -> set[str]:
    """The globals that a scope reads, not counting the scopes nested in it."""
    return {s.get_name() for s in scope.get_symbols() if s.is_referenced() and s.is_global()}


def _read_in(scope: symtable.SymbolTable) -> set[str]:
    """The globals that a scope, or any scope nested in it, reads."""
    return _read_directly(scope).union(*map(_read_in, scope.get_children()))
