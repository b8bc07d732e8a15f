"""Examples that were stored when a check judged fewer of a call's effects."""

import pytest
from checks import check, opcert
from harness import ROOT

MODEL = """
import torch


def step(p, g):
    return p.sub_(g)


def wrong_step(p, g):
    return p.add_(g)


class Unscaled(torch.nn.BatchNorm1d):
    def forward(self, x):
        return 2 * super().forward(x)


norm, wrong_norm = torch.nn.BatchNorm1d(1), Unscaled(1)
"""


@pytest.mark.parametrize(
    ("sample", "name", "inputs"),
    [("in-place", "step", "n, n; n<=2"), ("batch-norm", "norm", "m 1; m=2")],
)
def test_an_old_example_replays_and_runs_first(project, sample, name, inputs):
    project.write("model.py", MODEL)
    example, reference = ROOT / f"tests/formats/example-1-{sample}.npz", f"model.py:{name}"
    replay = "replay", example, "--reference", reference, "--inputs", inputs, "--in-process"
    status, output = opcert(project, *replay, "--backend", f"model.py:wrong_{name}")
    assert status == 1 and "value" in output, output
    assert opcert(project, *replay, "--backend", reference)[0] == 0
    check(project, reference, reference, "--inputs", inputs, "--examples", example)
    assert project.result()["stored_cases"] == 1
