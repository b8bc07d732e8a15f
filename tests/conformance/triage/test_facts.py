"""Facts about the benchmark's faulty kernels: those that point to the cause, and no others."""

from functools import cache

import numpy as np
import pytest
import scoring
from detection import BUNDLED
from faults.kernel import kernels
from inprocess import entry_for, result_on

from opcert.backends import Backend
from opcert.backends.numpy import NumpyBackend

#: For each kernel, a piece of every fact that is to be stated, in order.
FACTS = {
    "exp.cast_truncates": ["toward zero", "within 1 ULP"],
    "exp.clamp_swallows_nan": ["the input is NaN", "the kernel gave inf", "finite-inputs"],
    "exp.range_reduction_makes_nan_of_minus_infinity": [
        "the input is -inf",
        "gave NaN",
        "finite-inputs",
    ],
    "exp.undeclared_flushing": ["right result is subnormal", "gave 0", "flushes_subnormals"],
    "exp_loops.ignores_strides": ["not contiguous", "as if contiguous"],
    "exp_loops.tail_forgets_shift": ["shift other", "129 el", "block of 128 ", "the default shift"],
    "exp_loops.tiling_divides_by_zero": ["an empty tensor"],
    "exp_loops.scalar_becomes_a_vector": ["have rank 0:"],
    "round.ties_away_from_zero": ["exactly on a tie", "away from zero"],
    "round.just_under_a_half_goes_up": ["the input is ±0.49999997"],
    "round.ties_are_found_with_a_tolerance": ["the input is ±1.49999988"],
    "round.negative_integer_ties_go_up": ["decimals below 0:", "exactly on a tie", "toward zero"],
    "round.integers_pass_through_float32": ["the input is 16777217 or more in magnitude"],
    "addr.flushes_x3": ["input x3 is subnormal", "flushes_subnormals named float32"],
    "transpose.most_negative_axis_is_refused": ["a negative number in perm"],
}
#: These fail too seldom at `smoke` for their facts to be more than chance.
AT_STANDARD = {
    "exp.fast_path_forgets_shift": ["base = -1:", "shift other", "scale = 1:", "the default shift"],
    "addr.unit_beta_path_forgets_alpha": ["beta = 1:", "alpha other than 1:", "alpha = 1 would"],
    "addr_loops.last_columns_forget_alpha": [
        "alpha other than 1",
        "block of 256",
        "alpha = 1 would",
    ],
    "round.tail_rounds_ties_away": ["block of 8 (at most", "exactly on a tie", "away from zero"],
    "exp_loops.one_call_in_twenty_loses_a_store": ["the same call failed", "the kernel gave 0"],
    "transpose.eight_unmerged_axes": ["have rank 8:", "right values in the wrong places"],
    "transpose.matrix_transpose_conjugates": ["have rank 2:"],
    "expand.repeat_count_has_16_bits": ["65,536 elements or more", "the kernel gave 0"],
}
#: These are true too, but are stated only if enough of the other cases lack the trait.
PERHAPS = {"transpose.matrix_transpose_conjugates": "the form 'perm varied':"}


@cache
def finished(name, level, max_elements=None):
    entry = scoring.Group((name,), kernels()[name].dtypes[0], level, 0).entry
    backend = "faults.kernel:KernelBackend"
    return result_on(backend, entry, level, max_elements=max_elements, kernel=name)


def facts_of(name, level):
    failures = finished(name, level).failures
    if level == "standard":  # there, the cases of special values may make a failure of their own
        failures = failures[:1]
    return [fact for failure in failures for fact in failure.facts]


@pytest.mark.sampled(every=6)
@pytest.mark.parametrize("name", FACTS | AT_STANDARD)
def test_these_facts_are_stated_and_no_others(name):
    level = "smoke" if name in FACTS else "standard"
    facts, pieces = facts_of(name, level), (FACTS | AT_STANDARD)[name]
    assert finished(name, level).failures
    if name in PERHAPS:
        facts = [fact for fact in facts if PERHAPS[name] not in fact]
    assert len(facts) == len(pieces), facts
    assert all(any(piece in fact for fact in facts) for piece in pieces), facts


def test_a_lost_sign_of_zero_is_named():
    facts = facts_of("expand.adds_to_zeros_and_loses_minus_zero", "smoke")
    assert facts[-1].endswith("the kernel gave 0 for -0")


class BesideTies(Backend):
    def run(self, call):
        (x,), (y,) = call.inputs, NumpyBackend().run(call)
        with np.errstate(all="ignore"):
            gap = abs(x - np.floor(x) - 0.5)
            beside = (gap > 0) & (gap <= np.spacing(abs(x))) & (abs(x) < 1000)
        return np.where(beside & (call.attrs["decimals"] == 0), y + 1, y)


def test_the_neighbours_of_ties_are_told_from_ties(monkeypatch):
    monkeypatch.setattr(scoring, "BesideTies", BesideTies, raising=False)
    (failure,) = result_on("scoring:BesideTies", entry_for("Round", "float32"), "standard").failures
    facts = failure.facts
    assert any(fact.endswith("within 2 ULP of a tie or step") for fact in facts), facts


@pytest.mark.slow
def test_a_kernel_of_another_family_is_not_blamed_on_strides_that_it_never_got():
    faulty = [k for k in kernels().values() if k.fault and k.op not in BUNDLED]
    dense = [kernel.name for kernel in faulty if not kernel.declares.get("strided")][::24]
    failures = [failure for name in dense for failure in finished(name, "smoke", 1000).failures]
    assert len(failures) >= len(dense) / 2
    assert not [fact for failure in failures for fact in failure.facts if "contiguous" in fact]


def test_the_map_is_of_a_case_that_shows_the_pattern():
    origin = finished("exp_loops.tail_forgets_shift", "smoke").failures[0].origin
    assert origin.wrong >= 16
    cells = "".join(origin.map)
    assert set(cells[: len(cells) // 2]) == {"0"} != set(cells[len(cells) // 2 :])


def test_a_fault_that_is_found_twice_counts_each_case_once():
    (failure,) = finished("exp_loops.tail_forgets_shift", "smoke").failures
    assert any(f"in all {sum(failure.cases.values())} failing" in fact for fact in failure.facts)


def test_facts_reach_the_terminal_and_the_report(project):
    backend = project.backend("""
        def run(self, call):
            y = right(call)
            y[np.isnan(call.inputs[0])] = 0
            return y
    """)
    status, printed = project.smoke(backend, op="Round")
    failure = project.failures()["value"]
    assert status == 1
    assert [fact.partition(", ")[2] for fact in failure["facts"][:1]] == ["the input is NaN"]
    assert "the input is NaN" in " ".join(printed.split())
    assert failure["origin"]["wrong"] > failure["input_elements"] == 1
