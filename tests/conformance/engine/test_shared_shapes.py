"""The dtypes of one binary share their cases about shapes, but only if some test runs them all."""

import pytest
from oracles import space_of

from opcert.conformance.engine.cases import cases_for
from opcert.conformance.planning.plan import make_plan
from opcert.conformance.settings.loading import load_settings
from opcert.strategies.crossings.listing import CROSSINGS
from opcert.strategies.levels import Level, recipes_for
from opcert.strategies.sharing import Sharing


def sharing(folder, keyword=None, declines=(), **settings):
    """The dtypes whose tests share their shapes."""
    given = {"backend": ["numpy"], "op": ["Transpose"], "in_process": True, **settings}
    plan = make_plan(load_settings(given, folder), folder, keyword)
    session = plan.sessions.start("numpy", "numpy", None)
    session.supports = lambda entry: entry.dtypes[0] not in declines
    tests = {test.dtype: test for test in plan.tests if test.dtype in ("float16", "bfloat16")}
    draws = {dtype: cases_for(test, plan, session).draw for dtype, test in tests.items()}
    session.close()
    return [dtype for dtype, draw in draws.items() if draw.shares_shapes]


def test_the_listed_dtype_runs_every_shape_and_the_others_share(tmp_path):
    assert sharing(tmp_path) == ["bfloat16"]


@pytest.mark.parametrize(
    "without_it", [{"dtype": ["bfloat16"]}, {"keyword": "bfloat16"}, {"declines": ("float16",)}]
)
def test_nothing_is_shared_with_a_test_that_may_not_run(tmp_path, without_it):
    assert sharing(tmp_path, **without_it) == []


def test_a_test_that_shares_has_some_of_its_own_cases_and_claims_no_crossing_of_shapes():
    space = space_of("Transpose", "float16")
    own, shared = (recipes_for(space, sharing=Sharing(shapes=shares)) for shares in (False, True))
    assert {recipe.identity for recipe in shared} < {recipe.identity for recipe in own}
    claimed = {name for recipe in shared for name in recipe.crossings}
    assert "values × paths" in claimed and "paths up to rank 4" not in claimed


def test_thorough_shares_nothing():
    space = space_of("Transpose", "float16")
    own, shared = (recipes_for(space, Level.THOROUGH, sharing=Sharing(s, s)) for s in (False, True))
    assert own == shared


@pytest.mark.parametrize(
    ("selection", "shares"),
    [
        ({"op": ["Addr"]}, True),
        ({"op": ["Exp"]}, False),
        ({"op": ["Addr"], "dtype": ["int8"]}, False),
    ],
)
def test_spare_crossings_are_shared_only_among_four_tested_entries_or_more(
    tmp_path, selection, shares
):
    given = {"backend": ["numpy"], "in_process": True, **selection}
    plan = make_plan(load_settings(given, tmp_path), tmp_path)
    session = plan.sessions.start("numpy", "numpy", None)
    assert cases_for(plan.tests[0], plan, session).draw.shares_spare_crossings == shares
    session.close()


def test_a_test_that_shares_the_spare_crossings_has_all_the_others():
    space = space_of("Addr", "float32")
    own, shared = (recipes_for(space, sharing=Sharing(spare_crossings=s)) for s in (False, True))
    spare = {crossing.name for crossing in CROSSINGS if crossing.is_spare}
    needed = {recipe.identity for recipe in own if recipe.crossings - spare}
    assert needed < {recipe.identity for recipe in shared} < {recipe.identity for recipe in own}
    assert not spare & {name for recipe in shared for name in recipe.crossings}
