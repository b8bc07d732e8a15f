"""Bounding the compiles of a kernel that compiles for each new shape.

A backend of a library declares a `shape_pool`. The kernel of a check declares nothing, so its
compiles are counted: the graphs of `torch.compile`, and the variants of Triton kernels on a GPU.
Past a limit, each later case is moved onto a shape that has run, and keeps its values.
"""

from opcert.backends.outcome import Outcome, OutcomeKind
from opcert.conformance.engine.cases import Cases
from opcert.strategies.pool import nearest
from opcert.strategies.recipe import Recipe

#: A compile takes from a fraction of a second to several.
_MOST_COMPILES = 48


class CompilePool:
    def __init__(self, cases: Cases) -> None:
        self._cases = cases
        self.compiles = 0
        #: The recipes that ran before the limit, one for each shape, strides and set of scalars.
        self._hosts: dict[tuple[str, str], Recipe] = {}
        #: The recipes that `fitted` has made, by their `id`.
        self._moved: dict[int, Recipe] = {}

    def add(self, recipe: Recipe, outcome: Outcome) -> None:
        is_compiling = self.compiles or outcome.compiles
        if is_compiling and self.compiles < _MOST_COMPILES and outcome.kind is OutcomeKind.RETURNED:
            self._hosts.setdefault((recipe.structure, repr(recipe.attrs)), recipe)
        self.compiles += outcome.compiles

    def fitted(self, recipe: Recipe) -> Recipe:
        """The recipe to run in place of this one."""
        if self.compiles < _MOST_COMPILES or not self._hosts or id(recipe) in self._moved:
            return recipe
        moved = nearest(recipe, list(self._hosts.values()))
        self._moved[id(moved)] = moved
        self._cases.number_as(moved, recipe)
        return moved

    @property
    def remark(self) -> str | None:
        if not self._moved:
            return None
        later = f"{len(self._moved):,} later cases"
        return f"it compiles for each new shape, so {later} were given shapes that had run"
