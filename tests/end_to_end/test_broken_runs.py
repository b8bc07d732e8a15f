"""Runs in unkind surroundings: other Pythons, broken files, full disks and untidy backends."""

import os
import shutil
from xml.etree import ElementTree

import pytest
from harness import OPCERT, ROOT, processes_in

RIGHT = "def run(self, call): return right(call)"
WRONG = "def run(self, call): return np.asarray(-right(call))"
FORMATS = ROOT / "tests/formats"
EXP = "--op", "Exp", "--dtype", "float32", "--level", "smoke"


def test_a_python_without_memfd_create(project):
    project.write("site/sitecustomize.py", "import os\ndel os.memfd_create")
    path = os.pathsep.join(filter(None, ["site", os.environ.get("PYTHONPATH")]))
    status, output = project.smoke("numpy", env={**os.environ, "PYTHONPATH": path})
    assert status == 0, output


def test_a_broken_file_in_a_folder_is_named_and_the_rest_run(project):
    text = (project.folder / project.spec("Round", "int32")[1]).read_text()
    project.write("ops/good_binary.json", text)
    twice = text.replace('"op_type"', '"op_type": "Other", "op_type"')
    project.write("ops/bad_binary.json", twice)
    status, output = project.opcert("specs", "ops")
    assert status == 0 and "skipped: ops/bad_binary.json" in output and "1 testable" in output
    run = "run", "--backend", "numpy", "--specs", "ops"
    status, output = project.opcert(*run)
    assert status == 1 and "ops/bad_binary.json" in output and "given twice" in output
    assert project.result()["status"] == "passed"
    assert project.report()["verdicts"] == {"numpy": "incomplete"}
    assert project.opcert(*run, "--specs", "ops/bad_binary.json")[0] == 2


def test_a_disk_that_fills_gets_one_message_and_the_result_on_the_terminal(project):
    filling = """
import errno, os, pathlib
write = pathlib.Path.write_bytes
def write_unless_full(path, data):
    if os.path.exists("full"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    return write(path, data)
pathlib.Path.write_bytes = write_unless_full
"""
    backend = project.backend(f"def open(self, device, options): Path('full').touch()\n{WRONG}")
    status, output = project.command(
        *OPCERT[:-1], filling + OPCERT[-1], "run", "--backend", backend, *EXP, "--max-elements=8"
    )
    assert status == 1 and output.count("No space left on device") == 1, output
    assert "nonconformant" in output and "accepted" in output and "Traceback" not in output
    assert not project.report()["run"]["finished"]


@pytest.mark.sampled
@pytest.mark.parametrize("version", [1, 2])
def test_the_sample_of_each_format_goes_through_the_commands(project, version):
    waivers = "--waivers", FORMATS / "waivers-1.toml"
    status, output = project.smoke("numpy", *waivers, op="Round")
    assert status == 0, output
    project.write("old/report.json", (FORMATS / f"report-{version}.json").read_text())
    (example,) = (f["example"] for r in project.report("old")["results"] for f in r["failures"])
    (project.folder / "old/examples").mkdir()
    shutil.copy(FORMATS / f"example-{version}.npz", project.folder / "old" / example)
    for command, expected in [
        (("report", "old"), 0),
        (("diff", "old", "old"), 0),
        (("merge", "old", "--out", "merged"), 1),
        (("baseline", "old", "--out", "known.json"), 2 if version == 1 else 0),  # 1 has no ledger
        (("show", f"old/{example}"), 0),
        (("replay", f"old/{example}", "--backend", "numpy"), 0),
        (("export", f"old/{example}", "--backend=numpy"), 0),
    ]:
        status, output = project.opcert(*command)
        assert status == expected, output
    assert project.report("merged")["verdicts"] == project.report("old")["verdicts"]
    for sample in ("baseline-1.json", "baseline-2.json"):
        status, output = project.smoke(project.backend(RIGHT), "--baseline", FORMATS / sample)
        assert "no longer fails" in output and "(special values): infinity" in output, output


def test_maxprocesses_limits_the_workers(project):
    options = (
        "--opcert-backend=numpy",
        "--opcert-level=smoke",
        f"--opcert-specs={project.spec()[1]}",
    )
    status, output = project.suite("-n", "3", "--maxprocesses", "2", *options)
    assert status == 0 and "2 workers" in output, output


def test_export_takes_several_examples(project):
    project.in_process = True
    backend = project.backend(WRONG)
    project.smoke(backend, "--dtype", "float16", "--max-elements=8", op="Round")
    examples = sorted(project.folder.glob("opcert-results/examples/*.npz"))[:2]
    for out in ("tests", "tests/test_both.py"):
        assert project.opcert("export", *examples, "--backend", backend, "--out", out)[0] == 0
    assert project.opcert("export", *examples, "--format", "raw", "--out", "raw")[0] == 0
    assert len(list(project.folder.glob("raw/*/example.json"))) == 2
    assert "4 failed" in project.forked("pytest", "-q", "tests")[1]


def test_own_operators_may_import_a_sibling_and_need_no_spec_file(project):
    project.write("ops/constants.py", "SLOPE = 0.25")
    project.write(
        "ops/mine.py",
        """
        from constants import SLOPE
        from opcert.reference import Attr, operator

        @operator("Mine", attrs={"offset": Attr(0.0, 2.0)})
        def mine(x, offset):
            return x * SLOPE + offset

        @operator("IsOdd", dtypes=["integer"])
        def is_odd(x):
            return x % 2 == 1
        """,
    )
    flags = "--operators", "ops/mine.py", "--op", "Mine", "--op", "IsOdd", "--level", "smoke"
    status, output = project.opcert("run", "--backend", "numpy", *flags)
    results = project.report()["results"]
    assert status == 0 and {r["status"] for r in results} == {"passed"}, output
    assert sorted(" ".join([r["op"], *r["dtypes"]]) for r in results) == [
        *("IsOdd int32 bool", "IsOdd int8 bool", "Mine bfloat16", "Mine float16", "Mine float32")
    ]
    assert "offset" in results[0]["covered"]["attributes"]


def test_a_server_that_the_backend_starts_is_reaped(project):
    backend = project.backend(f"""
        def open(self, device, options):
            import subprocess
            subprocess.Popen("sleep 60 & exec sleep 60", shell=True, start_new_session=True)
        {RIGHT}
    """)
    assert project.smoke(backend, op="Round")[0] == 0
    assert not processes_in(project.folder)


def test_a_log_is_bounded_during_a_call(project):
    backend = project.backend("""
        def run(self, call):
            if not Path("largest").exists():
                largest = 0
                for _ in range(200):
                    print("still waiting " * 40_000)
                    largest = max(largest, os.fstat(1).st_size)
                    time.sleep(0.005)
                Path("largest").write_text(str(largest))
            return right(call)
    """)
    project.smoke(backend, op="Round")
    assert int((project.folder / "largest").read_text()) < 50_000_000  # of 112,000,000


def test_junit_has_each_reason_in_the_body_too(project):
    backend = project.backend("def run(self, call): raise Unsupported('no kernel yet')")
    project.smoke(backend, "--require-all")
    root = ElementTree.parse(project.folder / "opcert-results/junit.xml")
    told = [element for element in root.iter() if element.get("message")]
    assert len(told) == 2 and all(element.get("message") in element.text for element in told)


def test_a_torch_that_lacks_a_private_module_gets_a_clear_message(project):
    for name in ("__init__", "_dynamo/__init__"):
        project.write(f"site/torch/{name}.py", "__version__ = '9.0'")
    path = os.pathsep.join(filter(None, ["site", os.environ.get("PYTHONPATH")]))
    status, output = project.smoke("inductor", env={**os.environ, "PYTHONPATH": path})
    assert status == 2 and "PyTorch 9.0 lacks a private part" in output, output
