"""Small cases cross to the backend's process in batches, and a fault still has its one call."""

from contextlib import closing

import numpy as np
import pytest
from far import through_python
from inprocess import entry_for

from opcert.backends.session.base import BackendSpec
from opcert.conformance.planning.ahead import new_session
from opcert.specs.call import Call, Case, Output

BY_ITS_INPUT = """
    def run(self, call):
        (x,) = call.inputs
        if x[0] == -1:
            os.abort()
        if x[0] == -2:
            raise ValueError("minus two")
        time.sleep(max(float(x[1]), 0))
        self.shared = getattr(self, "shared", np.zeros(2, np.float32))
        self.shared[:] = x
        return self.shared
"""


def cases_of(*rows):
    entry, wanted = entry_for("Exp", "float32"), (Output((2,), np.dtype(np.float32)),)
    return [Case.of(Call(entry, (np.float32(row),), {}, wanted)) for row in rows]


@pytest.fixture(params=["child", "runner"])
def session(project, request):
    target = project.backend(BY_ITS_INPUT)
    target = through_python(target) if request.param == "runner" else target
    with closing(new_session(BackendSpec(target, folder=project.folder))) as session:
        yield session


@pytest.mark.parametrize(
    ("fatal", "kind"), [((-1, 0), "crash"), ((-2, 0), "exception"), ((3, 600), "timeout")]
)
def test_a_batch_ends_at_the_call_that_does_not_come_back(session, fatal, kind):
    *done, last = session.run_batch(cases_of((1, 0), (2, 0), fatal, (4, 0)), timeout=2)
    assert [outcome.outputs[0].tolist() for outcome in done] == [[1, 0], [2, 0]]
    assert (last.kind, last.stopped) == (kind, kind != "exception")
    assert [call.rebuild().arrays[0][0] for call in last.earlier_calls()] == [1, 2]


def test_the_time_limit_is_for_each_call(session):
    outcomes = session.run_batch(cases_of(*[(1, 0.125)] * 24), timeout=2)
    assert [outcome.kind for outcome in outcomes] == ["returned"] * 24


def test_an_outcome_keeps_its_earlier_calls_when_more_follow(session):
    first, second = session.run_batch(cases_of((1, 0), (2, 0)))
    session.restart()
    (third,) = session.run_batch(cases_of((3, 0)))
    assert [len(outcome.earlier_calls()) for outcome in (first, second, third)] == [0, 1, 0]


@pytest.mark.parametrize("row", [(2, 0), (-1, 0)])
def test_other_work_is_done_while_a_child_runs_a_batch_and_changes_no_outcome(project, row):
    waits_for_the_work = """
    def prepare(self, call):
        while not os.path.exists("done"):
            time.sleep(0.01)
    """
    target = project.backend(
        BY_ITS_INPUT + waits_for_the_work.replace("done", str(project.folder / "done"))
    )
    with closing(
        new_session(BackendSpec(target, folder=project.folder, compile_timeout=30))
    ) as session:
        first, last = session.run_batch(
            cases_of((1, 0), row), meanwhile=lambda: project.write("done", "")
        )
    assert first.outputs[0].tolist() == [1, 0]
    assert last.kind == ("returned" if row[0] > 0 else "crash")
