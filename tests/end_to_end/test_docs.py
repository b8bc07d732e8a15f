"""The guides' commands and code run as written, and the docs are current and whole."""

import re
import runpy

import pytest
from harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("guide", ["certifying.md", "reproducing.md"])
def test_a_guide_runs_as_written(project, guide):
    output, commands = "", 0
    for language, text in blocks(ROOT / "docs" / guide):
        if language in ("python", "toml"):
            project.write(text.splitlines()[0].removeprefix("# "), text)
        elif language == "text":
            lines = [line.strip() for line in text.splitlines() if "observed" not in line]
            assert not [line for line in lines if line not in output], output
        else:
            for line in text.splitlines():
                status, output = project.command("bash", "-c", line)
                assert status == int(line.partition("# exits ")[2] or 0), f"{line}\n{output}"
                commands += 1
    assert commands > 5


def test_the_operators_in_the_docs_pass_on_the_reference(project):
    code = [
        text for language, text in blocks(ROOT / "docs/own-operators.md") if language == "python"
    ]
    project.write("ops.py", "\n".join(["from opcert.reference import *", *code]))
    spec = (ROOT / "examples/specs/leaky_relu_binary.json").read_text()
    project.write("flip.json", spec.replace("LeakyRelu", "Flip").replace("slope", "axis"))
    assert (
        project.smoke("numpy", "--operators", "ops.py", "--specs", "flip.json", op="Flip")[0] == 0
    )


def test_the_settings_and_waivers_in_the_docs_are_valid(project):
    *settings, waivers = (text for _, text in blocks(ROOT / "docs/configuration.md"))
    project.write("pyproject.toml", "\n".join(settings))
    project.write("conformance/waivers.toml", waivers)
    project.write("conformance/regressions/.keep", "")
    status, output = project.smoke("numpy", "--specs", ROOT / "specs/data")
    assert status == 0 and "The datasheet promises 2 ULP" in output, output
    assert len(project.report()["terms"]["waivers"]) == 2


def test_generated_tables_and_the_schema_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["files"]().items():
        assert path.read_text() == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\(([^)#: ]*)(?:#([^)]*))?\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
