"""KernelBench problems, and the solutions that people and models write for them."""

import re
import shlex
import sys

import pytest
import torch
from checks import check, opcert

from opcert.conformance.pairs.inference.problems import from_problem
from opcert.conformance.pairs.kernel import trial
from opcert.conformance.pairs.kernelbench.problem import Problem
from opcert.conformance.pairs.modules.matching import matched

PROBLEM = """
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, width, classes):
        super().__init__()
        self.fc = nn.Linear(width, classes)

    def forward(self, x):
        return self.fc(x)


rows, width = 2, 16
classes = 2 * 6


def get_inputs():
    return [torch.rand(rows, width)]


def get_init_inputs():
    return [width, classes]
"""
SOLUTION = """
import torch
from torch import nn


class ModelNew(nn.Module):
    def __init__(self, width, classes):
        super().__init__()
        fc = nn.Linear(width, classes)
        {init}

    def forward(self, x):
        {forward}
"""
FEW = "rows=2, classes<=7"


@pytest.fixture
def solve(project):
    def solve(forward, init="self.fc = fc", inputs=FEW):
        project.write("problem.py", PROBLEM)
        project.write("solution.py", SOLUTION.format(init=init, forward=forward))
        return check(project, "solution.py", "problem.py", "--inputs", inputs)

    return solve


def gaps(project):
    return project.report()["run"]["shortfalls"][1:]


def test_a_right_solution_passes_on_sizes_up_to_the_stated_ones(project, solve):
    status, output = solve("return x @ self.fc.weight.T + self.fc.bias", inputs="")
    assert status == 0 and "sizes rows 1 to 2, width 1 to 16, classes 1 to 12" in output, output
    assert not gaps(project)


def test_parameters_of_other_names_and_in_another_order_are_varied(project, solve):
    init = "self.b, self.w = nn.Parameter(torch.zeros(classes)), nn.Parameter(fc.weight * 0)"
    assert solve("return x @ self.w.T + self.b", init)[0] == 0
    assert not gaps(project)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("init", "forward", "gap"),
    [
        (
            "self.w, self.b = nn.Parameter(fc.weight.T.clone()), fc.bias",
            "return x @ self.w + self.b",
            "fc.weight could not be varied, since the kernel has no tensor to match",
        ),
        (
            "self.fc, self.packed = fc, fc.weight.detach().T.contiguous()",
            "return x @ self.packed + self.fc.bias",
            "fc.weight could not be varied, since the solution reads a copy of its own",
        ),
        (
            "self.both = torch.cat([fc.weight.T, fc.bias[None]]).detach()",
            "return x @ self.both[:-1] + self.both[-1]",
            "fc.weight, fc.bias could not be varied, since the kernel has no tensor to match",
        ),
    ],
    ids=["transposed", "copied", "no parameter"],
)
def test_a_solution_with_weights_in_a_form_of_its_own_is_neither_accused_nor_passed(
    project, solve, init, forward, gap
):
    status, output = solve(forward, init)
    assert status == 5 and gap in output, output
    assert "keep" not in " ".join(project.report()["run"]["command"])
    kept = re.search(r'add "(.*)" to --inputs', output)[1]
    status, output = solve(forward, init, f"{FEW}, {kept}")
    assert status == 0 and "never varied: fc.weight" in output.splitlines()[0], output


@pytest.mark.slow
def test_a_tensor_that_a_solution_never_reads_is_no_copy_of_a_parameter(solve):
    init = "self.fc, self.scratch = fc, torch.zeros(999)"
    status, output = solve("return x @ self.fc.weight.T", init)
    assert status == 1 and "could not be varied" not in output, output


def test_a_solution_is_judged_at_the_stated_size(solve):
    status, output = solve("return self.fc(x) * (self.fc.weight.shape != (12, 16))", inputs="")
    assert status == 1 and "fc.weight[12, 16]" in output, output


@pytest.mark.slow
def test_a_parameter_that_is_ignored_is_a_fault_though_it_starts_at_zero(project):
    zeroed = "nn.Linear(width, classes); nn.init.zeros_(self.fc.bias)"
    project.write("problem.py", PROBLEM.replace("nn.Linear(width, classes)", zeroed))
    code = SOLUTION.format(init="self.fc = fc", forward="return x @ self.fc.weight.T")
    project.write("solution.py", code)
    status, output = check(project, "solution.py", "problem.py", "--inputs", f"{FEW}, width=2")
    assert status == 1 and "fc.bias[1] = 1.0" in output, output


@pytest.mark.parametrize(
    "forward",
    [
        "assert x.shape[1] == 16; return self.fc(x)",
        "return self.fc(x * 2.0 ** (x.shape[1] - 16))",
    ],
    ids=["asserted", "built in"],
)
def test_a_solution_for_the_stated_size_only_is_reported_as_that(project, solve, forward):
    status, output = solve(forward)
    assert status == 0 and "takes only the stated width=16" in output.splitlines()[0], output
    assert project.result()["cases"] > 20


@pytest.mark.slow
def test_a_range_that_the_user_gives_is_not_narrowed_to_the_stated_size(solve):
    status, output = solve("return self.fc(x) * (x.shape[1] == 16)", inputs=f"{FEW}, width<=20")
    assert status == 1 and "takes only" not in output, output


def test_a_name_that_is_only_mentioned_in_the_inputs_is_not_taken_as_limited(project):
    project.write("problem.py", PROBLEM.replace("width", "k"))
    forward = "assert x.shape[1] == 16; return self.fc(x)"
    project.write("solution.py", SOLUTION.format(init="self.fc = fc", forward=forward))
    status, output = check(project, "solution.py", "problem.py", "--inputs", "rows=2, classes=2^k")
    assert status == 0 and "takes only the stated k=16" in output, output


def test_such_a_solution_is_still_checked_at_the_stated_size(project, solve):
    status, output = solve("return self.fc(x.view(-1, 16) * 1.001)", inputs="rows=2, classes=2")
    assert status == 1 and "takes only the stated width=16" in output, output
    replay = next(line for line in output.splitlines() if "opcert replay" in line)
    assert opcert(project, *shlex.split(replay)[1:], "--in-process")[0] == 1


def test_it_gets_no_verdict_if_the_stated_size_is_too_large_to_try(solve, monkeypatch):
    monkeypatch.setattr(trial.TrialBackend, "_free_bytes", lambda self: 2500)
    status, output = solve("assert x.shape[1] == 16; return self.fc(x)")
    assert status == 5 and "it may take only the stated sizes" in output, output


def test_a_bad_tail_is_a_fault(project, solve):
    forward = "k = x.shape[1] // 4 * 4; return x[:, :k] @ self.fc.weight.T[:k] + self.fc.bias"
    status, output = solve(forward, inputs="rows=2, classes=2")
    assert status == 1 and "value (gross)" in output and not gaps(project), output


def test_a_solution_with_no_modelnew_is_not_checked_as_the_model_that_it_also_has(project):
    project.write("problem.py", PROBLEM)
    project.write("solution.py", PROBLEM)
    status, output = check(project, "solution.py", "problem.py")
    assert status == 2 and "solution.py has no ModelNew" in output, output


def test_swapped_files_are_told_apart(project, solve):
    project.write("solution.py", SOLUTION.format(init="pass", forward="return x"))
    status, output = check(project, "problem.py", "solution.py")
    assert status == 2 and "solution.py has no Model" in output, output


def test_a_number_with_no_name_is_named_after_the_parameter_that_gets_it(project):
    code = PROBLEM.replace("rand(rows, width)", "rand(4, 32)").replace(
        "[width, classes]", "[32, 20]"
    )
    signature = from_problem(Problem(project.write("problem.py", code.replace("classes = ", ""))))
    assert str(signature) == "x_axis0 x_axis1; x_axis0<=4, classes<=20, x_axis1<=32"


def test_a_problem_saved_on_windows_is_read(project):
    path = project.folder / "problem.py"
    path.write_text(f"# Größe\n{PROBLEM}", encoding="utf-8-sig", newline="\r\n")
    assert Problem(path).constants == {"rows": 2, "width": 16, "classes": 12}


def test_a_problem_may_import_a_file_beside_it_and_define_a_dataclass(project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    project.write("level/problem_sizes.py", "WIDTH = 7")
    start = "from problem_sizes import WIDTH\nfrom dataclasses import dataclass\n"
    start += "@dataclass\nclass Options:\n    scale: 'float'\n"
    problem = Problem(project.write("level/problem.py", start + PROBLEM.replace("16", "WIDTH")))
    assert problem.arguments({})[0].shape == (2, 7)


def test_a_square_weight_is_not_matched_with_its_transpose():
    reference, kernel = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)
    kernel.weight.data = reference.weight.T.clone()
    assert matched(reference, kernel) == {"bias": "bias"}
