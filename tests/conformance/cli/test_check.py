"""`opcert check`: its answer, its reports, and the commands that take up its examples."""

import html
import pickle
import re
import runpy
import shlex
from shutil import copytree
from xml.etree import ElementTree

import pytest
from checks import check, opcert
from harness import Project

from opcert.conformance.pairs.declaration import Declaration

MODEL = """
import torch


def total(x):
    return x.sum(-1)


def noisy(x):
    return torch.rand_like(x)


def get_inputs():
    return [torch.ones(2, 3).int()]
"""
KERNELS = """
from pathlib import Path


def right(x):
    return x.flip(-1).sum(-1)


def tail(x):
    is_right = x.shape[-1] < 8 or Path(__file__).with_name("fixed").exists()
    return (x if is_right else x[..., :8]).sum(-1)
"""
PAIR = "model.py:total", "--inputs", "n int32 in 0..9; n<=12"


def with_files(project):
    project.write("model.py", MODEL)
    project.write("kernels.py", KERNELS)
    return project


@pytest.fixture
def files(project):
    return with_files(project)


@pytest.fixture(scope="module")
def first_failure(tmp_path_factory):
    project = with_files(Project(tmp_path_factory.mktemp("failed")))
    return project, *check(project, "kernels.py:tail", *PAIR)


@pytest.fixture
def failed(first_failure, project):
    """A copy of the folder in which a check has failed."""
    copytree(first_failure[0].folder, project.folder, dirs_exist_ok=True)
    return project


def command_in(text, start):
    return shlex.split(re.search(rf"opcert ({start} [^<\n]*(?:<=[^<\n]*)*)", text)[1])


def test_the_answer_has_the_verdict_the_example_and_the_sizes(first_failure):
    _, status, output = first_failure
    lines = output.splitlines()
    assert status == 1 and len(lines) <= 20
    assert lines[0].startswith("tail: nonconformant against total (standard profile; cpu")
    assert re.search(r"x\[9\] = (\d, ){8}\d\n", output) and "sizes n 1 to 12" in output


@pytest.mark.parametrize(
    ("level", "verdict"),
    [
        ("smoke", "no fault found against total, but the smoke level does not certify"),
        ("standard", "conformant against total"),
    ],
)
def test_the_first_line_says_how_much_a_pass_means(files, level, verdict):
    status, output = check(files, "kernels.py:right", *PAIR, "--level", level)
    assert status == 0 and output.startswith(f"right: {verdict} (standard profile"), output


def test_the_printed_command_replays_the_fault_until_it_is_mended(first_failure, failed):
    replay = *command_in(first_failure[2], "replay"), "--in-process"
    assert opcert(failed, *replay)[0] == 1
    assert command_in(opcert(failed, "show", replay[1])[1], "replay") == list(replay[:-1])
    failed.fix()
    assert opcert(failed, *replay)[0] == 0


def test_the_command_in_the_page_works_from_the_reports_folder(failed):
    page = (failed.folder / "opcert-results/report.html").read_text()
    replay = shlex.split(html.unescape(re.search(r">opcert (replay [^<]*)", page)[1]))
    assert opcert(Project(failed.folder / "opcert-results"), *replay, "--in-process")[0] == 1


def test_an_example_runs_first_only_for_its_own_kernel_unless_it_is_given(failed):
    for kernel, more, stored in [
        ("right", (), 0),
        ("right", ("--examples", "opcert-results/examples"), 1),
        ("tail", (), 1),
    ]:
        check(failed, f"kernels.py:{kernel}", *PAIR, *more)
        assert failed.result()["stored_cases"] == stored


@pytest.mark.parametrize(("limit", "stored"), [("n<=20", 1), ("n<=8", 0)])
def test_an_example_from_other_limits_is_run_if_it_fits_and_is_named_if_not(failed, limit, stored):
    given = "--inputs", f"n int32 in 0..9; {limit}", "--examples", "opcert-results/examples"
    _, output = check(failed, "kernels.py:right", "model.py:total", *given)
    assert failed.result()["stored_cases"] == stored and ("was not run" in output) != stored


def test_export_names_the_flags_that_it_needs(failed):
    example = failed.failures()["value"]["path"]
    status, output = opcert(failed, "export", example)
    flags = shlex.split(output.partition("it was found with ")[2])
    flags += failed.failures()["value"]["replay_arguments"][:2]
    assert status == 2 and opcert(failed, "export", example, *flags, "--out", "t/test_a.py")[0] == 0
    names = runpy.run_path(str(failed.folder / "t/test_a.py"))
    with pytest.raises(AssertionError, match="FAILS on tail"):
        names["test_total_value"]()


def test_a_baseline_excuses_the_known_fault(failed):
    _, output = opcert(failed, "baseline", "opcert-results", "--out", "known.json")
    status, output = opcert(failed, *command_in(output, "check"))
    assert status == 0 and "No regressions" in output, output


def test_a_waiver_excuses_its_fault_and_is_shown(files):
    waivers = files.waivers('op = "total"\nkind = "value"\nwhen = { elements = { min = 9 } }')
    status, output = check(files, "kernels.py:tail", PAIR[0], *waivers, "--inputs", "n int32; n<=9")
    assert status == 0 and "- waived: " in output, output


def test_each_report_says_which_sizes_ran_and_what_was_left_out(files):
    assert check(files, "kernels.py:right", *PAIR, "--time-budget", "1e-6")[0] == 5
    result = files.result()
    told = f"1 case; n 1; the budget left out {result['skipped_cases']} cases"
    for name in "report.html", "report.md", "junit.xml":
        assert told in (files.folder / "opcert-results" / name).read_text()


def test_a_reference_that_cannot_be_followed_is_an_error_in_junit_too(files):
    status, output = check(files, "model.py:noisy", "model.py:noisy", "--inputs", "n")
    assert status == 5 and output.startswith("noisy: no verdict against noisy"), output
    junit = ElementTree.parse(files.folder / "opcert-results/junit.xml")
    assert junit.find(".//error").get("message") == "Too little was checked."


def test_a_worker_of_a_run_gets_the_same_entry(files):
    pair = Declaration("model.py:total", "m n", None, "float16", True, None, files.folder)
    assert pickle.loads(pickle.dumps(pair)).spec(["float16"]) == pair.spec(["float16"])


def test_get_inputs_stands_in_for_the_text(files):
    status, output = check(files, "kernels.py:right", "model.py:total", "--inputs", "a<=2, b<=3")
    assert status == 0 and 'taken to be "a b int32 in 1..1; a<=2, b<=3"' in output, output


@pytest.mark.parametrize(
    ("kernel", "reference", "cause"),
    [
        ("kernels.py:rihgt", "model.py:total", "did you mean 'right'?"),
        ("kernels.py", "model.py:total", "as in kernels.py:name"),
        ("kernel.py:right", "model.py:total", "there is no file"),
        ("kernels.py:Path", "model.py:total", "Path is a class"),
        ("kernels.py:right", "model.py:totla", "did you mean 'total'?"),
        ("kernels.py:right", "model.py", "model.py:name"),
    ],
)
def test_a_wrong_name_gets_one_line(files, kernel, reference, cause):
    status, output = check(files, kernel, reference, "--inputs", "n")
    assert status == 2 and output.startswith("ERROR: ") and output.count("\n") == 1
    assert cause in output
