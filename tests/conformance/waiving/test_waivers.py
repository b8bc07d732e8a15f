"""Waivers excuse what they name, and nothing else."""

import numpy as np
import pytest
from inprocess import entry_for, result_on

from opcert.backends import Backend
from opcert.conformance.settings.waivers import read_waivers
from opcert.specs import InputError

IN_PROCESS = True
ADDR = {"op": "Addr", "dtype": "bfloat16"}
#: For faults and conditions that have nothing to do with large tensors.
SMALL = "--max-elements=64"


def test_torch_addr_is_waived_by_default_and_found_without(project):
    status, output = project.smoke("torch", **ADDR)
    assert status == 0 and project.report()["results"][0]["status"] == "waived"
    assert "rounds every step to 16 bits" in output
    status, output = project.smoke("torch", "--no-waivers", **ADDR)
    failure = project.failures()["value"]
    assert status == 1 and failure["input_elements"] == 1 and "exact result" in output
    assert project.opcert("replay", failure["path"], "--backend", "torch")[0] == 1
    assert project.opcert("replay", failure["path"], "--backend", "numpy")[0] == 0


@pytest.mark.slow
def test_a_built_in_waiver_never_holds_for_a_subclass(project):
    project.write(
        "sub.py", "from opcert.backends.torch import TorchBackend\nclass Sub(TorchBackend): pass"
    )
    assert project.smoke("sub.py:Sub", **ADDR)[0] == 1
    assert project.report()["verdicts"] == {"torch": "nonconformant"}


STEPWISE = """
    def open(self, device, options):
        self.worse = "worse" in options
    def run(self, call):
        x1, x2, x3, beta, alpha = call.inputs
        y = (alpha * x2)[:, None] * x3 + (beta * x1 if beta.item() else 0 * beta)
        return -y if self.worse and y.shape[1] > 8 else y
"""


@pytest.mark.slow
def test_a_looser_profile_still_catches_other_faults_and_other_devices(project):
    backend = project.backend(STEPWISE)
    waived = project.waivers('op = "Addr"\nkind = "value"\nprofile = "relaxed"\ndevice = "npu"')
    assert project.smoke(backend, *waived, "--device", "npu:1", **ADDR)[0] == 0
    assert project.smoke(backend, *waived, SMALL, "--device", "gpu", "--out", "o", **ADDR)[0] == 1
    assert project.smoke(backend, *waived, "--device", "npu", "--option", "worse=", **ADDR)[0] == 1
    assert project.failures()["value"]["inputs"][2]["shape"] == [9]


def test_a_condition_excuses_only_the_cases_that_meet_it(project):
    backend = project.backend("""
        def run(self, call):
            return call.inputs[0].copy() if call.attrs["decimals"] < 0 else right(call)
    """)
    for condition, status in [("{max = -1}", 0), ("[-1, -2]", 1)]:
        waived = project.waivers(f'kind = "value"\nwhen.attrs.decimals = {condition}')
        assert project.smoke(backend, *waived, SMALL, op="Round")[0] == status
    assert int(project.failures()["value"]["attrs"]["decimals"]) < -2


def test_a_condition_can_name_a_scalar_input(project):
    backend = project.backend("""
        def run(self, call):
            return right(call) + call.outputs[0].dtype.type(call.inputs[3].item() == 0)
    """)
    for condition, status in [("beta = 0", 0), ("alpha = 0", 1), ("beta = {min = 0.5}", 1)]:
        waived = project.waivers(f'op = "Addr"\nkind = "value"\nwhen.inputs.{condition}')
        assert project.smoke(backend, *waived, SMALL, **ADDR)[0] == status
    waived = project.waivers('op = "Addr"\nkind = "value"\nwhen.inputs.betta = 0')
    status, output = project.smoke(backend, *waived, **ADDR)
    assert status == 2 and "did you mean 'beta'" in output


def test_a_condition_can_name_the_size_of_the_output(project):
    backend = project.backend("""
        def run(self, call):
            y = right(call)
            return ~y if y.size == 1 else y
    """)
    for size, status in [(1, 0), (2, 1)]:
        waived = project.waivers(f'kind = "value"\nwhen.output_elements = {size}')
        run = project.smoke(backend, "--catalogue", *waived, op="ReduceAny", dtype="bool")
        assert run[0] == status


@pytest.mark.slow
def test_one_nan_does_not_excuse_the_rest_of_its_tensor(project):
    backend = project.backend("""
        def run(self, call):
            y = right(call)
            y[np.isnan(call.inputs[0])] = 0
            return y + (broken() and y.size > 1 << 16)
    """)
    waived = project.waivers('kind = "value"\nwhen.contains = "nan"')
    assert project.smoke(backend, *waived)[0] == 1
    project.fix()
    assert project.smoke(backend, *waived)[0] == 0


def test_a_waiver_can_name_elements_and_excuses_no_others(project):
    backend = project.backend("""
        def run(self, call):
            (x,), y = call.inputs, right(call)
            y[(x >= 88) & (y > 1e38)] = np.inf
            if broken() and (x >= 88).any():
                y[x == 1] = 0
            return y
    """)
    waived = project.waivers('op = "Exp"\nkind = "value"\nwhen.inputs.x = {min = 88}')
    assert project.smoke(backend, *waived)[0] == 1
    assert project.failures()["value"]["mismatch"]["inputs"]["x"]["text"] == "1.0"
    project.fix()
    for condition in ("inputs.x = {min = 88}", "result.magnitude = {min = 1e38}"):
        waived = project.waivers(f'op = "Exp"\nkind = "value"\nwhen.{condition}')
        assert project.smoke(backend, *waived)[0] == 0
        assert project.result()["status"] == "waived" and not project.report()["stale_waivers"]


def test_the_waivers_for_fmod_and_gcd_excuse_their_faults(project):
    run = "run", "--backend", "torch", "--catalogue", "--level", "smoke"
    flags = "--op", "Mod", "--op", "Gcd", "--dtype", "float32", "--dtype", "int32"
    assert project.opcert(*run, *flags)[0] == 0
    statuses = {(r["op"], r["dtype"]): r["status"] for r in project.report()["results"]}
    assert statuses["Gcd", "int32"] == "waived"
    assert statuses["Mod", "float32"] in ("waived", "passed")  # only its vector loop is wrong


NINE_IN_TEN = """
    calls = 0
    def run(self, call):
        self.calls += 1
        with open("calls", "a") as log:
            print(os.getpid(), file=log)
        y = right(call)
        if self.calls % 10 and y.size > 4:
            y.flat[0] = -1
        if broken() and y.ndim > 1 and y.size:
            y.flat[-1] = -1
        return y
"""


def test_a_waived_intermittent_fault_costs_no_shrinking_and_hides_no_steady_one(project):
    project.in_process = False  # so that a restart would show as another process
    backend, waived = project.backend(NINE_IN_TEN), project.waivers('kind = "nondeterministic"')
    project.smoke(backend, *waived, SMALL, "--out", "both")
    assert set(project.failures("both")) == {"value"}
    project.fix()
    (project.folder / "calls").unlink()
    assert project.smoke(backend, *waived, SMALL)[0] == 0 and project.result()["status"] == "waived"
    calls = (project.folder / "calls").read_text().split()
    assert len(set(calls)) == 1 and len(calls) <= 10 * project.result()["cases"]


def test_a_waiver_of_an_unsupported_test_is_not_stale(project):
    backend = project.backend("def supports(self, entry): return False\ndef run(self, call): ...")
    project.smoke(backend, *project.waivers('kind = "crash"'))
    assert not project.report()["stale_waivers"]


class DropsLargeScalars(Backend):
    def run(self, call):
        *tensors, scalars = call.inputs
        if (scalars < -3).any():
            raise ValueError("too low")
        with np.errstate(all="ignore"):
            return [
                np.asarray(x + np.where(s > 3, 0, s)) for x, s in zip(tensors, scalars, strict=True)
            ]


@pytest.mark.parametrize(("limit", "kinds"), [(3, set()), (4, {"value", "exception"})])
def test_a_condition_reaches_each_scalar_of_a_list(limit, kinds):
    waivers = [
        {"kind": "value", "when": {"inputs": {"scalars": {"min": limit}}}},
        {"kind": "exception", "when": {"inputs": {"scalars": {"max": -limit}}}},
    ]
    entry = entry_for("ForeachAddScalarList", "float32")
    result = result_on(DropsLargeScalars, entry, waivers=waivers)
    assert {failure.kind for failure in result.failures} == kinds and result.waived


def test_a_waiver_that_no_longer_applies_is_reported(project):
    status, output = project.smoke("numpy", *project.waivers('op = "Exp"\nkind = "crash"'))
    assert status == 0 and project.report()["stale_waivers"] == ["w.toml[0]"]
    assert "stale waiver" in output and project.report()["results"][0]["status"] == "passed"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('kind = "value"', "needs a looser `profile` or a `when`"),
        ('kind = "value"\nwhen = {}', "must say something"),
        ('kind = "value"\nallow = "tf23"', "did you mean 'tf32'"),
        ('kind = "value"\nallow = "finite-inputs"', "leaves cases out and excuses none"),
        ('kind = "crash"\nallow = "tf32"', "`allow` goes only with"),
        ('kind = "crsh"', "did you mean 'crash'"),
        ('kind = "crash"\nop = "Exq"', r"waiver\[0\].op: .*did you mean 'Exp'"),
        ('kind = "crash"\ndtype = "bfloat"', "did you mean 'bfloat16'"),
        ('kind = "crash"\nbakend = "x"', "did you mean 'backend'"),
        ('kind = "value"\nop = "Round"\nwhen.attrs.decimal = 1', "did you mean 'decimals'"),
        ('kind = "crash"\n[[waiver]]\nkind = "crash"\nreason = " "', r"waiver\[1\].reason"),
    ],
)
def test_a_bad_waiver_is_an_error_that_names_its_place(project, text, said):
    with pytest.raises(InputError, match=f"w.toml: .*{said}"):
        read_waivers(project.folder / project.waivers(text)[1], "w", {"Exp", "Round"})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("format_version = 2\nnew_key = 1", "format version 2.*upgrade opcert"),
        ("format-version = 2", "format version 2.*upgrade opcert"),
        ("format_version = 0", "a whole number from 1 up"),
    ],
)
def test_a_waiver_file_of_another_version_is_refused(project, text, said):
    with pytest.raises(InputError, match=f"w.toml: .*{said}"):
        read_waivers(project.write("w.toml", text), "w", set())
