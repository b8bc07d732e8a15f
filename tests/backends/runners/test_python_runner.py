"""The Python runner serves a backend class unchanged, in an environment that has no opcert."""

import ast
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from far import through_python
from harness import ROOT
from inprocess import entry_for
from libraries import compile_broken, copying

from opcert.backends.runners.files import python_sources
from opcert.backends.session.base import BackendSpec
from opcert.conformance.planning.ahead import new_session
from opcert.specs.call import Call, Case, Output
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space

NEGATION = """
import os, sys

import numpy as np

from opcert.backends import Backend, Call, Unsupported

print("the SDK's banner")


class Npu(Backend):
    name, negative_strides, flushes_subnormals = "npu", True, ("bfloat16",)

    def open(self, device, options):
        self.device, self.fault = device, options.get("fault")

    def describe(self):
        return {"device": f"{self.device} {self.fault}"}

    def run(self, call: Call):
        os.write(1, b"\\x00 a line for each call\\n" + sys.stdin.buffer.read())
        (x,) = call.inputs
        if self.fault == "aborts" and x.size > 2:
            os.abort()
        return np.where(x == 3, x, -x) if self.fault == "three" else -x
"""


def test_all_that_it_carries_is_written_for_python_3_9():
    needs_pydantic = {"opcert/specs/documents.py", "opcert/specs/schema.py"}
    for path, source in python_sources().items():
        if path not in needs_pydantic:
            ast.parse(source, path, feature_version=(3, 9))


def test_the_runner_command_prints_the_same_whole_file_each_time(project):
    for language, word in (("python", "class Backend:"), ("c", "typedef struct opcert_call")):
        first, second = (project.opcert("runner", language) for _ in range(2))
        assert first == second and word in Path(first[1].strip()).read_text()


def test_the_example_passes_in_an_old_python_which_the_report_names(
    project, old_python, through_old_python
):
    backend = through_old_python(f"{ROOT}/examples/vendor_backend.py:MyNpu")
    assert subprocess.run([old_python, "-Ic", "import opcert"], capture_output=True).returncode
    dtypes = "--dtype", "float8_e5m2", "--op", "Transpose", "--max-elements", "1024"
    status, output = project.smoke(backend, *dtypes, dtype="bfloat16")
    report = project.report()
    assert status == 0 and {r["status"] for r in report["results"]} == {"passed"}, output
    described = report["backends"][0]["description"]
    assert (described["python"][:4], described["numpy"][:5]) == ("3.9.", "1.23.")
    assert described["kernels"] == "1.0.0" and report["backends"][0]["host"]


def test_a_fault_shrinks_and_replays_with_its_device_and_option(project, through_old_python):
    backend = through_old_python(f"{project.write('npu.py', NEGATION).name}:Npu")
    setup = "--device", "npu:1", "--option", "fault=three"
    given = "--catalogue", *setup, "--max-elements", "1024"
    status, output = project.smoke(backend, *given, op="Neg", dtype="int32")
    (failure,) = project.failures().values()
    assert status == 1 and failure["input_elements"] == 1, output
    assert project.result()["device"] == "npu:1 three" and "reversed" in str(
        project.result()["covered"]
    )
    assert project.report()["backends"][0]["declarations"]["flushes_subnormals"] == "bfloat16"
    replay = "replay", failure["path"], "--backend", backend
    assert project.opcert(*replay, *setup)[0] == 1 and project.opcert(*replay)[0] == 5

    # Nothing runs a command that only an example names.
    for verb in ("replay", "export"):
        status, output = project.opcert(verb, failure["path"])
        assert status == 2 and "--backend" in output
    project.write("npu.py", NEGATION.replace("x == 3", "False"))
    export = "export", failure["path"], "--backend", backend, *setup, "--out=test_a.py"
    assert project.opcert(*export)[0] == 0
    assert project.forked("pytest", "test_a.py")[0] == 0


def test_a_sweep_runs_through_a_command_from_a_settings_file(project, through_old_python):
    backend = through_old_python(f"{project.write('npu.py', NEGATION).name}:Npu")
    project.write("pyproject.toml", f'[tool.opcert]\nbackend = ["{backend}"]\n')
    status, output = project.opcert("sweep", "--op=Neg", "--dtype=float16", "--option=fault=three")
    assert status == 1 and project.failures()["value"]["wrong_elements"] == 1, output


def test_a_crash_has_its_cause_and_line_and_the_command_starts_again(project, through_old_python):
    project.write("npu.py", NEGATION)
    spec = BackendSpec(
        through_old_python("npu.py:Npu"), options={"fault": "aborts"}, folder=project.folder
    )
    x = np.float32([1, 2, 3])
    wide, narrow = (
        Case.of(Call(entry_for("Neg", "float32"), (y,), {}, (Output(y.shape, y.dtype),)))
        for y in (x, x[:2])
    )
    with closing(new_session(spec)) as session:
        crashed = session.run(wide)
        assert crashed.kind == "crash" and "SIGABRT" in crashed.message
        assert 'npu.py", line 24 in run' in crashed.log and '"opcert/' not in crashed.log
        assert session.run(narrow).outputs[0].tolist() == [-1, -2]


def test_a_backend_may_spawn_a_process_and_print_from_c(project, through_old_python):
    project.write("sdk.py", """
        import ctypes, multiprocessing, os
        from opcert.backends import Backend

        def nothing():
            pass

        class Sdk(Backend):
            def run(self, call):
                (helper := multiprocessing.get_context("spawn").Process(target=nothing)).start()
                helper.join()
                ctypes.CDLL(None).printf(b"the helper gave %d", helper.exitcode)
                os.abort()
    """)  # fmt: skip
    spec = BackendSpec(through_old_python("sdk:Sdk"), folder=project.folder)
    with closing(new_session(spec)) as session:
        assert "the helper gave 0" in session.run(copying(np.ones(2, np.float32))).log


def test_a_class_may_extend_a_built_in_backend(project):
    project.write("npu.py", "from opcert.backends.torch import TorchBackend as Npu")
    spec = BackendSpec(through_python("npu.py:Npu"), folder=project.folder)
    with closing(new_session(spec)) as session:
        assert session.supports(entry_for("Exp", "float32"))
        assert session.run(copying(np.ones(2, np.float32))).outputs[0].tolist() == [1, 1]


def test_an_old_python_serves_a_shared_library_too(tmp_path, through_old_python):
    target = through_old_python(compile_broken(tmp_path / "libbroken.so"))
    with closing(new_session(BackendSpec(target, options={"fault": "unwritten-tail"}))) as session:
        assert session.run(copying(np.ones(5, np.float32))).unwritten.elements.tolist() == [4]


def test_the_backend_gets_the_very_call_that_a_child_process_gives_it(project):
    target = project.backend("""
        def run(self, call):
            views = [x if x is None else (x.dtype, x.shape, x.strides) for x in call.inputs]
            raise Unsupported(repr((call.entry, call.in_place, call.attrs, call.outputs, views)))
    """)
    spaces = [Space(entry_for(op, "float32")) for op in ("ConcatD", "LayerNormV4", "ScatterAdd")]
    cases = [build(s, r) for s in spaces for r in recipes_for(s, Level.SMOKE, 0, 64, True, True)]
    seen = []
    for one in (target, through_python(target)):
        with closing(new_session(BackendSpec(one, folder=project.folder))) as session:
            seen.append([session.run(case).message for case in cases])
    assert seen[0] == seen[1] and all("Entry(" in message for message in seen[0])


@pytest.mark.parametrize(
    ("returned", "in_the_child", "in_a_runner"),
    [
        ("x[None]", "returned", "returned"),
        ("x.astype(np.complex128)", "returned", "returned"),
        ("x.astype(str)", "returned", "returned"),
        ("np.zeros(1 << 21)", "returned", "exception"),
        ("np.zeros(2, 'f4, i4')", "exception", "exception"),
    ],
)
def test_a_wrong_shape_or_dtype_is_the_kernels_fault_and_not_the_links(
    project, returned, in_the_child, in_a_runner
):
    target = project.backend(f"def run(self, call):\n    x = call.inputs[0]\n    return {returned}")
    x = np.ones(2, np.float32)
    for one, kind in ((target, in_the_child), (through_python(target), in_a_runner)):
        with closing(new_session(BackendSpec(one, folder=project.folder))) as session:
            outcome = session.run(copying(x))
        assert outcome.kind == kind
        if kind == "returned":
            np.testing.assert_array_equal(outcome.outputs[0], eval(returned), strict=True)
