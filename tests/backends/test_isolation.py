"""Kernels that crash, hang, flake and keep state, and runs that are cut short."""

import os
import signal
import subprocess

import pytest
from harness import OPCERT, eventually, processes_in


def replays(project, backend, *failures):
    """Each example fails while the fault stands, and passes once it is fixed."""
    for failure in failures:
        assert project.opcert("replay", failure["path"], "--backend", backend)[0] == 1
    project.fix()
    status, output = project.opcert("replay", *(f["path"] for f in failures), "--backend", backend)
    assert status == 0, output


def test_a_crash_a_hang_and_a_wrong_value_in_one_entry(project):
    backend = project.backend("""
        def run(self, call):
            shape, y = call.inputs[0].shape, right(call)
            if broken() and len(shape) == 3:
                print("about to fall")
                ctypes.string_at(0)
            if broken() and shape == (129,):
                time.sleep(600)
            if broken() and shape == (3072,):
                y[-1] = -1
            return y
    """)
    selection = "--op", "Round", "--dtype", "int32", "--timeout", "2"
    status, output = project.opcert("run", "--backend", backend, *selection)
    failures = project.failures()
    assert status == 1 and set(failures) == {"crash", "timeout", "value"}, output
    assert "SIGSEGV" in failures["crash"]["message"] and "about to fall" in failures["crash"]["log"]
    assert failures["crash"]["inputs"][0]["shape"] == [1, 1, 1]
    assert "vendor.py" in failures["timeout"]["log"] and "\0" not in failures["timeout"]["log"]
    assert project.report()["run"]["finished"]
    replays(project, backend, *failures.values())


@pytest.mark.slow
def test_the_run_goes_on_when_every_call_ends_the_process(project):
    backend = project.backend("""
        def run(self, call):
            os.abort() if call.inputs[0].itemsize == 2 else os._exit(0)
    """)
    status, _ = project.opcert("run", "--backend", backend, "--op", "Round", "-n", "2")
    messages = [f["message"] for r in project.report()["results"] for f in r["failures"]]
    assert status == 1 and len(messages) == 4
    assert sum("SIGABRT" in m for m in messages) == sum("status 0" in m for m in messages) == 2


def test_each_kind_of_wrong_answer_is_reported(project):
    backend = project.backend("""
        def run(self, call):
            x, y = call.inputs[0], right(call)
            if x.ndim == 2 and x.size:
                x.flat[0] = 7 if x.flat[0] != 7 else 8
            if x.ndim == 3 and x.size:
                ctypes.memset(x.ctypes.data + x.nbytes, 0, 1)
            return {4: y[None], 5: y.astype(float), 6: y.tolist()}.get(x.ndim, y)
    """)
    selection = "--op", "Round", "--dtype", "int32", "--max-elements=256"
    assert project.opcert("run", "--backend", backend, *selection)[0] == 1
    failures = project.failures()
    assert set(failures) == {"input_changed", "out_of_bounds", "shape", "dtype", "exception"}
    assert {failure["input_elements"] for failure in failures.values()} == {1}
    assert "must return a NumPy array" in failures["exception"]["message"]


@pytest.mark.slow
def test_an_exception_that_spoils_the_device_does_not_spoil_later_tests(project):
    backend = project.backend("""
        spoilt = False
        def run(self, call):
            Vendor.spoilt |= call.inputs[0].dtype == np.float16 and call.inputs[0].size > 2
            if Vendor.spoilt:
                raise RuntimeError("device-side assert")
            return right(call)
    """)
    project.opcert(
        "run", "--backend", backend, "--op", "Exp", "--level", "smoke", "--max-elements=8"
    )
    statuses = {result["dtype"]: result["status"] for result in project.report()["results"]}
    assert statuses == {"bfloat16": "passed", "float16": "failed", "float32": "passed"}
    assert project.failures()["exception"]["input_elements"] == 3


def test_a_device_that_cannot_be_reopened_leaves_the_rest_not_run(project):
    backend = project.backend("""
        def open(self, device, options):
            if Path("dead").exists():
                raise OSError("card fell off the bus")
        def run(self, call):
            Path("dead").touch()
            os.abort()
    """)
    status, output = project.opcert("run", "--backend", backend, "--op", "Exp")
    assert [r["status"] for r in project.report()["results"]] == ["failed", "not_run", "not_run"]
    assert status == 1 and "crash" in project.failures()
    assert output.count("- backend vendor was lost") == 1 and "not_run: " not in output


@pytest.mark.slow
def test_a_fault_in_one_call_of_twenty_is_nondeterministic(project):
    backend = project.backend("""
        calls = 0
        def run(self, call):
            self.calls += 1
            y = right(call)
            if broken() and self.calls % 20 == 0 and y.size:
                y.flat[0] = -1
            return y
    """)
    project.smoke(backend)
    ((kind, failure),) = project.failures().items()
    assert kind == "nondeterministic" and failure["intermittent"]
    assert failure["input_elements"] == 1 and failure["mismatch"]["got"]["text"] == "-1.0"
    replays(project, backend, failure)


@pytest.mark.slow
def test_a_fault_that_needs_an_earlier_call_replays_with_it(project):
    backend = project.backend("""
        plans = {}
        def run(self, call):
            attrs = self.plans.setdefault(call.inputs[0].shape, call.attrs)
            call.attrs.update(attrs if broken() else {})
            return right(call)
    """)
    project.smoke(backend, op="Round")
    failure = project.failures()["value"]
    assert failure["earlier_calls"] == 1 and not failure["intermittent"]
    replays(project, backend, failure)


def test_compiling_has_its_own_time_limit(project):
    backend = project.backend("""
        def open(self, device, options):
            self.pause = float(options["pause"])
        def prepare(self, call):
            time.sleep(self.pause)
            self.pause = 0
        def run(self, call):
            return right(call)
    """)
    assert project.smoke(backend, "--timeout", "2", "--option", "pause=3")[0] == 0


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("import libnpu_missing", "No module named 'libnpu_missing'"),
        ("os.abort()", "SIGABRT"),
        ("flushes_subnormals = ['flaot32']", "did you mean 'float32'"),
        ("def open(self, device, options): raise OSError('no card')", "no card"),
    ],
)
def test_a_backend_that_cannot_start_gets_one_message(project, body, said):
    backend = project.backend(f"{body}\ndef run(self, call): pass")
    status, output = project.opcert("run", "--backend", backend)
    assert status == 2 and output.count(said) == 1 and "Traceback" not in output
    assert not project.report()["run"]["finished"] or "passed" not in str(
        project.report()["results"]
    )


def test_vendor_code_loads_only_in_a_child_unless_asked(project):
    backend = project.backend("""
        with open("importers", "a") as log:
            print("pytest" in sys.modules, file=log)
        def run(self, call):
            return right(call)
    """)
    importers = project.folder / "importers"
    assert project.smoke(backend)[0] == 0 and set(importers.read_text().split()) == {"False"}
    importers.unlink()
    assert project.smoke(backend, "--in-process")[0] == 0
    assert (
        set(importers.read_text().split()) == {"True"} and project.report()["terms"]["in_process"]
    )


STUCK = """
    def run(self, call):
        if call.inputs[0].dtype == np.float32 and not Path("stuck").exists():
            supervisor = Path(f"/proc/{os.getppid()}/stat").read_text()
            Path("worker").write_text(supervisor.rpartition(")")[2].split()[1])
            os.system("sleep 600 &")
            Path("stuck").touch()
            ctypes.PyDLL(None).sleep(600)  # holds the interpreter's lock, as native code may
        return right(call)
"""


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("victim", "number", "workers"),
    [
        ("group", signal.SIGINT, "1"),
        ("main", signal.SIGTERM, "2"),
        ("main", signal.SIGKILL, "1"),
        ("worker", signal.SIGKILL, "2"),
    ],
)
def test_a_run_that_is_cut_short_keeps_its_results_and_leaves_nothing(
    project, victim, number, workers
):
    arguments = "--backend", project.backend(STUCK), "--op", "Round", "--level", "smoke"
    arguments += ("--max-elements=8",)
    process = subprocess.Popen(
        [*OPCERT, "run", *arguments, "-n", workers],
        cwd=project.folder,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    eventually((project.folder / "stuck").exists)
    # Even SIGKILL finds the finished results on disk.
    eventually(lambda: any(r["status"] == "passed" for r in project.report()["results"]))
    worker = int((project.folder / "worker").read_text())
    os.kill({"group": -process.pid, "main": process.pid, "worker": worker}[victim], number)
    assert process.wait(120) != 0
    eventually(lambda: not processes_in(project.folder))
    report = project.report()
    statuses = {result["dtype"]: result["status"] for result in report["results"]}
    assert statuses["float32"] == "not_run" and "passed" in statuses.values()
    assert report["verdicts"] == {"vendor": "incomplete"} and not report["run"]["finished"]
