"""`opcert run` and bare pytest: selection, settings, verdicts and exit codes."""

import os
import sys
from xml.etree import ElementTree

import pytest
from harness import ROOT

from opcert.conformance.settings.loading import load_settings
from opcert.specs import InputError
from opcert.specs.reader import BUNDLED

RIGHT = "def run(self, call): return right(call)"
PYTEST = [sys.executable, "-P", "-m", "pytest", "-q", "-p", "no:cacheprovider"]


def test_only_a_whole_run_is_conformant(project):
    run = "run", "--backend", project.backend(RIGHT), *project.spec("Round", "int32")
    status, output = project.opcert(*run)
    report = project.report()
    (result,) = report["results"]
    assert status == 0 and report["verdicts"] == {"vendor": "conformant"}
    assert "conformant (standard profile)" in output and report["format_version"] == 2
    assert (result["entry"], result["dtypes"]) == ("Round_INT32_ND", ["int32"])
    assert 0 < result["drawn_cases"] < result["cases"] and result["elements"] > 1 << 20
    assert "past 2^20 elements" in result["covered"]["shapes"]
    for lesser in (
        ["--level", "smoke"],
        ["--max-elements", "10"],
        ["--max-elements", "9", "-kRound"],
    ):
        assert project.opcert(*run, *lesser)[0] == 0
        assert project.report()["verdicts"] == {"vendor": "incomplete"}


def test_with_no_backend_named_three_run_and_the_header_says_so(project):
    status, output = project.opcert("run", "--op", "Round", "--level", "smoke")
    assert status == 0 and "no backend named, so running numpy, torch, numba" in output
    statuses = {(r["backend"], r["dtype"]): r["status"] for r in project.report()["results"]}
    assert statuses.pop(("torch", "int32")) == "partial" and set(statuses.values()) == {"passed"}


def test_cases_depend_on_the_seed_and_not_on_the_workers_or_the_shard(project):
    project.in_process = True

    def digests(*arguments):
        project.opcert("run", "--backend", "numpy", "--level", "smoke", *arguments)
        return {result["id"]: result["case_digest"] for result in project.report()["results"]}

    selection = "--op", "Transpose", "--op", "Exp"
    whole = digests(*selection, "-n", "2")
    few = digests(*selection, "--shard", "2/9")
    assert len(few) == 4 and few.items() <= whole.items()
    assert digests("-k", "Exp_ and float32") == digests("--op", "Exp", "--dtype", "float32")
    assert not set(digests(*selection, "--shard", "2/9", "--seed", "1").values()) & set(
        few.values()
    )


def test_bare_pytest_runs_the_suite_from_any_folder(project):
    project.write(
        "pyproject.toml", f'[tool.opcert]\nbackend = "{project.backend(RIGHT)}"\nlevel = "smoke"'
    )
    suite = *PYTEST, "--pyargs", "opcert.conformance"
    status, output = project.command(*suite, "-n", "2", "-k", "vendor and Exp_", "--opcert-out=o")
    assert status == 0 and "3 passed" in output and len(project.report("o")["results"]) == 3
    assert project.suite("-k", "nothing_is_called_this")[0] == 5
    project.backend("def supports(self, entry): return False\n" + RIGHT)
    assert project.suite("--opcert-op=Exp")[0] == 5


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("body", "flags", "code", "tag"),
    [
        ("def open(self, device, options): raise OSError('no card')", [], 4, "error"),
        ("def open(self, device, options): raise OSError('no card')", ["-n2"], 4, "error"),
        ("def supports(self, entry): return False", [], 5, "skipped"),
        ("max_rank = 2", ["--opcert-require-all"], 1, "failure"),
    ],
)
def test_pytests_junit_file_agrees_with_opcerts(project, body, flags, code, tag):
    backend = project.backend(f"{body}\n{RIGHT}")
    options = "--opcert-op=Exp", "--opcert-level=smoke", "--junitxml=pytest.xml"
    options += ("--opcert-max-elements=8",)
    status, output = project.suite(f"--opcert-backend={backend}", *flags, *options)
    assert status == code, output
    for file in ("pytest.xml", "opcert-results/junit.xml"):
        cases = ElementTree.parse(project.folder / file).iter("testcase")
        own = [case for case in cases if case.get("name").startswith("vendor-")]
        assert [[child.tag for child in case] for case in own] == [[tag]] * 3, file


def test_the_plugin_is_idle_in_other_test_runs(project):
    project.write("pyproject.toml", "[tool.opcert]\nlevle = 1")
    project.write(
        "test_mine.py",
        """
        import sys
        def test_light():
            assert "opcert.conformance.plugin" in sys.modules
            assert not {"numpy", "pydantic", "opcert.specs"} & set(sys.modules)
        """,
    )
    status, output = project.command(*PYTEST, "-p", "no:hypothesispytest")
    assert status == 0 and not (project.folder / "opcert-results").exists(), output


def test_help_imports_no_numpy(project):
    status, output = project.opcert("--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert status == 0 and "opcert.conformance.cli" in output and "numpy" not in output


def test_opcert_run_keeps_the_users_pytest_set_up_out(project):
    project.write("conftest.py", "raise SystemExit('conftest was loaded')")
    project.write("pytest.ini", "[pytest]\naddopts = --no-such-flag")
    status, output = project.smoke("numpy", env={**os.environ, "PYTEST_ADDOPTS": "-k nothing"})
    assert status == 0, output
    assert {p.name for p in project.folder.iterdir()} == {
        "conftest.py",
        "pytest.ini",
        "opcert-results",
    }


def test_gaps_fail_a_run_only_under_require_all(project):
    project.in_process = True
    backend = project.backend("""
        max_rank = 4
        def supports(self, entry):
            return entry.dtypes != ("bfloat16",)
        def run(self, call):
            assert call.inputs[0].ndim <= 4
            if call.inputs[0].dtype == np.float16:
                raise Unsupported("no half yet")
            return right(call)
    """)
    project.write("new.json", (BUNDLED / "exp_binary.json").read_text().replace('"Exp"', '"New"'))
    specs = "--specs", BUNDLED / "exp_binary.json", "--specs", "new.json"
    run = "run", "--backend", backend, *specs, "--level", "smoke"
    status, output = project.opcert(*run)
    statuses = [result["status"] for result in project.report()["results"]]
    assert statuses == ["unsupported", "unsupported", "partial", *["no_reference"] * 3]
    assert status == 0 and "max_rank = 4" in output and "no half yet" in output
    assert project.opcert(*run, "--require-all")[0] == 1
    project.write("w.toml", '[[waiver]]\nkind = ["unsupported", "no_reference"]\nreason = "later"')
    assert project.opcert(*run, "--require-all", "--waivers", "w.toml")[0] == 0
    assert [result["status"] for result in project.report()["results"]] == statuses
    assert project.opcert(*run, "--op", "New")[0] == 5


def test_answering_only_empty_cases_is_no_support(project):
    backend = project.backend("""
        def run(self, call):
            if call.inputs[0].size:
                raise Unsupported("no kernel")
            return right(call)
    """)
    project.smoke(backend)
    (result,) = project.report()["results"]
    assert result["cases"] > 0 and result["status"] == "unsupported"


def test_bad_input_exits_2_with_one_message(project):
    project.write("bad_binary.json", '{"op_type": "Exp", "op_list": [{}]}')
    for arguments, said in [
        (["--specs", "."], "bad_binary.json: op_list[0].bin_filename"),
        (["--op", "exp"], "did you mean 'Exp'"),
        (["--waivers", "none.toml"], "none.toml: No such file"),
        (["--backend", "troch"], "did you mean 'torch'"),
    ]:
        status, output = project.opcert("run", *arguments)
        assert status == 2 and output.count(said) == 1


@pytest.mark.parametrize(
    ("given", "toml", "said"),
    [
        ({"dtype": ["flaot16"]}, "", "--dtype: .*did you mean 'float16'"),
        ({"level": "smok"}, "", "--level: .*did you mean 'smoke'"),
        ({"shard": "0/2"}, "", "--shard: should be I/N"),
        ({"option": ["x"]}, "", "--option: should be KEY=VALUE"),
        ({"timeout": "nan"}, "", "--timeout: should be a finite number"),
        ({}, "profle = 'cann'", "pyproject.toml: tool.opcert: .*did you mean 'profile'"),
        ({}, "seed = = 1", "not valid TOML.*line 2"),
        ({}, "[[tool.opcert.override]]\nop = 'Exp'", r"override\[0\]: .*needs either a profile"),
        ({}, "[[tool.opcert.override]]\nrtoll = 1", "did you mean 'rtol'"),
    ],
)
def test_a_misspelt_setting_gets_a_suggestion(project, monkeypatch, given, toml, said):
    monkeypatch.chdir(project.write("pyproject.toml", f"[tool.opcert]\n{toml}").parent)
    with pytest.raises(InputError, match=said):
        load_settings(given, project.folder)


def test_flags_win_over_the_file_whose_paths_count_from_its_folder(project, monkeypatch):
    text = 'seed = 3\r\nspecs = "s"\r\nrequire-all = true\r\noption = {a = 1, b = true}\r\n'
    project.write("pyproject.toml", f"\ufeff[tool.opcert]\r\n{text}")
    monkeypatch.chdir(below := project.write("below/x", "").parent)
    settings = load_settings({"seed": "0", "option": ["a=x=y"], "require_all": None}, below)
    assert (settings.seed, settings.require_all) == (0, True)
    assert settings.specs[0].resolve() == project.folder / "s"
    assert settings.option == {"a": "x=y", "b": "true"}


def test_overrides_and_profiles_loosen_only_what_they_name_and_are_reported(project):
    project.in_process = True
    backend = project.backend("""
        def run(self, call):
            y = right(call)
            return np.where(abs(y - 1.5) < 0.4, y * (1 + 2e-5), y).astype(y.dtype)
    """)
    assert project.smoke(backend)[0] == project.smoke(backend, "--profile", "torch")[0] == 1
    assert project.smoke(backend, "--profile", "cann")[0] == 0
    project.write("rules.toml", '[[override]]\nop = "Exp"\ndtype = "float32"\nrtol = 3e-5')
    status, output = project.smoke(backend, "--config", "rules.toml", "--op", "Round")
    statuses = {result["op"]: result["status"] for result in project.report()["results"]}
    assert status == 1 and statuses == {"Exp": "passed", "Round": "failed"}
    assert "override: Exp float32: rtol 3e-05" in output and "with overrides" in output


def test_against_says_which_backend_is_right(project):
    backend = project.backend("""
        def run(self, call):
            y = right(call)
            return -y if y.ndim == 1 else y
    """)
    status, output = project.smoke(backend, "--against", "numpy")
    against = project.report()["results"][0]["against"]
    assert status == 1 and "only numpy is right in" in output
    assert against["only_other_right"] and against["identical"] and not against["only_this_right"]
    status, output = project.smoke("numpy", "--against", backend)
    assert status == 0 and project.report()["results"][0]["against"]["only_this_right"]


def test_the_example_backend_passes_what_it_supports(project):
    backend = f"{ROOT}/examples/vendor_backend.py:MyNpu"
    assert project.smoke(backend, "--op", "Transpose", "--op", "Round", dtype="float16")[0] == 0
    statuses = {result["op"]: result["status"] for result in project.report()["results"]}
    assert statuses == {"Exp": "passed", "Round": "unsupported", "Transpose": "passed"}


def test_a_backend_loads_from_a_module_and_from_an_entry_point(project):
    project.backend(RIGHT, "site/npu/backend.py")
    project.write("site/npu-1.dist-info/METADATA", "Name: npu\nVersion: 1")
    project.write(
        "site/npu-1.dist-info/entry_points.txt", "[opcert.backends]\nnpu = npu.backend:Vendor"
    )
    project.backend(RIGHT, "backends/local.py")
    path = os.pathsep.join([str(project.folder / "site"), os.environ.get("PYTHONPATH", "")]).rstrip(
        ":"
    )
    assert project.smoke("npu", env={**os.environ, "PYTHONPATH": path})[0] == 0
    assert project.smoke("backends.local:Vendor")[0] == 0


@pytest.mark.slow
def test_torch_copies_inputs_to_a_named_device_and_refuses_an_unknown_one(project):
    arguments = "--op", "Transpose", "--op", "Round", "--device", "cpu:0"
    status, output = project.smoke("torch", *arguments, dtype="bfloat16")
    results = project.report()["results"]
    assert status == 0 and {(r["status"], r["device"]) for r in results} == {("passed", "cpu:0")}
    status, output = project.smoke("torch", "--device", "npu:0")
    assert status == 2 and output.count("cannot be started") == 1, output
