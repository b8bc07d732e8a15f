"""report.json's schema, junit.xml, report.md, and what a run prints and writes."""

import json
import os
import pty
import subprocess
from importlib.resources import files
from xml.etree import ElementTree

import jsonschema
import pytest
from harness import OPCERT, Project, eventually
from sample_reports import failure, large_report, report, result
from typer.testing import CliRunner

from opcert.conformance.cli import app
from opcert.conformance.engine.events import Advanced
from opcert.conformance.recording.heartbeat import CheckProgress
from opcert.reports.formats import answer, json_report, junit, markdown, terminal
from opcert.reports.formats.folder import RENDERERS
from opcert.reports.records import BackendRecord, Status
from opcert.reports.text import summary
from opcert.reports.verdicts import exit_status
from opcert.specs.errors import InputError

SCHEMA = json.loads((files("opcert.reports") / "report.schema.json").read_text())


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A failing run with its output piped, in a project whose own pytest set-up is broken."""
    project = Project(tmp_path_factory.mktemp("real"))
    project.write("conftest.py", "raise SystemExit('the conftest was loaded')")
    project.write("pyproject.toml", '[tool.pytest.ini_options]\naddopts = "--no-such-option"')
    backend = project.backend("""
        def run(self, call):
            return np.asarray(-right(call)) if call.inputs[0].size == 1 else right(call)
    """)
    quick = (
        "import opcert.conformance.recording.heartbeat as p; p.HEARTBEAT_SECONDS = 0.05; "
        + OPCERT[-1]
    )
    selection = "--op", "Exp", "--dtype", "float16", "--level", "smoke"
    env = {**os.environ, "PYTEST_ADDOPTS": "--nor-this"}
    return project, *project.command(
        *OPCERT[:-1], quick, "run", "--backend", backend, *selection, env=env
    )


def test_piped_progress_is_plain_lines(real):
    _, status, output = real
    progress = output.partition("= opcert =")[0].rstrip("=\n").splitlines()[1:]
    assert status == 1
    assert all(line.isprintable() for line in output.split("\n"))
    assert any("; running vendor-Exp-float16" in line for line in progress)
    (failed,), last = (line for line in progress if " tests in " not in line), progress[-1]
    assert failed.startswith("FAILED vendor: Exp float16")
    assert last.startswith("1/1 tests") and last.endswith(": 1 failed")


def test_terminal_gets_a_live_bar(project):
    backend = project.backend("""
        def open(self, device, options):
            time.sleep(1)

        def supports(self, entry):
            return False

        def run(self, call): ...
    """)
    ours, theirs = pty.openpty()
    command = [*OPCERT, "run", "--backend", backend, "--op", "Exp"]
    env, shown = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}, b""
    with subprocess.Popen(command, cwd=project.folder, env=env, stdout=theirs) as process:
        os.close(theirs)
        with os.fdopen(ours, "rb", 0) as terminal, pytest.raises(OSError):  # how a terminal ends
            while True:
                shown += terminal.read(4096)
    assert process.returncode == 5
    assert b"0/3 tests" in shown and b"  vendor-Exp-" in shown and b"3 unsupported" in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")  # the cursor is back


def test_every_format_is_rebuilt_from_the_json_alone(real, tmp_path):
    out = real[0].folder / "opcert-results"
    document = real[0].report()
    document["added"] = document["results"][0]["added"] = {"by": "a newer opcert"}
    (tmp_path / "report.json").write_text(json.dumps(document))
    assert CliRunner().invoke(app, ["report", str(tmp_path)]).exit_code == 0
    for name in RENDERERS:
        assert (tmp_path / name).read_text() == (out / name).read_text()
    assert json.loads((tmp_path / "report.json").read_text()) == document
    jsonschema.validate(document, SCHEMA)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "upgrade opcert"),
        ({"results": [{}]}, r"results\[0\].backend"),
        ({"verdicts": {}}, "no verdict"),
        ({"backends": []}, "not among the backends"),
    ],
)
def test_bad_report_is_refused(real, tmp_path, change, message):
    (tmp_path / "report.json").write_text(json.dumps(real[0].report() | change))
    with pytest.raises(InputError, match=message):
        json_report.read_report(tmp_path)


def test_schema_refuses_what_is_not_a_report(real):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    document = real[0].report()
    document["results"][0]["status"] = "fine"
    with pytest.raises(jsonschema.ValidationError, match="fine"):
        jsonschema.validate(document, SCHEMA)


@pytest.mark.parametrize("require_all", [False, True])
@pytest.mark.parametrize("finished", [False, True])
def test_junit_is_red_exactly_when_the_run_is(finished, require_all):
    lost = [BackendRecord("npu", "npu", error="cannot be opened")]
    reports = [
        report(*results, finished=finished, require_all=require_all, backends=backends)
        for status in Status
        for results in ([], [result(status)], [result(op="Round"), result(status)])
        for backends in (None, lost)
    ]
    for one in reports:
        root = ElementTree.fromstring(junit.render(one))
        red = int(root.get("failures")) + int(root.get("errors"))
        assert red == len(root.findall(".//failure") + root.findall(".//error"))
        assert bool(red) == bool(exit_status(one))


def test_junit_shows_only_a_pass_as_a_pass():
    one = report(*(result(status, op=status) for status in Status), shortfalls=("smoke",))
    cases = list(ElementTree.fromstring(junit.render(one)).iter("testcase"))
    assert [case.get("classname") for case in cases if not len(case)] == ["npu.passed"]
    assert len(cases) == len(Status) + 1
    (failed,) = (element for case in cases for element in case.iter("failure"))
    assert "opcert replay out/examples/value.npz" in failed.text


def test_markdown_gives_the_verdict_the_failure_and_the_gaps():
    text = markdown.render(report(result("failed"), result("unsupported", "Round")))
    assert "| `npu` | **nonconformant** | `standard profile` | 1 | 1 |" in text
    assert "\nopcert replay out/examples/value.npz --backend npu.py:Npu\n" in text
    assert "Round float16: unsupported: why unsupported" in text
    assert "**The run did not finish.**" in markdown.render(report(result(), finished=False))


def test_an_operators_refusals_share_one_line():
    refusals = [result("partial", dtype=d, reason=f"no {d}") for d in ("int8", "float16")]
    unknown = [result("no_reference", op) for op in ("New", "Newer")]
    assert summary.caveats(report(*refusals, *unknown)) == [
        "npu: 2 tests of Exp float16, int8: partial: some cases were declined: no int8"
        " (and other reasons)",
        "npu: 2 tests of New, Newer: no_reference: why no_reference",
    ]


def test_markdown_stays_short():
    assert len(markdown.render(large_report(1000, failing=0.5)).splitlines()) < 150
    long = "x" * 5000
    fault = failure(message=f"{long}\n" * 40, replay_arguments=(long,))
    results = [
        result("failed", f"{i}{long}", long, f"{i}{long}", failures=(fault,)) for i in range(99)
    ]
    assert len(markdown.render(report(*results, shortfalls=(long,) * 99))) < 65_536


def test_junit_has_only_what_junit_10_allows_on_its_root():
    root = ElementTree.fromstring(junit.render(report(result("unsupported"), result())))
    assert root.attrib.keys() == {"name", "time", "tests", "failures", "errors"}


@pytest.mark.parametrize("require_all", [False, True])
def test_junit_follows_the_exit_status_of_a_broken_spec_file(require_all):
    run = report(result(), broken_specs=("a_binary.json: not valid JSON",), require_all=require_all)
    root = ElementTree.fromstring(junit.render(run))
    assert (root.get("failures") != "0") == (exit_status(run) != 0)


def test_the_last_line_counts_what_was_declined():
    declined = result("unsupported", op="Round"), result("unsupported", op="Addr", by_width=True)
    run = report(result(), result(op="Sin", declined_cases=3), *declined)
    counts = "1 of 3 entries (2 of 4 tests), and some cases of 1 test"
    assert terminal.render(run).splitlines()[-1] == f"Not tested: npu declined {counts}."
    assert terminal.render(report(result())).splitlines()[-1].startswith("Report: ")


def test_an_answer_shows_the_kernels_own_frame_and_not_opcerts():
    frames = "kernel.py", files("opcert.conformance") / "pairs/backend.py"
    log = "".join(f'  File "{path}", line 1\n' for path in frames)
    failed = result("failed", failures=(failure("exception", mismatch=None, log=log),))
    text = answer.render(report(failed, reference="model.py:f"), has_page=False)
    assert '"kernel.py"' in text and "backend.py" not in text


def test_a_check_tells_its_progress_on_standard_error(monkeypatch, capsys):
    monkeypatch.setattr("opcert.conformance.recording.heartbeat.HEARTBEAT_SECONDS", 0.01)
    progress, printed = CheckProgress(), []
    progress.handle(Advanced("softmax-float32", cases=12, compiles=3))
    progress.start()
    eventually(lambda: printed.append(capsys.readouterr().err) or "\n" in "".join(printed))
    progress.close()
    assert "".join(printed).startswith("softmax-float32: 12 cases and 3 compiles so far")
