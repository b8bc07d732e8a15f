"""Waivers excuse what they name, and nothing else."""

import pytest

from opcert.conformance.settings.waivers import read_waivers
from opcert.specs import InputError

ADDR = {"op": "Addr", "dtype": "bfloat16"}


def waivers(project, text):
    return "--waivers", project.write("w.toml", f'[[waiver]]\nreason = "known"\n{text}')


def test_torch_addr_is_waived_by_default_and_found_without(project):
    status, output = project.smoke("torch", **ADDR)
    assert status == 0 and project.report()["results"][0]["status"] == "waived"
    assert "rounds every step to 16 bits" in output
    status, output = project.smoke("torch", "--no-waivers", **ADDR)
    failure = project.failures()["value"]
    assert status == 1 and failure["input_elements"] == 1 and " ULP " in output
    assert project.opcert("replay", failure["path"], "--backend", "torch")[0] == 1
    assert project.opcert("replay", failure["path"], "--backend", "numpy")[0] == 0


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


def test_a_looser_profile_still_catches_other_faults_and_other_devices(project):
    backend = project.backend(STEPWISE)
    waived = waivers(project, 'op = "Addr"\nkind = "value"\nprofile = "relaxed"\ndevice = "npu"')
    assert project.smoke(backend, *waived, "--device", "npu:1", **ADDR)[0] == 0
    assert project.smoke(backend, *waived, "--device", "gpu", "--out", "o", **ADDR)[0] == 1
    assert project.smoke(backend, *waived, "--device", "npu", "--option", "worse=", **ADDR)[0] == 1
    assert project.failures()["value"]["inputs"][2]["shape"] == [9]


def test_a_condition_excuses_only_the_cases_that_meet_it(project):
    backend = project.backend("""
        def run(self, call):
            return call.inputs[0].copy() if call.attrs["decimals"] < 0 else right(call)
    """)
    for condition, status in [("{max = -1}", 0), ("[-1, -2]", 1)]:
        waived = waivers(project, f'kind = "value"\nwhen.attrs.decimals = {condition}')
        assert project.smoke(backend, *waived, op="Round")[0] == status
    assert int(project.failures()["value"]["attrs"]["decimals"]) < -2


def test_a_condition_can_name_a_scalar_input(project):
    backend = project.backend("""
        def run(self, call):
            return right(call) + call.outputs[0].dtype.type(call.inputs[3].item() == 0)
    """)
    for condition, status in [("beta = 0", 0), ("alpha = 0", 1), ("beta = {min = 0.5}", 1)]:
        waived = waivers(project, f'op = "Addr"\nkind = "value"\nwhen.inputs.{condition}')
        assert project.smoke(backend, *waived, **ADDR)[0] == status
    waived = waivers(project, 'op = "Addr"\nkind = "value"\nwhen.inputs.betta = 0')
    status, output = project.smoke(backend, *waived, **ADDR)
    assert status == 2 and "did you mean 'beta'" in output


def test_a_condition_can_name_the_size_of_the_output(project):
    backend = project.backend("""
        def run(self, call):
            y = right(call)
            return ~y if y.size == 1 else y
    """)
    for size, status in [(1, 0), (2, 1)]:
        waived = waivers(project, f'kind = "value"\nwhen.output_elements = {size}')
        run = project.smoke(backend, "--catalogue", *waived, op="ReduceAny", dtype="bool")
        assert run[0] == status


def test_one_nan_does_not_excuse_the_rest_of_its_tensor(project):
    backend = project.backend("""
        def run(self, call):
            y = right(call)
            y[np.isnan(call.inputs[0])] = 0
            return y + (broken() and y.size > 1 << 16)
    """)
    waived = waivers(project, 'kind = "value"\nwhen.contains = "nan"')
    assert project.smoke(backend, *waived)[0] == 1
    project.fix()
    assert project.smoke(backend, *waived)[0] == 0


def test_a_waiver_that_no_longer_applies_is_reported(project):
    status, output = project.smoke("numpy", *waivers(project, 'op = "Exp"\nkind = "crash"'))
    assert status == 0 and project.report()["stale_waivers"] == ["w.toml[0]"]
    assert "stale waiver" in output and project.report()["results"][0]["status"] == "passed"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('kind = "value"', "needs a looser `profile` or a `when`"),
        ('kind = "value"\nwhen = {}', "must say something"),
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
        read_waivers(waivers(project, text)[1], "w", {"Exp", "Round"})
