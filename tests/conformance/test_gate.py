"""A known fault must not hide a worse one from the gate, on the same seed or on another."""

from dataclasses import replace

import numpy as np
import pytest
from inprocess import entry_for, result_on
from sample_reports import report

from opcert.backends import Backend
from opcert.backends.numpy import NumpyBackend
from opcert.reports.diff.changes import changes
from opcert.reports.formats.baseline import read_baseline, render_baseline


def raises_from_rank(rank):
    def spoil(y):
        if y.ndim >= rank:
            raise ValueError("no tiling")
        return y

    return spoil


def zeros_in_the_tail(y):
    y.reshape(-1)[max(y.size // 8 * 8, 8) :] = 0
    return y


def last_element_from_rank_5(y):
    y.reshape(-1)[y.size - (y.ndim >= 5) :] = -7
    return y


def result_of(spoil, seed=0, waivers=()):
    class Spoilt(Backend):
        def run(self, call):
            return spoil(np.array(NumpyBackend().run(call)[0]))

    return result_on(Spoilt, entry_for("Exp", "float32"), seed=seed, waivers=waivers)


FROM_RANK_5 = [{"kind": "value", "when": {"rank": {"min": 5}}}]
WORSE = {
    "dtype": (lambda y: y.astype(float), lambda y: np.full(y.shape, np.nan), ()),
    "shape": (lambda y: y[None], lambda y: np.full_like(y, np.nan)[None], ()),
    "exception": (raises_from_rank(3), raises_from_rank(0), ()),
    "tail": (zeros_in_the_tail, np.zeros_like, ()),
    "waived": (last_element_from_rank_5, lambda y: y * 0 - 7 if y.ndim >= 5 else y, FROM_RANK_5),
}


@pytest.mark.parametrize(
    ("name", "seed"), [*((name, 0) for name in WORSE), ("exception", 7), ("tail", 7)]
)
def test_the_gate_is_green_for_the_known_fault_and_red_for_a_worse_one(tmp_path, name, seed):
    known, worse, waivers = WORSE[name]
    file = tmp_path / "baseline.json"
    file.write_text(render_baseline(report(result_of(known, 0, waivers))))

    def regressions(spoil):
        found = changes(read_baseline(file), report(result_of(spoil, seed, waivers), seed=seed))
        return [change.text for change in found if change.kind.is_regression]

    assert not regressions(known)
    assert regressions(worse)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32])
def test_what_a_wrong_dtype_loses_is_no_further_fault(dtype):
    failures = result_of(lambda y: y.astype(dtype)).failures
    assert [failure.kind for failure in failures] == ["dtype"]


def test_the_counts_of_a_test_that_gave_up_are_no_limit():
    whole = result_of(raises_from_rank(3))
    (failure,) = whole.failures
    cut = replace(failure, cases={"gross": 2})
    early = replace(whole, failures=(cut,), reason="90 cases were not run after repeated failures")
    assert not changes(report(early), report(whole))
