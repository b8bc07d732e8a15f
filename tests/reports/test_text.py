"""Text stays text: one run in which everything that a user can name is hostile."""

import ast
import json
import os
import runpy
import subprocess
from xml.etree import ElementTree

import pytest
from harness import ROOT, Project
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from markup import having, parsed, text
from sample_reports import failure, report, result
from typer.testing import CliRunner

from opcert.conformance.cli import app
from opcert.reports.diff.changes import changes
from opcert.reports.examples.file import read_example
from opcert.reports.files import shell_command
from opcert.reports.formats import html, json_report, junit, markdown
from opcert.reports.records import BackendRecord, WaiverRecord
from opcert.reports.text.changes import change_lines
from opcert.specs.errors import printable

MARKUP = (
    "../../</script><img src=x id=owned><!-- ]]> \\| ``` '''\"\"\" $(touch owned) [/b] 算子 {x}"
)
NASTY = f"{MARKUP}\x1b[2J\r\n# @all\x00\x0c\u202e\u2028\uffff"
BROKEN = f"{NASTY}\ud800\udcff"
OUT = "-out <b> 'é'"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("text") / "a" / "b" / "vendor")
    backend = project.backend(
        f"""
        name = {BROKEN!a}

        def describe(self):
            return {{self.name: self.name}}

        def run(self, call):
            if call.inputs[0].dtype != np.float32:
                raise Unsupported(self.name)
            if call.inputs[0].size == 1 and broken():
                os.write(2, b"\\xff\\x1b[0m</pre>")
                raise RuntimeError(self.name)
            return right(call)
        """,
        file="my 'npu' $x.py",
    )
    spec = json.loads((ROOT / "specs/data/exp_binary.json").read_text())
    for i, entry in enumerate(spec["op_list"]):
        entry["bin_filename"], entry["inputs"][0]["name"] = f"{NASTY}{i}", NASTY
    project.write("specs/<i>&_binary.json", json.dumps(spec))
    project.write("specs/other_binary.json", json.dumps(spec | {"op_type": NASTY}))
    waiver = f'[[waiver]]\nop = "Exp"\nkind = "unsupported"\nreason = {json.dumps(NASTY)}'
    project.write("waivers.toml", waiver)
    status, output = project.opcert(
        *("run", "--backend", backend, "--specs=specs", "--waivers=waivers.toml", "--level=smoke"),
        *(f"--out={OUT}", "--option", f"text={MARKUP}\n\x1b\udcff"),
    )
    assert status == 1, output
    return project, output, project.folder / OUT


def test_terminal_and_json(run):
    project, output, out = run
    assert all(line.replace("\t", "").isprintable() for line in output.split("\n"))
    assert f"RuntimeError: {MARKUP}" in output
    (backend,) = json_report.read_report(out).backends
    assert backend.name.startswith(MARKUP) and backend.error is None
    assert project.report(OUT)["terms"]["waivers"][0]["reason"] == NASTY


def test_files_stay_in_the_output_folder(run):
    project, _, out = run
    (example,) = (out / "examples").iterdir()
    assert example.name.replace("-", "_").removesuffix(".npz").isidentifier()
    outside = [p for p in project.folder.parents[2].rglob("*") if project.folder not in p.parents]
    assert [path.name for path in outside] == ["a", "b", "vendor"]


def test_xml(run):
    root = ElementTree.parse(run[2] / "junit.xml").getroot()
    assert root[0].get("name").startswith(MARKUP)
    assert f"RuntimeError: {MARKUP}" in root.find(".//failure").text


def markdown_shape(source):
    tokens = MarkdownIt().enable("table").parse(source)
    return [(t.type, [child.type for child in t.children or ()]) for t in tokens]


def test_markdown(run):
    source = (run[2] / "report.md").read_text()
    page = parsed(f"<body>{MarkdownIt().enable('table').render(source)}</body>")
    assert page.find(".//td/code").text.startswith(MARKUP[:70])
    assert not {"img", "script", "h1", "a"} & {element.tag for element in page.iter()}


def test_html(run, opened):
    page = parsed(opened(run[2] / "report.html", "open").content())
    assert len(page.findall(".//script")) == 2 and page.find(".//*[@id='owned']") is None
    assert text(having(page, "verdict")[0]).startswith(MARKUP)
    assert len(having(page, "detail")) == 6
    assert all(MARKUP in text(detail) for detail in having(page, "detail"))


def test_pasted_command_replays(run):
    project, output, out = run
    on_page = having(parsed((out / "report.html").read_text()), "command")[0].text
    command = next(line.strip() for line in output.splitlines() if "opcert replay" in line)
    assert command in (out / "report.md").read_text()
    for script in (command, f'cd "$0" && {on_page}'):
        status, told = project.command("bash", "-c", script, out)
        assert status == 1 and f"FAILS on {MARKUP}" in told
    assert not [*project.folder.rglob("owned")]


def test_exported_files(run):
    project, _, out = run
    (example,), file = (out / "examples").iterdir(), project.folder / "test_it.py"
    as_test = ["--out", str(file), f"--backend={read_example(example).settings.target}"]
    for words in (as_test, ["--format=raw", "--out", str(project.folder / "raw")]):
        assert CliRunner().invoke(app, ["export", str(example), *words]).exit_code == 0
    kinds = [type(node) for node in ast.parse(file.read_bytes()).body]
    assert kinds == [ast.Expr, ast.Import, ast.ImportFrom, ast.FunctionDef, ast.Assign]
    with pytest.raises(AssertionError, match="RuntimeError"):
        runpy.run_path(str(file))["test_exp_exception"]()
    description = json.loads((project.folder / "raw/example.json").read_text())
    assert description["call"]["inputs"][0]["name"] == NASTY
    status, shown = project.opcert("show", example, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert status == 0 and MARKUP.encode("ascii", "backslashreplace").decode() in shown
    assert all(line.isprintable() for line in shown.split("\n"))


def report_of(word):
    fault = failure(message=word, log=word, facts=(word,), example=word, attrs={word: word})
    return report(
        result("failed", word, word, word, failures=(fault,), chip=word, device=word),
        result("unsupported", word, word, word, reason=word),
        backends=[BackendRecord(word, word, {word: word}, {word: word})],
        waivers=(WaiverRecord(word, word, word),),
        options={word: word},
        shortfalls=(word,),
        profile=word,
        level=word,
    )


PIECES = st.sampled_from([*"<>&'\"`|\\*_[]#\n\r \ud800", "```", "</script>", "<!--", "]]>"])


@given(st.lists(PIECES | st.characters(), min_size=1, max_size=8).map("".join))
@example(BROKEN)
def test_no_text_changes_the_structure_of_any_format(word):
    def shapes(one):
        page, xml, md = (module.render(one).encode().decode() for module in (html, junit, markdown))
        trees = parsed(page), ElementTree.fromstring(xml)
        return [[(e.tag, sorted(e.attrib)) for e in t.iter()] for t in trees], markdown_shape(md)

    assert shapes(report_of(word)) == shapes(report_of("plain"))
    told = "\n".join(change_lines(changes(report(), report_of(word)), report_of(word)))
    assert told == printable(told, keep="\n")


def test_shell_gets_each_word_back():
    words = [MARKUP, NASTY.replace("\0", ""), "\udcff'\\", "", "~", "a\tb", "!!", "*"]
    line = shell_command(["printf", "%s\\0", *words])
    printed = subprocess.run(["bash", "-c", line], capture_output=True, check=True).stdout
    assert line.isprintable() and printed.split(b"\0")[:-1] == list(map(os.fsencode, words))
