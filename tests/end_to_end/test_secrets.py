"""No secret reaches a file or the terminal, and no example chooses code to run."""

import base64
import io
import json
import re
import runpy
import shlex
import sys
import zipfile
from dataclasses import replace

import pytest
from checks import opcert
from harness import ROOT, Project

from opcert.reports.examples.file import encode, read_example

#: Without its digits, as a symptom would have it.
SECRET = "sesame"
TALKATIVE = """
    def open(self, device, options):
        self.token = options.get("token")
        if self.token == "sesame-expired":
            raise PermissionError(f"{self.token} has expired")
    def describe(self):
        return {"account": f"signed in with {self.token}"}
    def run(self, call):
        print("sending", self.token)
        if self.token and broken() and call.inputs[0].size == 1:
            raise RuntimeError(f"the server refuses {self.token}")
        return right(call)
"""
QUICK = "--op", "Round", "--level", "smoke", "--max-elements", "64", "--dtype", "int32"


def unpacked(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def all_in(folder):
    """The text of every file, and of the examples in it or inside its exported tests."""
    texts = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        content = path.read_bytes()
        texts.append(unpacked(content) if path.suffix == ".npz" else content)
        inner = re.findall(rb'EXAMPLE\w* = """(.*?)"""', content, re.DOTALL)
        texts += [unpacked(base64.b64decode(one)) for one in inner]
    assert texts
    return b"".join(texts).decode(errors="replace")


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("secrets"))
    project.run = "run", "--backend", project.backend(TALKATIVE), *QUICK
    device = f"--device=tcp://me:{SECRET}7@rig"
    status, project.output = project.opcert(*project.run, f"--option=token={SECRET}42", device)
    assert status == 1, project.output
    project.example = project.failures()["exception"]["path"]
    return project


def test_no_echo_of_a_secret_is_written_or_printed(failed):
    assert opcert(failed, "baseline", "opcert-results", "--out", "kept/known.json")[0] == 0
    assert "refuses [Filtered]" in failed.output and SECRET not in failed.output
    assert SECRET not in all_in(failed.folder / "opcert-results") + all_in(failed.folder / "kept")


def test_shards_merge_and_meet_their_baseline_after_the_secret_has_changed(failed):
    opcert(failed, "baseline", "opcert-results", "--out", "known.json")
    for k, token in enumerate(["one-token", "another"], 1):
        shard = f"--shard={k}/2", f"--out=shard{k}", f"--option=token={token}", "--in-process"
        failed.opcert(*failed.run, *shard)
    merge = "merge", "shard1", "shard2", "--out=joined", "--baseline=known.json"
    status, output = opcert(failed, *merge)
    assert status == 0, output


def test_a_replay_asks_for_the_secret(failed):
    (pasted,) = re.findall(r"opcert (replay .*)", failed.output)
    status, output = opcert(failed, *shlex.split(pasted))
    assert status == 2 and "put its real value" in output
    replay = "replay", failed.example, "--backend=vendor.py:Vendor", "--device=rig"
    status, output = opcert(failed, *replay)
    assert status == 5 and "--option=token=" in output and "passes" not in output
    for value, wanted in ((f"{SECRET}42", 1), (f"{SECRET}-expired", 2)):
        status, output = opcert(failed, *replay, f"--option=token={value}")
        assert status == wanted and SECRET not in output


def test_an_exported_test_reads_the_secret_from_the_environment(failed, monkeypatch):
    given = "--backend=vendor.py:Vendor", f"--option=token={SECRET}42"
    status, output = opcert(failed, "export", failed.example, *given, "--out=tests/test_a.py")
    assert status == 0 and "OPCERT_OPTION_TOKEN" in output
    assert SECRET not in output + all_in(failed.folder / "tests")
    test = runpy.run_path(str(failed.folder / "tests/test_a.py"))["test_round_exception"]
    with pytest.raises(KeyError, match="OPCERT_OPTION_TOKEN"):
        test()
    monkeypatch.setenv("OPCERT_OPTION_TOKEN", "another")
    with pytest.raises(AssertionError, match="FAILS"):
        test()


def test_a_command_that_cannot_start_is_named_without_its_secret(project):
    script = project.write("usage.py", "import sys; sys.exit(f'bad arguments: {sys.argv}')")
    command = f"exec:{sys.executable} {script} --token {SECRET}42"
    status, output = project.opcert("run", "--backend", command, *QUICK)
    assert status == 2 and "bad arguments" in output
    assert SECRET not in output + all_in(project.folder / "opcert-results")


def stored_by_an_earlier_release(project, **settings):
    example = read_example(ROOT / "tests/formats/example-1.npz")
    example = replace(example, settings=replace(example.settings, **settings))
    (project.folder / "old.npz").write_bytes(encode(example))


def test_the_secrets_in_files_of_earlier_releases_are_not_passed_on(project):
    stored_by_an_earlier_release(project, options={"password": SECRET})
    report = json.loads((ROOT / "tests/formats/report-1.json").read_text())
    report["terms"]["options"] = {"password": SECRET}
    report["run"]["command"].append(f"--option=password={SECRET}")
    project.write("new/report.json", json.dumps(report))
    for words in (
        ("show", "old.npz"),
        ("export", "old.npz", "--backend=numpy", "--out=new"),
        ("export", "old.npz", "--format=raw", "--out=new/raw"),
        ("report", "new"),
    ):
        status, output = opcert(project, *words)
        assert status == 0 and SECRET not in output
    (project.folder / "new/report.json").unlink()
    assert SECRET not in all_in(project.folder / "new")


@pytest.mark.parametrize(
    ("stored", "flag"),
    [({"options": {"plugin": "x"}}, "--option=plugin=x"), ({"device": "x:0"}, "--device=x:0")],
)
def test_a_backend_gets_no_option_or_device_from_an_example(project, stored, flag):
    backend = project.backend("""
        def open(self, device, options):
            Path("opened").write_text(f"{device} {dict(options)}")
        def run(self, call):
            return right(call)
    """)
    stored_by_an_earlier_release(project, **{"options": {}, "device": None, **stored})
    replay = "replay", "old.npz", "--backend", backend, "--in-process"
    status, output = opcert(project, *replay)
    assert status == 5 and flag in output
    assert (project.folder / "opened").read_text() == "None {}"
    assert opcert(project, *replay, flag)[0] == 0


def test_export_takes_no_backend_from_an_example(project):
    stored_by_an_earlier_release(project, target="other.py:Npu")
    status, output = opcert(project, "export", "old.npz")
    assert status == 2 and "--backend other.py:Npu" in output
    assert not list(project.folder.glob("*.py"))
