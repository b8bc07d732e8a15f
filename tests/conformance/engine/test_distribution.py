"""Many devices, remote workers and shards."""

import json
import shutil

import pytest

from opcert.conformance.settings.loading import checked_settings
from opcert.specs.reader import BUNDLED

WRONG_IN_HALF = """
    def open(self, device, options):
        with open(Path(__file__).with_name("opened"), "a") as log:
            print(device, os.getppid(), file=log)
    def run(self, call):
        y = right(call)
        return -y if y.dtype == np.float16 else y
"""


@pytest.mark.parametrize(
    ("devices", "each", "asked", "workers"),
    [
        ([], None, 100, 100),
        (["cpu"], 3, 100, 3),
        (["cuda:0"], None, 100, 1),
        (["npu:0", "npu:1"], None, 100, 2),
        (["npu:0", "npu:1"], 4, 100, 8),
        (["npu:0", "npu:1", "npu:2"], None, 2, 3),
    ],
)
def test_how_many_workers_the_devices_get(devices, each, asked, workers):
    assert checked_settings(device=devices, workers_per_device=each).workers(asked) == workers


@pytest.mark.parametrize(
    ("backend", "visible", "workers"), [("triton", "0", 1), ("triton", "", 8), ("torch", "0", 8)]
)
def test_a_backend_that_chooses_a_gpu_gets_a_gpus_workers(
    backend, visible, workers, monkeypatch, tmp_path
):
    monkeypatch.setattr("opcert.conformance.settings.options._GPU_FILES", [tmp_path])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert checked_settings(backend=[backend]).workers(8) == workers


def test_workers_are_spread_over_the_devices(project):
    arguments = "--device", "npu:0", "--device", "npu:1", "-n", "16", "--level", "smoke"
    arguments += "--max-elements", "8"
    project.opcert("run", "--backend", project.backend(WRONG_IN_HALF), "--op", "Round", *arguments)
    contexts = set((project.folder / "opened").read_text().splitlines())
    assert sorted(line.split()[0] for line in contexts) == ["npu:0", "npu:1"]
    assert {result["device"] for result in project.report()["results"]} == {"npu:0", "npu:1"}


@pytest.mark.slow
def test_workers_in_other_folders_need_no_shared_disk(project, tmp_path):
    shutil.copy(BUNDLED / "exp_binary.json", project.folder)
    remote = [f"--tx=popen//chdir={tmp_path / name}" for name in ("a", "b")]
    options = f"--opcert-backend={project.backend(WRONG_IN_HALF)}", "--opcert-specs=exp_binary.json"
    small = "--opcert-level=smoke", "--opcert-max-elements=8"
    for stored in (0, 1):
        status, output = project.suite("--dist=load", *remote, *options, *small)
        assert status == 1 and "1 failed, 2 passed" in output, output
        assert sum(result["stored_cases"] for result in project.report()["results"]) == stored
    assert project.failures()["value"]["path"].exists()
    assert not [*tmp_path.glob("[ab]/**/*.npz"), *tmp_path.glob("[ab]/**/report.json")]


def test_merged_shards_equal_one_run(project):
    project.in_process = True
    backend, spec = project.backend(WRONG_IN_HALF), BUNDLED / "exp_binary.json"
    run = "run", "--backend", backend, "--specs", spec, "--level", "smoke", "--max-elements=64"
    project.opcert(*run, "--out", "whole")
    for number in (1, 2):
        project.opcert(*run, "--shard", f"{number}/2", "--out", number)
    assert project.opcert("merge", 2, 1, "--out", "merged")[0] == 1
    whole, merged = project.report("whole"), project.report("merged")
    for result in whole["results"] + merged["results"]:
        del result["seconds"]
    assert (merged["results"], merged["verdicts"]) == (whole["results"], whole["verdicts"])
    assert project.failures("merged")["value"]["path"].exists()


def test_merge_certifies_only_a_whole_set_of_like_shards(project):
    project.in_process = True
    spec = json.loads((BUNDLED / "round_binary.json").read_text())
    project.write("one.json", json.dumps({**spec, "op_list": spec["op_list"][3:]}))
    run = "run", "--backend", "numpy", "--specs", "one.json"
    assert project.opcert(*run, "--shard", "1/2", "--out", "a")[0] == 0
    assert project.report("a")["verdicts"] == {"numpy": "incomplete"}
    project.opcert(*run, "--shard", "2/2", "--out", "b")
    project.opcert(*run, "--shard", "2/2", "--out", "c", "--profile", "relaxed")
    for shards, status, verdict, said in [
        ("ab", 0, "conformant", "1 passed"),
        ("a", 1, "incomplete", "shard 2/2 is missing"),
        ("ac", 1, "incomplete", "c differs from a in profile"),
    ]:
        code, output = project.opcert("merge", *shards, "--out", "all")
        assert (code, project.report("all")["verdicts"]["numpy"]) == (status, verdict)
        assert said in output
