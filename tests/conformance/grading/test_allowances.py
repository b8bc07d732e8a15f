"""Allowances: none holds by default, a failure names the one that would excuse it, and it does."""

from dataclasses import replace

import numpy as np
import pytest
from harness import Project
from inprocess import entry_for, result_on

from opcert.backends import Backend
from opcert.backends.numpy import NumpyBackend
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.left_out import made_finite
from opcert.reference.registry import operators
from opcert.specs.allowances import Allowance, checked_allowances
from opcert.specs.errors import InputError


def right(call):
    return [np.array(y) for y in NumpyBackend().run(call)]


def flushed(x):
    return np.where(abs(x) < np.finfo(x.dtype).tiny, 0 * x, x)


def tf32(x):
    return np.where(np.isnan(x), x, (x.view(np.uint32) & 0xFFFFE000).view(np.float32))


class Shortcut(Backend):
    def open(self, device, options):
        self.kernel, self.allowances = getattr(self, options["kernel"]), options.get("allow", ())

    def run(self, call):
        with np.errstate(all="ignore"):
            return self.kernel(call, *call.inputs)

    def truncating_matmul(self, call, a, b, *others):
        return right(replace(call, inputs=(tf32(a), tf32(b), *others)))

    def tanh_from_exp(self, call, x):
        return 2 / (1 + np.exp(-2 * x)) - 1

    def flushing_sqrt(self, call, x):
        return np.sqrt(flushed(x))

    def abs_without_nan(self, call, x):
        return np.fmax(abs(x), 0)

    def sort_of_short_inner_axes(self, call, x):
        axis = call.attrs["axis"] % x.ndim
        if axis < x.ndim - 1 and x.shape[axis] > 2048:
            raise RuntimeError("tiling failed")
        return right(call)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("op", "kernel", "allowance"),
    [
        ("MatMulV3", "truncating_matmul", "tf32"),
        ("Tanh", "tanh_from_exp", "fast-functions"),
        ("Sqrt", "flushing_sqrt", "flushed-subnormals"),
        ("Abs", "abs_without_nan", "finite-inputs"),
        ("Sort", "sort_of_short_inner_axes", "cann-tiling"),
    ],
)
def test_each_failure_names_the_allowance_under_which_the_test_passes(op, kernel, allowance):
    entry = entry_for(op, "float32")
    failures = result_on(Shortcut, entry, kernel=kernel).failures
    assert failures and all(f"--allow {allowance}" in " ".join(f.facts) for f in failures)
    assert result_on(Shortcut, entry, kernel=kernel, allow=allowance).status == "passed"
    others = ",".join(one for one in Allowance if one not in (allowance, "finite-inputs"))
    assert result_on(Shortcut, entry, kernel=kernel, allow=others).status == "failed"


class LosesATerm(Backend):
    def run(self, call):
        x, y = call.inputs
        with np.errstate(all="ignore"):
            return np.float32(x[:40].astype(float) @ y[:40].astype(float))


@pytest.mark.slow
def test_a_real_fault_is_offered_no_allowance():
    worst = result_on(LosesATerm, entry_for("Dot", "float32")).failures[0]
    assert "--allow" not in " ".join(worst.facts)


@pytest.mark.slow
def test_the_flag_is_shown_stored_and_compared(tmp_path):
    project = Project(tmp_path, in_process=True)
    backend = project.backend("""
        def run(self, call):
            x = call.inputs[0]
            with np.errstate(all="ignore"):
                return np.where(broken() & (x > 50), 0, 2 / (1 + np.exp(-2 * x)) - 1)
        """)
    tanh = "--catalogue", "--allow", "Fast_Functions"
    status, text = project.smoke(backend, *tanh, op="Tanh")
    assert status == 1 and "(standard profile, allowing fast-functions)" in text
    assert "allowing fast-functions" in (tmp_path / "opcert-results/report.html").read_text()
    example = project.failures()["value"]["path"]
    project.fix()
    status, text = project.opcert("replay", example, "--backend", backend, "--in-process")
    assert status == 0 and "allowing fast-functions" in text
    more = "--allow", "tf32", "--out", "more"
    assert project.smoke(backend, *tanh, *more, op="Tanh")[0] == 0
    status, text = project.opcert("diff", "opcert-results", "more")
    assert status == 1 and "allowances was fast-functions, and is fast-functions, tf32" in text
    status, text = project.smoke(backend, "--allow", "tf23")
    assert status == 2 and "tf32" in text and "Traceback" not in text


def test_names_may_be_listed_in_any_usual_way():
    expected = Allowance.FAST_FUNCTIONS, Allowance.TF32
    for names in ("tf32,fast-functions", "TF32, fast_functions", ["tf32 fast-functions", "tf32"]):
        assert checked_allowances(names) == expected
    with pytest.raises(InputError, match="allowance 'tf23'"):
        checked_allowances("tf23")


def test_flushed_subnormals_holds_in_every_float_dtype():
    flushes = Accuracy().allowing([Allowance.FLUSHED_SUBNORMALS]).flushes
    assert flushes >= {"float16", "bfloat16", "float32", "double"} and "int8" not in flushes


def test_finite_inputs_keeps_all_that_is_only_moved():
    x = np.float32([np.nan, -np.inf, np.inf, 3])
    assert made_finite(operators()["Abs"], 0, x).tolist() == [1, -1, 1, 3]
    assert made_finite(operators()["Transpose"], 0, x) is x


@pytest.mark.parametrize(("op", "position"), [("SoftmaxV2", 0), ("Attention", 3)])
def test_finite_inputs_keeps_a_mask_of_minus_infinity(op, position):
    x = np.float32([np.nan, -np.inf, np.inf, 3])
    assert made_finite(operators()[op], position, x).tolist() == [1, -np.inf, 1, 3]


def test_a_waiver_excuses_only_what_its_allowance_would():
    entry = entry_for("Tanh", "float32")
    for allowance, status in ("fast-functions", "waived"), ("tf32", "failed"):
        waivers = [{"kind": "value", "allow": allowance}]
        assert result_on(Shortcut, entry, waivers=waivers, kernel="tanh_from_exp").status == status


def test_a_kernel_for_a_width_may_decline_all_but_its_own_dtype(tmp_path):
    project = Project(tmp_path, in_process=True)
    backend = project.backend("""
        def run(self, call):
            if call.inputs[0].dtype.name != self.dtype:
                raise Unsupported("not in its definition")
            return right(call)

        def open(self, device, options):
            self.dtype = options["dtype"]
        """)
    run = "run", "--backend", backend, *project.spec("Transpose"), "--level=smoke", "--require-all"
    assert project.opcert(*run, "--option", "dtype=float32")[0] == 0
    assert project.opcert(*run, "--option", "dtype=int32")[0] == 1
