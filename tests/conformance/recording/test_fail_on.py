"""`--fail-on` lets milder failures go, and must let nothing else go with them."""

from xml.etree import ElementTree

import pytest
import torch
from kernel_checks import fault, quick
from sample_reports import failure, report, result

from opcert.reports.records import Severity
from opcert.reports.verdicts import Exit, exit_status

IN_PROCESS = True
pytestmark = pytest.mark.usefixtures("in_own_folder")
DROPS_NAN = """
    def run(self, call):
        y = right(call)
        y[np.isnan(call.inputs[0])] = 1
        return y
"""


@pytest.mark.parametrize(
    ("least", "status"), [("gross", 0), ("Gross", 0), ("special-values", 1), ("small", 1)]
)
def test_a_run_shows_the_failure_and_keeps_its_verdict(project, least, status):
    code, output = project.smoke(
        project.backend(DROPS_NAN), "--fail-on", least, "--max-elements=99"
    )
    junit = ElementTree.parse(project.folder / "opcert-results/junit.xml").getroot()
    assert (code, int(junit.get("failures")), int(junit.get("errors"))) == (status, status, 0)
    assert "value (special values)" in output
    assert project.report()["verdicts"] == {"vendor": "nonconformant"}
    assert project.opcert("merge", "opcert-results", "--out", "merged")[0] == status


def test_a_misspelt_severity_is_refused(project):
    status, output = project.smoke("numpy", "--fail-on", "gros")
    assert status == 2 and "gross" in output


def drops_nan(x):
    return torch.where(x > 0, x, 0)


def test_check_kernel_warns_of_what_it_lets_go_and_its_first_line_says_what_holds():
    told = ": right on finite inputs; drops NaN"
    assert fault(drops_nan, torch.relu, "n; n<=64").splitlines()[0].endswith(told)
    with pytest.warns(UserWarning, match=told):
        quick(drops_nan, torch.relu, "n; n<=64", fail_on="gross")


def test_a_gross_fault_still_fails_beside_a_milder_one():
    def kernel(x):
        y = drops_nan(x)
        y[40:] = -1
        return y

    first = fault(kernel, torch.relu, "n; n<=64", fail_on="gross").splitlines()[0]
    assert "right on" not in first and "is wrong on ordinary inputs" in first


def test_a_small_error_in_every_call_does_not_hide_a_stale_result():
    seen = {}

    def kernel(x):
        if id(x) not in seen:
            seen[id(x)] = x, x.exp() * 1.00001
        return seen[id(x)][1].clone()

    assert "(gross)" in fault(kernel, torch.exp, "n in -4..4; n<=64", fail_on="gross")


@pytest.mark.parametrize(
    ("hidden", "terms", "status"),
    [
        ({}, {}, Exit.OK),
        ({"gave_up": True, "reason": "it stopped"}, {}, Exit.NOTHING_CHECKED),
        ({"missing_evidence": ("no tiny case",)}, {}, Exit.NOTHING_CHECKED),
        ({"declined_cases": 5}, {"require_all": True}, Exit.FAILED),
        ({"declined_cases": 5}, {"reference": "f"}, Exit.NOTHING_CHECKED),
        ({"sensitivity": 1.0}, {"reference": "f"}, Exit.NOTHING_CHECKED),
    ],
)
def test_a_mild_failure_hides_no_gap(hidden, terms, status):
    mild = result("failed", **{"failures": (failure(severity=Severity.SMALL),), **hidden})
    assert exit_status(report(mild, fail_on=Severity.GROSS, **terms)) is status
