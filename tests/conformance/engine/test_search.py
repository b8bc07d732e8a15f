"""The search for the worst error."""

import numpy as np
import pytest
from inprocess import entry_for, result_on

from opcert.backends import Backend
from opcert.strategies.effort import Level

ENTRY = entry_for("Sin", "float32")


class Peaked(Backend):
    """Its error rises toward x = 20.1, and passes the bound only within about 1e-5 of it."""

    def open(self, device, options):
        self.height = float(options["height"])

    def run(self, call):
        with np.errstate(all="ignore"):
            x = call.inputs[0].astype(float)
            distance = np.nan_to_num(abs(x - 20.1), nan=1).clip(2e-6, 1)
            ulps = self.height * np.log(distance) / np.log(2e-6)
            return (np.sin(x) + ulps * 2.0**-24 * (distance < 0.5)).astype(np.float32)


def outcome(height, seed):
    return result_on(Peaked, ENTRY, "standard", seed=seed, max_elements=1 << 16, height=str(height))


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(3))
def test_it_climbs_to_a_peak_that_the_other_cases_miss(seed, monkeypatch):
    (failure,) = outcome(4.7, seed).failures
    assert failure.input_elements == 1
    monkeypatch.setattr(Level, "searched", 0)
    assert not outcome(4.7, seed).failures


def test_it_raises_the_worst_error_of_a_right_kernel_and_repeats_exactly(monkeypatch):
    first, second = outcome(3, 0), outcome(3, 0)
    assert first.status == "passed"
    assert (first.errors, first.cases) == (second.errors, second.cases)
    most_searched = Level.STANDARD.searched
    monkeypatch.setattr(Level, "searched", 0)
    without = outcome(3, 0)
    assert 0 < first.drawn_cases - without.drawn_cases <= most_searched
    assert without.errors.worst_ulp < first.errors.worst_ulp
    assert (without.covered, without.case_digest) == (first.covered, first.case_digest)
