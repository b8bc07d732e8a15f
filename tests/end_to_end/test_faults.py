"""The fault benchmark at one seed. benchmarks/detection.py runs all of it."""

import subprocess
import sys
from pathlib import Path

import pytest
import scoring
from detection import BUNDLED
from faults.kernel import Fault, kernels

SEED = 11
FAULTY = [kernel for kernel in kernels().values() if kernel.fault]
SOUND = [kernel for kernel in kernels().values() if not kernel.fault]


def of(chosen, op):
    return [kernel for kernel in chosen if kernel.op == op]


def others(chosen, step):
    return [kernel for kernel in chosen if kernel.op not in BUNDLED][::step]


def tried(chosen, level):
    assert chosen
    return [score for group in scoring.groups(chosen, level, SEED) for score in scoring.run(group)]


@pytest.mark.sampled
@pytest.mark.parametrize("op", BUNDLED)
def test_directed_cases_of_standard_catch_every_faulty_kernel(op):
    found = tried(of(FAULTY, op), "standard")
    assert [score for score in found if not score.finding or score.by_chance] == []


@pytest.mark.slow
def test_standard_catches_a_sample_of_the_faults_in_other_operators():
    assert [score for score in tried(others(FAULTY, 16), "standard") if not score.finding] == []


@pytest.mark.slow
def test_directed_cases_catch_the_faults_that_need_several_conditions():
    chosen = [kernel for kernel in FAULTY if kernel.name.startswith("conjunctions.")]
    assert [s for s in tried(chosen, "standard") if not s.finding or s.by_chance] == []


def test_smoke_catches_85_percent():
    chosen = [kernel for kernel in FAULTY if kernel.op in BUNDLED]
    missed = {score.name for score in tried(chosen, "smoke") if not score.finding}
    assert len(missed) <= 0.15 * len(chosen), sorted(missed)


@pytest.mark.slow
def test_no_sound_kernel_is_accused():
    chosen = [kernel for kernel in SOUND if kernel.op in BUNDLED] + others(SOUND, 12)
    assert [score for score in tried(chosen, "smoke") if score.finding] == []


def test_every_kind_of_fault_has_several_kernels():
    kinds = [kernel.fault for kernel in FAULTY if kernel.op in BUNDLED]
    assert [fault for fault in Fault if kinds.count(fault) < 5] == []


@pytest.mark.slow
def test_the_runner_scores_opcert_and_the_baseline():
    script = Path(scoring.__file__).with_name("detection.py")
    names = "transpose.by_permuting_strides", "transpose.stride_has_16_bits", "*.double_passes_*"
    command = [sys.executable, script, "--baseline", *(f"-k{name}" for name in names)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == [
        "standard, bundled operators: caught 2 of 2 (mean 100.0%), accused 0 of 1",
        "baseline, bundled operators: caught 1 of 2 (mean 50.0%), accused 0 of 1",
    ]
