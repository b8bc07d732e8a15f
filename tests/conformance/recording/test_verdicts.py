"""A verdict says no more than the evidence does."""

import json
import subprocess
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from harness import OPCERT, ROOT, eventually
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from inprocess import entry_for, result_on
from sample_reports import report, result

from opcert.backends import Backend, Unsupported
from opcert.backends.numpy import NumpyBackend
from opcert.conformance.judging import reruns
from opcert.reports.formats.folder import write_report
from opcert.reports.records import Waived

RIGHT = "def run(self, call): return right(call)"
#: For runs in which large cases would show nothing more.
FEW = "--max-elements=8"
CERTIFIED = "conformant", "conformant_with_waivers"


def verdict(project, out="opcert-results"):
    (only,) = project.report(out)["verdicts"].values()
    return only


def test_a_shape_pool_that_leaves_classes_out_is_partial(project):
    backend = project.backend("""
        shape_pool = 1
        def run(self, call):
            y = right(call)
            return y if y.ndim == 2 else np.zeros_like(y)
    """)
    project.opcert("run", "--backend", backend, *project.spec("Round", "int32"))
    assert (verdict(project), project.result()["status"]) == ("incomplete", "partial")
    assert {"ranks 3", "shapes past 2^20 elements"} <= set(project.result()["uncovered"])


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("returned", "status"),
    [("np.full(call.outputs[0].shape, -7.0)", "failed"), ("right(call).astype(float)", "waived")],
)
def test_values_are_judged_behind_a_waived_dtype(project, returned, status):
    project.in_process = True
    backend = project.backend(f"def run(self, call): return {returned}")
    project.smoke(backend, *project.waivers('kind = "dtype"'))
    assert project.result()["status"] == status and project.result()["elements"] > 10_000
    assert set(project.failures()) <= {"value"}


@pytest.mark.slow
def test_a_kernel_that_always_raises_is_not_certified_by_a_waiver(project):
    backend = project.backend("def run(self, call): raise OSError('no')")
    status, output = project.smoke(
        backend, *project.waivers('kind = "exception"'), "--max-elements=1"
    )
    assert status == 5 and project.result()["status"] == "partial"
    assert "no element was judged" in output


def test_an_operator_that_is_nearly_all_open_is_not_certified(project):
    project.write(
        "ops.py",
        """
        import numpy as np
        from opcert.reference import operator

        @operator("Exp")
        def twice(x):
            return (x + x).open_where(~np.isnan(x.value))
        """,
    )
    spec = json.loads((project.folder / project.spec()[1]).read_text())
    spec["op_list"][0]["attrs"] = []
    project.write("one.json", json.dumps(spec))
    _, output = project.smoke("numpy", "--operators", "ops.py", "--specs", "one.json")
    assert project.result()["status"] == "partial" and "9% are open" in output, output


@pytest.mark.slow
def test_each_device_gets_its_own_result(project):
    backend = project.backend("""
        def open(self, device, options):
            self.wrong = device == "npu:0"
            time.sleep(0 if self.wrong else 1)
        def run(self, call):
            return np.asarray(-right(call)) if self.wrong else right(call)
    """)
    options = f"--opcert-backend={backend}", f"--opcert-specs={project.spec()[1]}"
    devices = "--opcert-device=npu:0", "--opcert-device=npu:1", "--opcert-level=smoke"
    options += ("--opcert-max-elements=8",)
    status, _ = project.suite("--dist=each", "--tx=2*popen", *options, *devices)
    results = project.report()["results"]
    assert {r["device"]: r["status"] for r in results} == {"npu:0": "failed", "npu:1": "passed"}
    assert status == 1 and verdict(project) == "nonconformant"
    assert len({r["id"] for r in results}) == 2


def test_linked_folders_of_specs_are_followed_and_a_loop_is_refused(project):
    for folder, op in (("specs/own", "exp"), ("elsewhere", "round")):
        name = f"{op}_binary.json"
        project.write(f"{folder}/{name}", (ROOT / "specs/data" / name).read_text())
    (project.folder / "specs/linked").symlink_to("../elsewhere")
    assert "2 files, 7 entries" in project.opcert("specs", "specs")[1]
    for name, target in (("back", ".."), ("self_binary.json", "self_binary.json")):
        (link := project.folder / "specs/own" / name).symlink_to(target)
        status, output = project.opcert("specs", "specs")
        assert status == 2 and "makes a loop" in output and len(output.splitlines()) == 1
        link.unlink()


@pytest.mark.parametrize(
    ("body", "kind", "flags"),
    [
        ("def close(self): os.abort()", "crash", []),
        ("def close(self): os.abort()", "crash", ["-n", "2"]),
        ("def close(self): raise OSError('stuck')", "exception", ["--in-process"]),
        ("def close(self): __import__('atexit').register(os.abort)", "crash", []),
    ],
)
def test_a_backend_that_fails_to_close_is_not_conformant(project, body, kind, flags):
    status, output = project.smoke(project.backend(f"{body}\n{RIGHT}"), *flags, FEW, op="Round")
    failed = [r for r in project.report()["results"] if r["status"] == "failed"]
    assert status == 1 and verdict(project) == "nonconformant", output
    assert [failure["kind"] for r in failed for failure in r["failures"]] == [kind]
    assert "<failure" in (project.folder / "opcert-results/junit.xml").read_text()


def edited(project, out, change):
    document = project.report(out)
    change(document)
    project.write(f"{out}/report.json", json.dumps(document))


def test_a_shard_whose_results_were_emptied_is_not_believed(project):
    project.in_process = True
    spec = json.loads((ROOT / "specs/data/round_binary.json").read_text())
    entries = [{**spec["op_list"][3], "bin_filename": name} for name in "ab"]
    project.write("two.json", json.dumps({**spec, "op_list": entries}))
    for number in (1, 2):
        run = "run", "--backend", "numpy", "--specs", "two.json", "--shard", f"{number}/2"
        project.opcert(*run, "--out", number)
    assert project.opcert("merge", 1, 2, "--out", "all")[0] == 0
    assert verdict(project, "all") == "conformant"
    edited(project, "2", lambda document: document.update(results=[]))
    status, output = project.opcert("merge", 1, 2, "--out", "all")
    assert status == 1 and verdict(project, "all") == "incomplete" and "missing" in output


def test_an_edited_verdict_or_status_is_not_believed(project):
    project.smoke(project.backend("def run(self, call): return np.asarray(-right(call))"), FEW)

    def whitewash(document):
        document["verdicts"]["vendor"], document["run"]["shortfalls"] = "conformant", []
        document["results"][0]["status"] = "passed"

    edited(project, "opcert-results", whitewash)
    project.opcert("report", "opcert-results")
    page = (project.folder / "opcert-results/report.md").read_text()
    assert "**nonconformant**" in page and "smoke level does not certify" in page


@pytest.mark.parametrize(
    "mistake", [("--waivers", "bad.toml"), ("--level", "smok"), ("--config", "bad.toml")]
)
def test_bad_input_leaves_no_earlier_pass_to_be_uploaded(project, mistake):
    write_report(report(result()), project.folder / "opcert-results")
    project.write("opcert-results/examples/kept.txt", "mine")
    project.write("bad.toml", "[[waiver]")
    assert project.opcert("run", "--backend", "numpy", *mistake)[0] == 2
    left = [
        path.name for path in project.folder.glob("opcert-results/**/*.*") if path.stat().st_size
    ]
    assert left == ["kept.txt"]


def test_a_second_run_into_the_same_folder_is_refused(project):
    backend = project.backend("""
        def run(self, call):
            Path("started").touch()
            while broken():
                time.sleep(0.05)
            return np.asarray(-right(call))
    """)
    arguments = "run", "--backend", backend, *project.spec(), "--level=smoke", FEW
    with subprocess.Popen([*OPCERT, *arguments], cwd=project.folder, stdout=subprocess.DEVNULL):
        eventually((project.folder / "started").exists)
        status, output = project.smoke("numpy")
        project.fix()
    assert status == 2 and "another run is writing here" in output
    assert verdict(project) == "nonconformant"


def test_an_exit_in_process_is_a_failure(project):
    status, _ = project.smoke(project.backend("def run(self, call): os._exit(0)"), "--in-process")
    assert status == 1 and verdict(project) == "nonconformant"


def test_a_plugin_that_falls_back_to_the_cpu_is_unsupported(project):
    # PyTorch's own lazy device has a kernel for exp and none for round, and does not even warn.
    project.write("lazy_plugin.py", "import torch._lazy.ts_backend as lazy\nlazy.init()")
    flags = "--device", "lazy", "--option", "plugin=lazy_plugin", "--max-elements", "4"
    _, output = project.smoke("torch", *flags, op="Round")
    assert project.result()["status"] == "unsupported" and "falls back to the CPU" in output, output


class WrongEverywhere(Backend):
    """`how` says in what way. Its declarations come as options too."""

    def open(self, device, options):
        self.how, self.calls = options["how"], 0
        vars(self).update(json.loads(options["declares"]))

    def run(self, call):
        (y,) = NumpyBackend().run(call)
        self.calls += 1
        wrong = np.where(np.isfinite(y), y * np.float16(-2) - 3, 1).astype(y.dtype)
        if self.how == "raises" or (self.how == "mixed" and self.calls % 3 == 0):
            raise RuntimeError("broken")
        if self.how == "declines" and y.size != 1:
            raise Unsupported("too large")
        ways = {"dtype": wrong.astype(float), "shape": wrong[None], "garbage": np.zeros(7, y.dtype)}
        ways["slightly"] = np.where(np.isfinite(y), y * np.float16(1.004) + 1e-6, 1).astype(y.dtype)
        return ways.get(self.how, wrong)


_DECLARATIONS = st.fixed_dictionaries(
    {},
    optional={
        "strided": st.just(True),
        "flushes_subnormals": st.just(["float16"]),
        "degenerate_shapes": st.just(False),
        "max_rank": st.integers(0, 8),
        "max_elements": st.sampled_from([1, 100]),
        "shape_pool": st.sampled_from([1, 4, 1000]),
    },
)
_CONDITIONS = [
    *({"rank": {"min": 0}}, {"elements": {"min": 1}}, {"empty": False}),
    *({"inputs": {"x": {"not": 12345}}}, {"result": {"not": -1}}, {"contains": ["nan"]}),
]
_WAIVERS = st.lists(
    st.one_of(
        st.builds(dict, kind=st.just("value"), when=st.sampled_from(_CONDITIONS)),
        st.builds(dict, kind=st.just("value"), profile=st.sampled_from(["relaxed", "cann"])),
        st.just({"kind": ["shape", "dtype", "exception"]}),
        st.just({"kind": ["nondeterministic", "unsupported", "partial"]}),
    ),
    min_size=1,
    max_size=4,
)
_WAYS = "values", "slightly", "dtype", "shape", "garbage", "raises", "declines", "mixed"


@pytest.mark.slow
@settings(max_examples=30, suppress_health_check=[HealthCheck.nested_given])
@given(st.sampled_from(_WAYS), _DECLARATIONS, _WAIVERS)
def test_no_mix_of_declarations_and_waivers_certifies_a_kernel_that_is_wrong_everywhere(
    how, declares, waivers
):
    options = {"how": how, "declares": json.dumps(declares)}
    entry = entry_for("Exp", "float16")
    # The kernel repeats itself every three calls, so further reruns of a case would show no more.
    with mock.patch.object(reruns, "_RERUNS", 6):
        found = result_on(WrongEverywhere, entry, waivers=waivers, max_elements=8, **options)
    # As if it were the only test of a whole run at a level that certifies.
    assert report(found).verdicts["test"] not in CERTIFIED


@pytest.mark.parametrize(
    ("counts", "status"),
    [
        ({"waived_elements": 499}, "waived"),
        ({"waived_elements": 300, "open_elements": 200}, "partial"),
        ({"waived_elements": 100, "waived_cases": 50}, "partial"),
        ({"waived_elements": 100, "waived_cases": 30, "empty_cases": 40}, "partial"),
    ],
)
def test_most_elements_and_most_cases_must_be_checked(counts, status):
    waived = replace(result(), waived=(Waived("w", "value", 1),), **counts)
    assert report(waived).results[0].status == status


def test_a_filter_that_leaves_nothing_out_still_certifies(project):
    status, _ = project.opcert(
        "run", "--backend", "numpy", *project.spec("Round", "int32"), "--op", "Round"
    )
    assert status == 0 and verdict(project) == "conformant"


def test_an_attribute_that_the_entry_does_not_list_is_named(project):
    flag, path = project.spec("Round", "int32")
    spec = json.loads((project.folder / path).read_text())
    spec["op_list"][0]["attrs"] = []
    project.write(path, json.dumps(spec))
    _, output = project.smoke("numpy", flag, path, op="Round", dtype="int32")
    assert "never varied: Round decimals=0" in output, output
