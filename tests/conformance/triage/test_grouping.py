"""Failing cases are grouped by a plain key, and each group gets an example of its own."""

import numpy as np
import pytest
from inprocess import entry_for, result_on

from opcert.backends import Backend
from opcert.backends.numpy import NumpyBackend
from opcert.conformance.triage import grouping
from opcert.conformance.triage.investigation import Investigation

IN_PROCESS = True
THREE_FAULTS = """
    def open(self, device, options):
        self.faults = options["faults"]
    def run(self, call):
        y = right(call)
        if "overflow" in self.faults:
            y[y > 1e38] = np.inf
        if "nan" in self.faults:
            y[np.isnan(call.inputs[0])] = 1
        if "tail" in self.faults and y.size > 300:
            y.reshape(-1)[-3:] = np.nan
        return y
"""


def test_three_faults_give_three_failures_and_the_gross_one_leads(project):
    backend = project.backend(THREE_FAULTS)
    _, output = project.smoke(backend, "--option", "faults=overflow nan tail")
    failures = project.result()["failures"]
    told = [(f["severity"], f["mismatch"]["got"]["text"], f["input_elements"]) for f in failures]
    assert told[0] == ("gross", "nan", 301)
    assert sorted(told[1:]) == [("special_values", "1.0", 1), ("special_values", "inf", 1)]
    assert "3 failures (1 gross, 2 special values)" in output
    # Each example shows its own fault, and passes once that one alone is mended.
    for failure, own in zip(failures, ["tail", None, None], strict=True):
        own = own or ("nan" if failure["mismatch"]["got"]["text"] == "1.0" else "overflow")
        others = "overflow nan tail".replace(own, "")
        replay = "replay", f"opcert-results/{failure['example']}", "--backend", backend, "--option"
        assert project.opcert(*replay, f"faults={own}")[0] == 1
        assert project.opcert(*replay, f"faults={others}")[0] == 0


@pytest.mark.slow
def test_a_new_fault_in_a_failing_test_is_a_regression(project):
    backend = project.backend(THREE_FAULTS)
    project.smoke(backend, "--option", "faults=overflow", "--out", "old")
    project.smoke(backend, "--option", "faults=overflow tail", "--out", "new")
    assert [len(project.result(out)["failures"]) for out in ("old", "new")] == [1, 2]
    status, output = project.opcert("diff", "old", "new")
    assert status == 1 and "New faults (1)" in output and "(gross): NaN" in output


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("name", "needs"),
    [
        ("exp.shift_not_scaled_by_log", ()),
        ("exp_loops.ignores_strides", ("a non-contiguous input",)),
        ("exp.clamp_swallows_nan", ()),
        ("exp.polynomial_is_short", ()),
    ],
)
def test_one_fault_gives_one_failure_with_the_needs_that_were_tested(name, needs):
    result = result_on("faults.kernel:KernelBackend", entry_for("Exp", "float32"), kernel=name)
    assert [failure.needs for failure in result.failures] == [needs]


def test_a_need_that_could_not_be_tested_is_not_claimed():
    class Flushes(Backend):
        def run(self, call):
            (y,) = NumpyBackend().run(call)
            return np.where(y < np.finfo(y.dtype).tiny, 0, y).astype(y.dtype)

    (failure,) = result_on(Flushes, entry_for("SoftmaxV2", "float32")).failures
    # It needs a second element too, but with one the result is 1, so no trial can show that.
    assert set(failure.needs) <= {"values at or near zero"}


def test_exceptions_are_told_apart_by_their_whole_message_without_its_numbers():
    class Raises(Backend):
        def run(self, call):
            (x,) = call.inputs
            cause = {2: f"no tiling for {x.shape} at {id(x):#x}", 3: f"{x.size} is too many"}
            if x.ndim in cause:
                raise RuntimeError(f"Exception from core.cpp:117:\n{cause[x.ndim]}")
            return NumpyBackend().run(call)

    failures = result_on(Raises, entry_for("Exp", "float32")).failures
    ends = {failure.symptoms[0].rpartition(": ")[2] for failure in failures}
    assert len(failures) == 2 and ends == {"no tiling for [...] at N", "N is too many"}


@pytest.mark.slow
@pytest.mark.parametrize("spoil", [np.negative, np.sqrt, np.zeros_like, np.ones_like])
def test_a_kernel_that_is_wrong_everywhere_has_one_fault(spoil):
    class Spoilt(Backend):
        def run(self, call):
            return spoil(NumpyBackend().run(call)[0])

    failures = result_on(Spoilt, entry_for("Exp", "float16")).failures
    assert [failure.severity for failure in failures] == ["gross"]


@pytest.mark.slow
@pytest.mark.parametrize("limit", [90, 1000, 3000])
def test_a_limit_between_two_powers_of_two_is_one_fault(limit):
    class LosesItsLast(Backend):
        def run(self, call):
            y = np.array(NumpyBackend().run(call)[0])
            if y.size > limit:
                y.flat[-1] = np.nan
            return y

    failures = result_on(LosesItsLast, entry_for("Exp", "float32"), "standard").failures
    assert [failure.input_elements for failure in failures] == [limit + 1]


class Counting(Backend):
    """It raises on every tensor of rank 2, and overflows early."""

    opened = 0

    def open(self, device, options):
        Counting.opened += 1

    def run(self, call):
        (y,) = NumpyBackend().run(call)
        if y.ndim == 2:
            raise ValueError(f"no tiling for {y.shape}")
        return np.where(y > 1e38, np.inf, y).astype(y.dtype)


def test_a_known_fault_costs_no_further_shrinking_or_restart(monkeypatch):
    restarts, run = [], Investigation.run

    def investigate(*arguments):
        before, example = Counting.opened, run(*arguments)
        restarts.append(Counting.opened - before)
        return example

    monkeypatch.setattr(Investigation, "run", investigate)
    monkeypatch.setattr(Counting, "opened", 0)
    failures = result_on(Counting, entry_for("Exp", "float32")).failures
    assert [sum(failure.cases.values()) > 10 for failure in failures] == [True, True]
    assert len(restarts) == 2
    assert Counting.opened - sum(restarts) == 2  # at the start, and after the first exception


class ManyErrors(Backend):
    def run(self, call):
        if rank := call.inputs[0].ndim:
            raise ValueError("abcdefgh"[rank - 1] * 3)
        return NumpyBackend().run(call)


def test_faults_past_the_limit_are_counted(monkeypatch):
    monkeypatch.setattr(grouping, "MOST_FAILURES", 3)
    monkeypatch.setattr("opcert.conformance.triage.failures.MOST_FAILURES", 3)
    result = result_on(ManyErrors, entry_for("Round", "int32"))
    assert len(result.failures) == 3 and result.unexamined_cases > 0


def test_the_worst_element_stands_beside_the_smallest_example(project):
    backend = project.backend("""
        def run(self, call):
            (x, axis), attrs = call.inputs, call.attrs
            if attrs["exclusive"] or attrs["reverse"] or not x.size or not x.ndim:
                return right(call)
            return np.cumsum(x, axis.item(), dtype=x.dtype)  # each step rounds to 16 bits
    """)
    _, output = project.smoke(backend, "--catalogue", op="Cumsum", dtype="bfloat16")
    failure = project.result()["failures"][0]
    worst = failure["worst"]["mismatch"]
    assert failure["severity"] == "small"
    assert failure["input_elements"] <= 8 and worst["ulps"] > 20 * failure["mismatch"]["ulps"]
    assert f"{worst['got']['text']} for {worst['exact']}" in output
    assert "example would pass" not in output


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("factor", "meets", "severity"),
    [
        ("1 + 8e-7", "torch", "small"),
        ("1 + 2e-5", "cann-mere", "small"),
        ("2", None, "gross"),
    ],
)
def test_the_strictest_profile_that_the_whole_test_meets(project, factor, meets, severity):
    backend = project.backend(f"""
        def run(self, call):
            y = right(call)
            return np.where(abs(y - 1.5) < 0.4, y * ({factor}), y).astype(y.dtype)
    """)
    project.smoke(backend, "--catalogue", op="Sqrt")
    result = project.result()
    assert (result["meets"], [f["severity"] for f in result["failures"]]) == (meets, [severity])
    if meets:
        assert project.smoke(backend, "--catalogue", "--profile", meets, op="Sqrt")[0] == 0


@pytest.mark.slow
def test_nan_for_a_number_is_counted_and_has_no_size_in_ulp(project):
    backend = project.backend("""
        def run(self, call):
            y = right(call)
            y[y == 1], y[y == 0] = np.nan, 1
            return y
    """)
    _, output = project.smoke(backend, op="Round")
    errors = project.result()["errors"]
    assert errors["unmeasured_wrong"] == errors["histogram"][-1] > 0 == errors["worst_ulp"]
    assert "1 from the exact result, 0.0" in output and "e+44" not in output


def test_one_cause_in_several_dtypes_is_told_once(project):
    backend = project.backend("""
        def run(self, call):
            if call.inputs[0].ndim == 3:
                raise KeyError(f"no {call.inputs[0].dtype} kernel")
            return right(call)
    """)
    _, output = project.opcert("run", "--backend", backend, "--op", "Round", "--level", "smoke")
    assert len([r for r in project.report()["results"] if r["failures"]]) == 4
    assert output.count("raise KeyError") == 1
    assert "Round float16, bfloat16, float32, int32: exception" in output


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32])
def test_what_a_wrong_dtype_loses_is_no_further_failure(dtype):
    class Converts(Backend):
        def run(self, call):
            return NumpyBackend().run(call)[0].astype(dtype)

    assert [one.kind for one in result_on(Converts, entry_for("Exp", "float32")).failures] == [
        "dtype"
    ]


@pytest.mark.slow
def test_a_second_run_into_one_folder_has_the_same_failures(project):
    run = project.backend(THREE_FAULTS), "--option", "faults=overflow nan tail"

    def failures():
        project.smoke(*run, "--max-elements=999")
        return {(f["severity"], *f["needs"], f["example"]) for f in project.result()["failures"]}

    first = failures()
    assert len(first) == 3 and failures() == first
