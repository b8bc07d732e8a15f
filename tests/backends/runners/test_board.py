"""Real far sides: an aarch64 library under qemu, and a server that ssh reaches."""

import re
import shlex
import shutil
import sys
from contextlib import closing

import numpy as np
import pytest
from far import c_runner, command, runner_file
from harness import ROOT, Project, eventually, processes_in
from libraries import EXAMPLE, compile_broken, copying

from opcert.backends.session.base import BackendSpec
from opcert.conformance.planning.ahead import new_session

FIVE = np.ones(5, np.float32)


def test_the_page_takes_a_board_from_a_cross_compiler_to_a_report(tmp_path, aarch64):
    project = Project(shutil.copytree(EXAMPLE, tmp_path / "c", ignore=lambda *_: ["libkernels.so"]))
    page, output, reports = (ROOT / "docs/remote.md").read_text(), "", []
    for language, text in re.findall(r"^```(sh|text)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language == "text":
            assert not [line for line in text.splitlines() if line.strip() not in output], output
            continue
        status, output = project.command("bash", "-ec", text)
        assert status == int(text.partition("# exits ")[2] or 0), output
        reports += [project.report()] if "opcert run " in text else []
    right, wrong = reports
    assert {result["status"] for result in right["results"]} == {"passed"}
    assert len({result["op"] for result in right["results"]}) == 5
    assert "aarch64" in right["backends"][0]["host"]
    (result,) = wrong["results"]
    assert {failure["input_elements"] for failure in result["failures"]} == {1}


def test_guard_pages_work_on_aarch64_through_ssh(ssh, tmp_path, aarch64):
    library = compile_broken(tmp_path / "a.so", aarch64.compiler)
    far = shlex.join(map(str, [*aarch64.emulator, c_runner(aarch64.compiler), library]))
    told = {
        "none": "",
        "over-read": "read at least 1 byte past the end of input 0 (x)",
        "under-write": "wrote at least 4 bytes before the start of output 0 (y)",
        "aborts": "the process was killed by SIGABRT (Aborted)",
    }
    for fault, message in told.items():
        with closing(new_session(BackendSpec(command(*ssh, far), options={"fault": fault}))) as own:
            assert own.run(copying(FIVE)).message == message


@pytest.mark.parametrize("language", ["c", "python"])
def test_a_kernel_that_hangs_does_not_outlive_its_link(ssh, tmp_path, language):
    runner = [c_runner()] if language == "c" else [sys.executable, runner_file("python")]
    far = f"cd {tmp_path} && " + shlex.join(map(str, [*runner, compile_broken(tmp_path / "a.so")]))
    spec = BackendSpec(command(*ssh, far), options={"fault": "over-read-then-hang"}, timeout=1)
    with closing(new_session(spec)) as session:
        session.open()
        assert processes_in(tmp_path)
        assert session.run(copying(FIVE)).message.endswith("no answer after 1 s")
        eventually(lambda: not processes_in(tmp_path))


def test_a_link_that_is_cut_leaves_its_test_not_run_and_the_next_one_passes(ssh, project):
    backend = project.backend("""
        def run(self, call):
            if broken() and call.inputs[0].size > 9:
                Path("fixed").touch()
                sshd = Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1]
                os.kill(int(sshd), 9)
                time.sleep(600)
            return right(call)
    """)
    far = f"cd {project.folder} && exec {sys.executable} {runner_file('python')} {backend}"
    status, output = project.smoke(command(*ssh, far), "--dtype=float16", "--max-elements=64")
    cut, later = project.report()["results"]
    assert (status, cut["status"], later["status"]) == (1, "not_run", "passed"), output
    assert "the command exited with status 255" in cut["reason"] and not cut["failures"]
