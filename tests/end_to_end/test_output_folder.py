"""The output folder loses no file of the user's and no failure, and keeps no stale pass."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from checks import opcert
from harness import OPCERT, ROOT, eventually
from sample_reports import report, result

from opcert.conformance import check_kernel
from opcert.conformance.api.shared_folder import SharedFolder
from opcert.reports.formats.folder import write_report
from opcert.specs import InputError

NAMES = "report.json", "report.md", "report.html", "junit.xml"
CHECK = "check", "k.py:f", "--reference", "k.py:f"


def with_a_pass(project, out="opcert-results"):
    write_report(report(result()), project.folder / out)
    return project.folder / out


def left_in(folder):
    return [name for name in NAMES if (folder / name).exists()]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("words", [CHECK, ("run", "--in-process"), ("merge", "shard")])
def test_a_users_file_is_refused_and_kept(project, words, name):
    with_a_pass(project, "shard")
    out = with_a_pass(project, "out")
    (out / name).write_text("mine")
    status, output = opcert(project, *words, "--out", "out")
    assert status == 2 and f"{name}: opcert did not write this" in output
    assert left_in(out) == [name] and (out / name).read_text() == "mine"


def test_report_and_merge_replace_no_file_of_the_users(project):
    (project.folder / "old/examples").mkdir(parents=True)
    shutil.copy(ROOT / "tests/formats/report-1.json", project.folder / "old/report.json")
    (path,) = {f["example"] for r in project.report("old")["results"] for f in r["failures"]}
    shutil.copy(ROOT / "tests/formats/example-1.npz", project.folder / "old" / path)
    mine = project.write(f"new/{path}", "mine"), project.write("old/report.md", "mine")
    shutil.copy(project.folder / "old/report.json", project.folder / "new")
    assert opcert(project, "merge", "old", "--out", "new")[0] == 1
    assert opcert(project, "report", "old")[0] == 2
    assert [file.read_text() for file in mine] == ["mine", "mine"]


@pytest.mark.parametrize(
    ("words", "out"),
    [
        ((*CHECK, "--level", "standart"), "opcert-results"),
        ((*CHECK, "--device=a", "--device=b"), "opcert-results"),
        (("check", "k.py:f"), "opcert-results"),
        (("check", "--out", "other"), "other"),
        (("run", "--levle", "smoke"), "configured"),
        (("run", "--out=other", "--level"), "other"),
        (("run", "--config", "broken.toml", "--in-process"), "other"),
        (("--seed", "1", "sweep"), "configured"),
        (("rnu", "--out", "other"), "other"),
        (("merge", "configured", "--out", "other", "--nope"), "other"),
        (("merge", "other", "--out", "other", "--nope"), None),
        (("reprot", "configured"), None),
        (("replay", "run", "--nope"), None),
    ],
)
def test_a_usage_error_removes_the_earlier_report_and_no_other(project, words, out):
    project.write("pyproject.toml", '[tool.opcert]\nout = "configured"')
    project.write("broken.toml", 'level = smoke\nout = "other"')
    folders = [with_a_pass(project, name) for name in ("opcert-results", "configured", "other")]
    assert opcert(project, *words)[0] == 2
    for folder in folders:
        assert left_in(folder) == ([] if folder.name == out else list(NAMES))


@pytest.mark.parametrize("wrong", ["--opcert-levle=smoke", "--opcert-level"])
def test_so_does_one_of_pytests(project, wrong):
    out = with_a_pass(project, "out")
    assert project.forked("pytest", "--opcert-out=out", wrong)[0] == 4 and left_in(out)
    assert project.suite("--opcert-out=out", wrong)[0] == 4 and not left_in(out)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "words",
    [("check", "slow.py:f", "--reference=slow.py:f", "--inputs=n"), ("run", "--backend=slow.py:f")],
)
def test_sigterm_leaves_no_temporary_folder(project, tmp_path, words):
    project.write("slow.py", "import time\nopen('began', 'w').close()\ntime.sleep(100)")
    (temporary := tmp_path / "tmp").mkdir()
    env = {**os.environ, "TMPDIR": str(temporary)}
    with subprocess.Popen([*OPCERT, *words], cwd=project.folder, env=env) as command:
        eventually((project.folder / "began").exists)
        command.terminate()
    assert command.returncode != 0 and not list(temporary.iterdir())


def verdicts_in(folder):
    files = Path(folder).glob("*/report.json")
    return [verdict for f in files for verdict in json.loads(f.read_text())["verdicts"].values()]


@pytest.mark.usefixtures("in_own_folder")
def test_a_pass_replaces_only_the_failure_of_its_own_kernel():
    def scaling(factor):
        return lambda x: x * factor[0]

    def check(kernel, **more):
        check_kernel(kernel, torch.clone, "n; n=1", **{"level": "smoke", "out": "out", **more})

    wrong = scaling(factor := [2])
    with pytest.raises(AssertionError, match=r"Report: out/failed/lambda-\S+/report.html"):
        check(wrong)
    check(scaling([1]))
    assert verdicts_in(".") == verdicts_in("out/failed") == ["nonconformant"]
    assert verdicts_in("out/passed") == ["incomplete"]
    for file in Path("out").rglob("report.json"):
        for failure in json.loads(file.read_text())["results"][0]["failures"]:
            assert (file.parent / failure["example"]).exists()
    factor[0] = 1
    check(wrong)
    assert verdicts_in(".") == ["incomplete"] and not verdicts_in("out/failed")
    with pytest.raises(InputError):
        check(wrong, level="standart")
    assert not left_in(Path("out"))


@pytest.mark.usefixtures("in_own_folder")
def test_checks_that_end_at_once_lose_nothing():
    given = {"out": "out", "dtype": None, "device": None, "backward": False}

    def finish(k):
        shared = SharedFolder(torch.abs, torch.abs, f"n; n={k}", "", given)
        shared.begin()
        shared.write(report(result("passed" if k else "failed")))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(finish, range(6)))
    assert verdicts_in(".") == ["nonconformant"] and len(verdicts_in("out/passed")) == 5
