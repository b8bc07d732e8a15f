"""The guides' commands and code run as written. test_manual.py checks the docs' text."""

import re

import pytest
from harness import ROOT


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def typed(project, line, fresh):
    """Unless `fresh`, the shell only expands an opcert command, and that is then forked."""
    if fresh or not re.fullmatch(r"opcert [^|&;<>]*", line):
        return project.command("bash", "-c", line)
    _, words = project.command("bash", "-c", rf"printf '%s\n' {line}")
    return project.forked(*words.splitlines())


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("guide", "least"),
    [
        ("getting-started", 3),
        ("check", 2),
        ("certifying", 3),
        ("reproducing", 6),
        ("own-operators", 2),
        ("ci", 6),
        ("c-interface", 2),
        ("reference/python", 1),
    ],
)
def test_a_guide_runs_as_written(project, guide, least):
    """Blocks of `sh` are run. Those of `bash` are slow, or need what is not here."""
    page, output, commands = ROOT / f"docs/{guide}.md", "", 0
    file_names = iter(re.findall(r"Save\s+this\s+as\s+`(\S+)`", page.read_text()))
    for language, text in blocks(page):
        if language in ("python", "toml"):
            project.write(text.splitlines()[0].removeprefix("# "), text)
        elif language in ("json", "c"):
            project.write(next(file_names), text)
        elif language == "text":
            # Counts, the worst element and the bits of a NaN depend on the processor.
            varying = "fact ", "severity ", "worst "
            lines = [x for x in map(str.strip, text.splitlines()) if not x.startswith(varying)]
            assert not [line for line in lines if line.partition("nan (")[0] not in output], output
        elif language == "sh":
            for line in text.splitlines():
                status, output = typed(project, line, fresh=guide == "getting-started")
                assert status == int(line.partition("# exits ")[2] or 0), f"{line}\n{output}"
                commands += 1
    assert commands >= least


def test_the_operators_in_the_docs_pass_on_the_reference(project):
    code = [text for kind, text in blocks(ROOT / "docs/own-operators.md") if kind == "python"]
    project.write("ops.py", "\n".join(code))
    spec = ROOT / "examples/specs/leaky_relu_binary.json"
    flip = spec.read_text().replace("LeakyRelu", "Flip").replace("slope", "axis")
    specs = "--specs", spec, "--specs", project.write("flip.json", flip)
    project.smoke("numpy", "--operators", "ops.py", *specs, "--op", "LeakyRelu", op="Flip")
    assert [result["status"] for result in project.report()["results"]] == ["passed"] * 2


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("kernel", "status"),
    [("x * (gate / 6)", 0), ("x * gate * np.float32(1 / 6)", 0), ("x * gate * 0.166667", 1)],
)
def test_the_docs_way_to_allow_other_orders_accepts_those_and_no_more(project, kernel, status):
    (code,) = (text for _, text in blocks(ROOT / "docs/own-operators.md") if "either(" in text)
    spec = (ROOT / "examples/specs/softsign_binary.json").read_text()
    project.write("ops.py", code)
    project.write("spec.json", spec.replace("Softsign", "HardSwish"))
    backend = project.backend(f"""
        def run(self, call):
            (x,) = call.inputs
            gate = np.clip(x + 3, 0, 6)
            return {kernel}
    """)
    files = "--operators", "ops.py", "--specs", "spec.json"
    assert project.smoke(backend, *files, op="HardSwish")[0] == status


def test_the_entries_in_the_docs_can_be_tested(project):
    for _, text in (b for b in blocks(ROOT / "docs/reference/spec-format.md") if b[0] == "json"):
        status, output = project.opcert("specs", project.write("entry.json", text))
        assert status == 0 and "1 entries, 1 testable" in output, output


def test_the_settings_and_waivers_in_the_docs_are_valid(project):
    *settings, waivers = (t for kind, t in blocks(ROOT / "docs/configuration.md") if kind == "toml")
    project.write("pyproject.toml", "\n".join(settings))
    project.write("conformance/waivers.toml", waivers)
    project.write("conformance/regressions/.keep", "")
    status, output = project.smoke("numpy", "--specs", ROOT / "specs/data")
    assert status == 0 and "The datasheet promises 2 ULP" in output, output
    assert len(project.report()["terms"]["waivers"]) == 2
