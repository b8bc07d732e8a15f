"""Generating the cases for an entry, and shrinking one that fails.

A recipe describes a case in a few numbers, and `build` turns it into arrays.

valid/                   which shapes and attributes are valid for an entry
recipe.py                what a recipe is
sharing.py               which cases a test leaves to the other tests of its run
effort.py                the levels, such as `smoke`
levels.py                the recipes of one test, which are directed or drawn
factors/                 what can differ between cases
crossings/               the combinations of factors that the directed cases must have
drawn.py                 random recipes, from Hypothesis
required.py              the few cases without which a pass would be no evidence
pool.py                  the same recipes on few shapes, for a backend that compiles for each shape
coverage.py              the classes of case that a recipe belongs to, for reports
arrays/                  from a recipe to arrays
nearby.py                cases near a given one, for the search for the worst error
sweep.py                 every input of an elementwise operator
shrinking/               smaller and simpler forms of a failing case
user_calls.py            `calls`, the strategy for a user's own Hypothesis tests
hypothesis_internals.py  the private names of Hypothesis that opcert uses
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opcert.strategies.user_calls import calls

__all__ = ["calls"]


def __getattr__(name: str) -> Any:
    """Imports `calls` when it is first used, since only a process that draws needs Hypothesis."""
    if name != "calls":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from opcert.strategies.user_calls import calls

    return calls


def __dir__() -> list[str]:
    return [*globals(), "calls"]
