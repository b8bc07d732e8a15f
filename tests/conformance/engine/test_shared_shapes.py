"""Like kernels share their cases about shapes, but only if some test runs them all."""

from dataclasses import replace

import pytest
from oracles import space_of

from opcert.backends.outcome import Outcome, OutcomeKind
from opcert.conformance.engine.cases import cases_for
from opcert.conformance.engine.following import following
from opcert.conformance.planning.leaders import Leaders
from opcert.conformance.planning.plan import make_plan
from opcert.conformance.settings.loading import load_settings
from opcert.conformance.sources.spec_files import SpecFiles
from opcert.strategies.crossings.listing import CROSSINGS
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.sharing import Sharing


def sharing(folder, keyword=None, lacks=(), declines=(), op="Transpose", **settings):
    """Of the tests in the 16-bit floats, the dtypes of those that share their shapes."""
    given = {"backend": ["numpy"], "op": [op], "in_process": True, **settings}
    plan = make_plan(load_settings(given, folder), folder, keyword)
    session = plan.sessions.start("numpy", "numpy", None)
    session.supports = lambda entry: entry.dtypes not in lacks
    declined, run = Outcome(OutcomeKind.DECLINED), session.run
    session.run = lambda case: declined if case.call.entry.dtypes in declines else run(case)
    tests = [test for test in plan.tests if test.dtype in ("float16", "bfloat16")]
    shared = {test.entry.dtypes for test in tests if following(test, plan, session).may_follow}
    session.close()
    return shared


LEADER = ("float16", "int64")


def test_the_listed_dtype_runs_every_shape_with_int64_axes_and_the_others_share(tmp_path):
    assert sharing(tmp_path) == {("bfloat16", "int64"), ("bfloat16", "int32"), ("float16", "int32")}


def test_two_binaries_for_two_dtypes_of_data_share_nothing(tmp_path):
    assert sharing(tmp_path, op="Expand") == {("bfloat16", "int32"), ("float16", "int32")}


def test_indices_are_data_and_so_their_dtypes_share_nothing():
    entry = space_of("GatherElements", "float32").entry
    x, index = entry.inputs
    twins = [
        ("spec", replace(entry, bin_filename=dtype, inputs=(x, replace(index, dtype=dtype))))
        for dtype in ("int32", "int64")
    ]
    leaders = Leaders(twins, SpecFiles())
    assert [leaders.of(*twin) for twin in twins] == [None, None]


@pytest.mark.parametrize("without_it", [{"lacks": [LEADER]}, {"declines": [LEADER]}])
def test_nothing_is_shared_with_an_entry_that_the_backend_does_not_run(tmp_path, without_it):
    assert sharing(tmp_path, **without_it) == {("bfloat16", "int32")}


def test_nothing_is_shared_with_a_test_that_may_not_be_selected(tmp_path):
    assert sharing(tmp_path, dtype=["bfloat16"]) == {("bfloat16", "int32")}
    assert sharing(tmp_path, keyword="bfloat16") == set()


def test_nothing_is_left_to_a_leader_that_may_not_run_or_judge_it_all(tmp_path):
    waivers = tmp_path / "waivers.toml"
    waivers.write_text(
        '[[waiver]]\nop = "Transpose"\ndtype = "float16"\nkind = "crash"\nreason = "known"\n'
    )
    assert sharing(tmp_path, waivers=[waivers]) == {("bfloat16", "int32")}
    assert sharing(tmp_path, time_budget=60) == sharing(tmp_path, level="thorough") == set()


EXPAND = """
import numpy as np
from opcert.backends import Backend

class Wrong(Backend):
    name, calls, last = "wrong", 0, None

    def supports(self, entry):
        return True

    def run(self, call):
        x, shape = call.inputs
        y = np.broadcast_to(x, call.outputs[0].shape).copy()
        self.calls += 1
        is_int32, last, self.last = shape.dtype == np.int32, self.last, (y.shape, x.shape)
        is_stale = last and last[0] == y.shape and last[1] != x.shape
        return ~y if {} else y
"""


@pytest.mark.parametrize(
    "when",
    [
        "self.calls == 1",
        "is_int32 and y.ndim == 7",
        "is_int32 and y.size > 2**20",
        "is_int32 and (shape > 32767).any()",
        "is_int32 and is_stale and y.ndim == 3",
    ],
)
def test_a_fault_that_only_a_twin_can_show_does_not_pass(project, when):
    project.write("wrong.py", EXPAND.format(when))
    selection = "--op", "Expand", "--dtype", "int8", "--shard", "1/2"
    status, _ = project.opcert("run", "--backend", "wrong.py:Wrong", *selection)
    (result,) = project.report()["results"]
    assert result["dtypes"] == ["int8", "int32"] and status == (5 if "calls" in when else 1)


def test_a_test_that_shares_has_some_of_its_own_cases_and_claims_no_crossing_of_shapes():
    space = space_of("Transpose", "float16")
    own, shared = (recipes_for(space, sharing=Sharing(shapes=shares)) for shares in (False, True))
    assert {recipe.identity for recipe in shared} < {recipe.identity for recipe in own}
    claimed = {name for recipe in shared for name in recipe.crossings}
    assert "values × paths" in claimed and "paths up to rank 4" not in claimed


def test_thorough_shares_nothing():
    space = space_of("Transpose", "float16")
    shared = recipes_for(space, Level.THOROUGH, sharing=Sharing(True, 4, True))
    assert recipes_for(space, Level.THOROUGH) == shared


@pytest.mark.parametrize(
    ("selection", "shares"),
    [
        ({"op": ["Addr"]}, 4),
        ({"op": ["Exp"]}, 3),
        ({"op": ["Addr"], "dtype": ["int8", "uint8"]}, 1),
    ],
)
def test_spare_crossings_are_shared_only_among_three_tested_entries_or_more(
    tmp_path, selection, shares
):
    given = {"backend": ["numpy"], "in_process": True, **selection}
    plan = make_plan(load_settings(given, tmp_path), tmp_path)
    session = plan.sessions.start("numpy", "numpy", None)
    assert cases_for(plan.tests[0], plan, session).draw.spare_one_in == shares
    session.close()


def test_a_test_that_shares_the_spare_crossings_has_all_the_others():
    space = space_of("Addr", "float32")
    own, shared = (recipes_for(space, sharing=Sharing(spare_one_in=n)) for n in (1, 4))
    spare = {crossing.name for crossing in CROSSINGS if crossing.is_spare}
    needed = {recipe.identity for recipe in own if recipe.crossings - spare}
    assert needed < {recipe.identity for recipe in shared} < {recipe.identity for recipe in own}
    assert not spare & {name for recipe in shared for name in recipe.crossings}
