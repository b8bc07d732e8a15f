"""Sound kernels pass at `standard`, which has the large and hard cases that `smoke` leaves out.

These are samples. benchmarks/detection.py and benchmarks/checks/fused_kernels.py run them all.
"""

from collections import defaultdict

import pytest
import scoring
from faults.kernel import kernels
from harness import ROOT

from opcert.conformance import check_kernel

pytestmark = pytest.mark.slow

SEED = 11
#: One from each file of benchmarks/checks/fused.
FUSED = [
    "swiglu_exp2",
    "attention_flash",
    "linear_relu_split_k",
    "layer_norm_welford",
    "masked_softmax_online",
    "running_sum_blocks",
]


def sample_of_each_family(every):
    """Groups of sound kernels. A family is a file of benchmarks/faults."""
    sound = [kernel for kernel in kernels().values() if not kernel.fault]
    families = defaultdict(list)
    for group in scoring.groups(sound, "standard", SEED):
        family, _ = group.names[0].split(".")
        families[family].append(group)
    return [group for groups in families.values() for group in groups[::every]]


def id_of(group):
    return f"{group.names[0]}-{group.dtype}"


@pytest.mark.parametrize("group", sample_of_each_family(every=8), ids=id_of)
def test_sound_kernels_pass(group):
    assert [score for score in scoring.run(group) if score.finding] == []


@pytest.mark.usefixtures("in_own_folder")
@pytest.mark.parametrize("name", FUSED)
def test_a_sound_fused_kernel_passes(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks/checks")
    from fused import KERNELS

    (kernel,) = (kernel for kernel in KERNELS if kernel.name == name)
    problem = kernel.problem
    check_kernel(
        kernel.function,
        problem.reference,
        problem.inputs,
        dtype=problem.dtype,
        backward=problem.backward,
        level="standard",
        seed=SEED,
    )
