"""What is judged is the solution's own class, with the problem's globals at the case's sizes."""

import sys

import pytest
import torch

from opcert.backends.outcome import BackendError
from opcert.conformance.pairs.kernelbench.problem import Problem
from opcert.conformance.pairs.kernelbench.solution import Solution

PROBLEM = """
import torch
from torch import nn

width = 16

class Model(nn.Module):
    def forward(self, x):
        return x / width

def get_inputs():
    return [torch.rand(width)]

def get_init_inputs():
    return []
"""
CLASS = "class ModelNew(nn.Module):\n    def forward(self, x): return {}\n"


@pytest.fixture
def solution(project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def solution(code, target="attempt/solution.py", problem=PROBLEM):
        project.write("attempt/solution.py", code)
        return Solution(Problem(project.write("task/problem.py", problem)), target, project.folder)

    return solution


def test_no_other_class_stands_in_for_a_missing_one(solution):
    with pytest.raises(BackendError, match="has no ModelNew; it defines Model, ModelFast;"):
        solution(PROBLEM + "class ModelFast(Model): pass")
    with pytest.raises(BackendError, match="has no ModelNew"):
        solution("print(ModelNew) if False else nn", problem=PROBLEM + "ModelNew = Model")
    with pytest.raises(BackendError, match="has no Model;"):
        solution("class Fast(Model): pass", "attempt/solution.py:Model")


@pytest.mark.parametrize(
    ("code", "name"),
    [
        (CLASS.format("x / width"), ""),
        ("SCALE = 1 / width\n" + CLASS.format("x * SCALE"), ""),
        ("def scale(): return 1 / width\nSCALE = scale()\n" + CLASS.format("x * SCALE"), ""),
        ("class ModelNew(Model): pass", ""),
        ("class Fast(Model): pass", ":Fast"),
        ("def divided(x, n=width): return x / n", ":divided"),
    ],
)
def test_a_size_from_the_problem_follows_the_case(solution, code, name):
    loaded = solution(code, f"attempt/solution.py{name}")
    for width in (4, 8, 4):
        assert loaded.at({"width": width})(torch.ones(())) == 1 / width


def test_a_solutions_own_global_stays(solution):
    loaded = solution("width = 16\n" + CLASS.format("x / width"))
    assert loaded.at({"width": 4})(torch.ones(())) == 1 / 16


def test_a_solution_is_imported_once_if_it_reads_sizes_only_when_called(solution):
    loaded = solution(CLASS.format("x / width"))
    assert type(loaded.at({"width": 4})) is type(loaded.at({"width": 8}))


def test_the_problem_and_the_solution_each_import_their_own_sibling(project, solution):
    project.write("task/factors.py", "FACTOR = 2")
    project.write("attempt/factors.py", "FACTOR = 3")
    start = "from factors import FACTOR\n"
    loaded = solution(start + CLASS.format("x * FACTOR"), problem=start + PROBLEM)
    assert loaded.at({"width": 4})(torch.ones(())) == 3
