"""Stored examples: they travel, they run first, and damaged ones are refused."""

import io
import json
import os
import shlex
import shutil
import zipfile

import numpy as np
import pytest
from harness import ROOT, Project

from opcert.conformance.settings.waivers import read_waivers
from opcert.conformance.sources.spec_files import SpecFiles
from opcert.conformance.sources.stored import check_example
from opcert.reports.examples.file import decode, read_example
from opcert.reports.formats.json_report import read_report
from opcert.specs import InputError

FORMATS = ROOT / "tests/formats"

# Wrong only for strided inputs, and only with an option, so that a replay needs both.
STRIDED = """
    strided = True
    def open(self, device, options):
        self.fast = options.get("path") == "fast"
    def run(self, call):
        y = right(call)
        return y[::-1] if broken() and self.fast and not call.inputs[0].flags.c_contiguous else y
"""


def test_an_example_replays_alone_on_another_machine(project, tmp_path):
    status, output = project.smoke(
        project.backend(STRIDED), "--option", "path=fast", dtype="bfloat16"
    )
    failure = project.failures()["value"]
    assert status == 1 and failure["inputs"][0]["strides"] and failure["input_elements"] <= 4
    assert all(word in output for word in ("index", "got", "accepted", "exact result"))
    pasted = next(line for line in output.splitlines() if line.strip().startswith("opcert replay"))
    assert project.opcert(*shlex.split(pasted)[1:])[0] == 1
    elsewhere = Project(tmp_path / "elsewhere")
    shutil.copy(failure["path"], elsewhere.folder / "one.npz")
    replay = "replay", "one.npz", "--backend", elsewhere.backend(STRIDED)
    replay += ("--option=path=fast",)
    assert elsewhere.opcert(*replay)[0] == 1
    elsewhere.fix()
    assert elsewhere.opcert(*replay)[0] == 0


def test_stored_examples_run_first_and_are_never_deleted(project):
    project.in_process = True
    faulty = "def run(self, call): return right(call) + (broken() and call.inputs[0].shape == {})"
    backend = project.backend(faulty.format((4095,)))
    assert project.opcert("run", "--backend", backend, "--op", "Round", "--dtype", "int32")[0] == 1
    example = project.failures()["value"]["path"]
    content, ci = example.read_bytes(), {**os.environ, "CI": "true"}
    smoke = {"op": "Round", "dtype": "int32", "env": ci}
    # No case of this level has that shape, so only the example can show the fault.
    assert project.smoke(backend, "--max-elements", "100", **smoke)[0] == 1
    assert project.failures()["value"]["path"] == example
    kept = "--examples", example.parent, "--out", "other", "--max-elements", "100"
    assert project.smoke(backend, *kept, **smoke)[0] == 1
    assert project.failures("other")["value"]["path"].exists()
    project.fix()
    assert project.smoke(backend, **smoke)[0] == 0
    assert project.report()["results"][0]["stored_cases"] == 1
    assert list(example.parent.iterdir()) == [example] and example.read_bytes() == content
    example.write_bytes(content[:200])
    for command in ("run", "replay"):
        status, output = project.opcert(
            command, "--backend", backend, *[example] * (command != "run")
        )
        assert status == 2 and f"{example.name}: this example is damaged" in output


def edited(change, **members):
    with np.load(FORMATS / "example-1.npz") as archive:
        content = dict(archive)
    manifest = json.loads(content["manifest"].tobytes())
    change(manifest)
    content["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    np.savez(file := io.BytesIO(), **{**content, **members})
    return file.getvalue()


def first_input(**fields):
    return lambda manifest: manifest["calls"][-1]["inputs"][0].update(fields)


@pytest.mark.parametrize(
    ("change", "members", "said"),
    [
        (lambda m: m.update(format_version=99), {}, "version 99.*upgrade opcert"),
        (lambda m: m.pop("calls"), {}, "manifest.calls: this required key is missing"),
        (lambda m: m["calls"][-1]["attrs"].clear(), {}, "outside the operator's domain"),
        (lambda m: m["calls"][-1]["entry"].update(op="Mine"), {}, "give it with --operators"),
        (lambda m: m["calls"][-1]["outputs"][0].update(shape=[77]), {}, "do not follow"),
        (first_input(shape=[1000]), {}, "damaged"),
        (first_input(dtype="int16"), {}, "not those of its entry"),
        (first_input(shape=[1 << 40]), {}, "over the limit of 1024 MiB"),
        (first_input(offset=1 << 40), {}, "over the limit of 1024 MiB"),
        (lambda m: None, {"call0_input0": np.array([print], object)}, "damaged.*pickle"),
    ],
)
def test_a_damaged_example_gets_a_clear_error(change, members, said):
    with pytest.raises(InputError, match=f"^bad.npz: .*{said}"):
        check_example(decode(edited(change, **members), "bad.npz"), "bad.npz", SpecFiles())


def test_an_example_that_would_unpack_past_the_limit_is_refused():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("manifest.npy", b"x")
        archive.filelist[0].file_size = 1 << 31  # what the archive's directory claims
    with pytest.raises(InputError, match="needs 2048 MiB"):
        decode(file.getvalue(), "bomb.npz")


def test_version_1_of_each_stored_format_still_opens(project):
    example = read_example(FORMATS / "example-1.npz")
    assert example.case.strided and example.settings.options == {"path": "fast"}
    assert example.got[0].tobytes() == example.right[0][::-1].tobytes()
    replay = "replay", FORMATS / "example-1.npz", "--backend", project.backend(STRIDED)
    assert project.opcert(*replay, "--option=path=fast")[0] == 1
    report = read_report(FORMATS / "report-1.json")
    assert report.verdicts == {"vendor": "nonconformant"}
    (failure,) = report.results[0].failures
    assert failure.mismatch == example.failure.mismatch
    assert failure.example == f"examples/{example.file_name('bfloat16')}"
    waivers = read_waivers(FORMATS / "waivers-1.toml", "w", {"Addr", "Round"})
    assert [waiver.text() for waiver in waivers.values()] == [
        "value in my-npu Addr float16/bfloat16 on npu within the relaxed profile",
        "value/crash in Round Round_FP32_ND when rank >= 7 and elements is not 1 and "
        "output_elements <= 9 and decimals = -1 or -2 and x = 0.5 and not empty and strided and "
        "an input contains nan or -0",
        "unsupported/no_reference in any operator",
    ]
