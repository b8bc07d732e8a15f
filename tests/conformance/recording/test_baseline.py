"""`opcert baseline`, and runs against a baseline."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from harness import ROOT, Project

IN_PROCESS = True
KNOWN_FAULTS = """
    def open(self, device, options):
        self.has = options.get("has", "").split()
    def supports(self, entry):
        return "no half" not in " ".join(self.has) or entry.dtypes != ("float16",)
    def run(self, call):
        y = right(call)
        if y.dtype == np.float32:
            if "mended" not in self.has:
                y[y > (1e30 if "earlier" in self.has else 1e38)] = np.inf
            if "tail" in self.has and y.size > 300 and np.isfinite(y.flat[-1]):
                y.reshape(-1)[-1] = 0
        return y
"""
RUN = "run", "--backend", "vendor.py:Vendor", "--op", "Exp", "--level=smoke", "--max-elements=999"
GATE = *RUN, "--baseline", "known.json"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("first"), IN_PROCESS)
    project.backend(KNOWN_FAULTS)
    assert project.opcert(*RUN, "--out", "first")[0] == 1
    assert project.opcert("baseline", "first", "--out", "known.json")[0] == 0
    return project


@pytest.fixture
def vendor(first, project):
    shutil.copytree(first.folder, project.folder, dirs_exist_ok=True)
    return project


def changes(project, out="opcert-results"):
    kinds = (change["kind"] for change in project.report(out)["baseline"]["changes"])
    return [kind for kind in kinds if kind != "note"]


def red_in_junit(project):
    root = ElementTree.parse(project.folder / "opcert-results/junit.xml").getroot()
    return int(root.get("failures")) + int(root.get("errors"))


def test_the_file_is_small_and_has_a_line_for_each_test_and_fault(vendor):
    lines = (vendor.folder / "known.json").read_text().splitlines()
    assert len(lines) < 25 and sum(map(len, lines)) < 2000
    assert sum('"entry"' in line for line in lines) == 3
    assert sum('"infinity"' in line for line in lines) == 1


@pytest.mark.parametrize("seed", [0, 1])
def test_known_faults_pass_the_gate_on_any_seed_and_still_count_in_the_verdict(vendor, seed):
    status, output = vendor.opcert(*GATE, "--seed", seed)
    assert (status, changes(vendor), red_in_junit(vendor)) == (0, [], 0), output
    assert vendor.report()["verdicts"] == {"vendor": "nonconformant"}
    assert "No regressions." in output


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize(
    ("has", "seed", "found", "status"),
    [
        ("tail", 0, ["new_fault"], 1),
        ("tail", 3, ["new_fault"], 1),
        ("earlier", 0, ["new_fault"], 1),
        ("earlier", 3, ["new_fault"], 1),
        ("no half", 0, ["lost_coverage"], 1),
        ("mended", 0, ["fix"], 0),
        ("mended tail", 0, ["new_fault", "fix"], 1),
    ],
)
def test_what_turns_the_gate_red_and_diff_agrees(vendor, has, seed, found, status):
    code, output = vendor.opcert(*GATE, "--option", f"has={has}", "--seed", seed)
    assert (code, changes(vendor), red_in_junit(vendor)) == (status, found, status), output
    code, told = vendor.opcert("diff", "first", "opcert-results")
    texts = [change["text"] for change in vendor.report()["baseline"]["changes"]]
    assert code == status and all(text in told for text in texts if "no longer fails" not in text)


@pytest.mark.slow
def test_a_renamed_entry_keeps_its_cases(vendor):
    spec = json.loads((ROOT / "specs/data/exp_binary.json").read_text())
    for entry in spec["op_list"]:
        entry["bin_filename"] += "_v2"
    vendor.write("ops/exp_binary.json", json.dumps(spec))
    assert vendor.opcert(*GATE, "--specs", "ops", "--seed=5")[0] == 0
    assert vendor.opcert(*GATE, "--specs", "ops", "--seed=5", "--option=has=tail")[0] == 1


@pytest.mark.parametrize(
    ("status", "has", "found"),
    [
        ("failed", "", ["not_compared"]),
        ("failed", "mended", ["fix"]),
        ("passed", "", ["new_fault"]),
        ("passed", "mended", []),
    ],
)
def test_a_baseline_of_version_1_gates_only_its_clean_tests(vendor, status, has, found):
    known = json.loads((ROOT / "tests/formats/baseline-1.json").read_text())
    test = known["tests"][0] | {"status": status, "largest": "", "ranks": ""}
    vendor.write("known.json", json.dumps(known | {"level": "smoke", "tests": [test]}))
    code, output = vendor.opcert(*GATE, "--dtype=float32", f"--option=has={has}")
    assert (code, changes(vendor)) == (int(not has), found), output
    assert ("must be written again" in output) == (found == ["not_compared"])


def test_deleting_a_line_makes_its_fault_new(vendor):
    lines = (vendor.folder / "known.json").read_text().splitlines()
    vendor.write("known.json", "\n".join(line for line in lines if '"infinity"' not in line))
    assert vendor.opcert(*GATE)[0] == 1 and changes(vendor) == ["new_fault"]


@pytest.mark.parametrize("damage", ["3-x", "zlib:AAAA", "zlib:eJwzNDI"])
def test_a_damaged_list_of_cases_is_named(vendor, damage):
    known = json.loads((vendor.folder / "known.json").read_text())
    next(test for test in known["tests"] if "faults" in test)["faults"][0]["case_list"] = damage
    vendor.write("known.json", json.dumps(known))
    status, output = vendor.opcert(*GATE)
    assert status == 2 and "known.json: Exp (" in output


def test_examples_that_earlier_runs_left_are_no_regression_but_given_ones_must_pass(vendor):
    assert vendor.opcert(*RUN, "--seed=9")[0] == 1
    assert vendor.opcert(*GATE)[0] == 0
    assert vendor.opcert(*GATE, "--examples=first/examples")[0] == 1


def test_a_deleted_entry_is_lost_coverage(vendor):
    assert vendor.opcert(*GATE, *vendor.spec())[0] == 1
    assert changes(vendor) == ["lost_coverage"] * 2 and red_in_junit(vendor) == 1


def test_after_an_upgrade_a_further_fault_is_called_newly_found(vendor):
    known = json.loads((vendor.folder / "known.json").read_text())
    vendor.write("known.json", json.dumps(known | {"opcert_version": "0.1.9"}))
    assert vendor.opcert(*GATE)[0] == 0
    status, output = vendor.opcert(*GATE, "--option", "has=tail")
    assert status == 1 and changes(vendor) == ["newly_found"]
    assert "\n1 newly found fault." in output


def test_each_shard_answers_for_its_own_tests_and_merge_for_all(vendor):
    for number in (1, 2):
        assert vendor.opcert(*GATE, "--shard", f"{number}/2", "--out", number)[0] == 0
    assert vendor.opcert("merge", 1, 2, "--out", "all", "--baseline", "known.json")[0] == 0
    assert vendor.opcert("merge", 1, 2, "--out", "all")[0] == 1
    status, output = vendor.opcert("baseline", 1, "--out", "one.json")
    assert status == 2 and "one shard" in output


def test_under_pytest_a_known_fault_is_an_expected_failure(vendor):
    settings = 'backend = "vendor.py:Vendor"\nop = "Exp"\nlevel = "smoke"\nbaseline = "known.json"'
    vendor.write("pyproject.toml", f"[tool.opcert]\n{settings}\nmax-elements = 999")
    status, output = vendor.suite("-q")
    assert status == 0 and "2 passed, 1 xfailed" in output, output
    status, output = vendor.suite("-q", "--opcert-option=has=tail")
    assert status == 1 and "1 failed, 2 passed" in output, output


@pytest.mark.slow
def test_a_fault_on_one_device_is_known_on_that_device(project):
    backend = project.backend("""
        def open(self, device, options):
            self.factor = 1 + (device == options["bad"])
        def run(self, call):
            return right(call) * np.float32(self.factor)
    """)
    suite = "-q", "--dist=each", "--tx=2*popen", "--opcert-device=npu:0", "--opcert-device=npu:1"
    suite += f"--opcert-backend={backend}", f"--opcert-specs={project.spec()[1]}"
    suite += "--opcert-level=smoke", "--opcert-max-elements=8", "--opcert-option=bad=npu:0"
    assert project.suite(*suite)[0] == 1
    assert project.opcert("baseline", "opcert-results", "--out", "known.json")[0] == 0
    status, output = project.suite(*suite, "--opcert-baseline=known.json")
    assert status == 0 and "1 passed, 1 xfailed" in output, output


def test_mistaken_files_are_named_for_what_they_are(vendor):
    old = ROOT / "tests/formats/report-1.json"
    for command, said in [
        (("diff", "known.json", "first"), "this is a baseline"),
        (("baseline", "first", "--out", "."), "is a folder"),
        (("baseline", old, "--out", "old.json"), "repeat the run"),
        ((*RUN, "--baseline", "none.json"), "to make one"),
    ]:
        status, output = vendor.opcert(*command)
        assert status == 2 and said in output, output


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{"format_version": 3}', "upgrade opcert"),
        ('{"format_version": 1}', "opcert_version: this required key is missing"),
        ("<<<<<<< HEAD", "not valid JSON"),
        ((ROOT / "tests/formats/report-1.json").read_text(), "this is a report"),
    ],
    ids=range(4),
)
def test_a_bad_baseline_is_refused_and_not_overwritten(vendor, content, said):
    vendor.write("known.json", content)
    for command in (GATE, ("baseline", "first", "--out", "known.json")):
        status, output = vendor.opcert(*command)
        assert status == 2 and said in output
    assert (vendor.folder / "known.json").read_text() == content
