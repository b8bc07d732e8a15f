"""Operators that users declare, outside opcert."""

import os

from harness import ROOT

EXAMPLE = ROOT / "examples/own_operator.py"
SPECS = "--specs", ROOT / "examples/specs"


def test_the_example_passes_on_its_backend_and_on_the_reference(project):
    backends = "--backend", f"{EXAMPLE}:MyKernels", "--backend", "numpy"
    options = "--operators", EXAMPLE, "--level", "smoke", "-n", "2"
    status, output = project.opcert("run", *SPECS, *backends, *options)
    assert status == 0 and [r["status"] for r in project.report()["results"]] == ["passed"] * 8, (
        output
    )
    assert project.report()["terms"]["operators"][0]["path"] == str(EXAMPLE)


def test_its_failures_shrink_and_replay(project):
    backend = project.backend("def run(self, call): return np.maximum(call.inputs[0], 0)")
    assert project.smoke(backend, *SPECS, "--operators", EXAMPLE, op="LeakyRelu")[0] == 1
    failure = project.failures()["value"]
    assert failure["input_elements"] == 1
    assert project.opcert("replay", failure["path"], *failure["replay_arguments"])[0] == 1
    status, output = project.opcert("replay", failure["path"], "--backend", backend)
    assert status == 2 and "--operators" in output


def test_operators_load_from_an_entry_point(project):
    project.write("site/mine.py", EXAMPLE.read_text())
    project.write("site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1")
    project.write("site/mine-1.dist-info/entry_points.txt", "[opcert.operators]\nmine = mine")
    path = f"{project.folder / 'site'}:{os.environ.get('PYTHONPATH', '')}".rstrip(":")
    assert (
        project.smoke("numpy", *SPECS, op="Softsign", env={**os.environ, "PYTHONPATH": path})[0]
        == 0
    )


def test_replacing_a_built_in_operator_is_reported(project):
    project.write(
        "ops.py",
        """
        from opcert.reference import Attr, operator
        operator("Round", attrs={"decimals": Attr(0)})(lambda x, decimals: x)
        """,
    )
    status, output = project.smoke("numpy", "--operators", "ops.py", op="Round")
    assert status == 0 and "Round is judged by your own declaration" in output


def test_an_example_is_not_judged_by_the_built_in_operator_that_it_replaced(project):
    project.write("ops.py", "from opcert.reference import operator\noperator('Neg')(lambda x: x)")
    backend = project.backend("def run(self, call): return np.asarray(-call.inputs[0])")
    assert project.smoke(backend, "--catalogue", "--operators=ops.py", op="Neg")[0] == 1
    failure = project.failures()["value"]
    assert project.opcert("replay", failure["path"], *failure["replay_arguments"])[0] == 1
    status, output = project.opcert("replay", failure["path"], "--backend", backend)
    assert status == 2 and "another Neg" in output and "--operators" in output


def test_a_broken_declaration_gets_a_message_that_names_its_line(project):
    project.write("ops.py", "from opcert.reference import operator\noperator('A', shape=1)")
    status, output = project.opcert("run", "--operators", "ops.py")
    assert status == 2 and "ops.py: line 2: TypeError" in output and "Traceback" not in output
    head = "import numpy as np\nfrom opcert.reference import operator\n@operator('Softsign')\n"
    project.write("ops.py", head + "def f(x):\n    return np.tanh(x)")
    status, output = project.opcert("run", *SPECS, "--operators", "ops.py", "--backend", "numpy")
    assert status == 2 and "ops.py: line 5" in output and "tolerance=" in output
