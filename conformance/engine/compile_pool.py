"""Bounding the compiles of a kernel that compiles for each new shape.

A backend of a library declares a `shape_pool`. The kernel of a check declares nothing, so its
compiles are counted: the graphs of `torch.compile`, and the variants of Triton kernels on a GPU.
Once nearly every shape has compiled, the later cases share a pool of shapes, and keep their values.
"""

from opcert.backends.outcome import Outcome
from opcert.conformance.engine.cases import Cases
from opcert.strategies.pool import left_out, pooled
from opcert.strategies.recipe import Recipe

#: A kernel compiles for each shape once this many have compiled, for each of its configurations if
#: it is autotuned, and they are this share of all that have run.
_MOST_SHAPES, _SHARE_OF_SHAPES = 32, 0.9
_POOL_SIZE = 24


class CompilePool:
    def __init__(self, cases: Cases) -> None:
        self._cases = cases
        self.compiles = 0
        #: For each shape and set of strides that has run, whether it compiled.
        self._has_compiled: dict[str, bool] = {}
        self._earlier: list[Recipe] = []
        self._configurations = 1
        #: What to run in place of each recipe, by its `id`. It is empty until the pool is needed.
        self._moved: dict[int, Recipe] = {}
        #: The `id` of each recipe whose own shape did not run.
        self.replaced: set[int] = set()
        #: The classes of case that the pool leaves out.
        self.uncovered: tuple[str, ...] = ()

    @property
    def is_in_use(self) -> bool:
        return bool(self._moved)

    def add(self, recipe: Recipe, outcome: Outcome) -> None:
        """Is told of each case that has run."""
        self.compiles += outcome.compiles
        if self.is_in_use or not self.compiles:
            return
        self._earlier.append(recipe)
        self._has_compiled.setdefault(recipe.structure, outcome.compiles > 0)
        for tuning in outcome.launches.tunings if outcome.launches else ():
            self._configurations = max(self._configurations, tuning.choices)
        least = max(_MOST_SHAPES * self._configurations, _SHARE_OF_SHAPES * len(self._has_compiled))
        if outcome.compiles and sum(self._has_compiled.values()) >= least:
            self._make_pool()

    def fitted(self, recipe: Recipe) -> Recipe:
        """The recipe to run in place of this one."""
        moved = self._moved.get(id(recipe), recipe)
        if moved.structure != recipe.structure:
            self.replaced.add(id(recipe))
        return moved

    def _make_pool(self) -> None:
        cases = self._cases
        moved = pooled(cases.space, cases.recipes, _POOL_SIZE)
        # A pool takes no account of sizes, so the longest case of each dimension stays as it is.
        for k in range(1, len(cases.space.family.names) + 1):
            lengths = [recipe.shape[-k] for recipe in cases.recipes]
            longest = lengths.index(max(lengths))
            moved[longest] = cases.recipes[longest]
        self.uncovered = left_out(cases.space, cases.recipes, [*self._earlier, *moved])
        for original, recipe in zip(cases.recipes, moved, strict=True):
            self._moved[id(original)] = recipe
            cases.number_as(recipe, original)
