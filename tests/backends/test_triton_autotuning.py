"""Autotuned kernels with no GPU."""

import pytest
import torch
from kernel_checks import fault, quick

from opcert.backends.triton.accesses import BadAccess
from opcert.backends.triton.autotuning import configurations_at
from opcert.backends.triton.emulation import emulated_launches
from opcert.backends.triton.launches import Count

triton = pytest.importorskip("triton")
tl = triton.language

pytestmark = pytest.mark.usefixtures("in_own_folder")

BLOCKS = 4, 8, 16


@triton.jit
def double(x, out, n, LEAST: tl.constexpr, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK >= LEAST)
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, at < n), at < n)


def tuned(**options):
    configs = [triton.Config({"BLOCK": block}) for block in BLOCKS]
    return triton.autotune(configs, ["n"], **options)(double)


def launch(kernel, x, out, turn=0, least=1):
    """Gives the block that was chosen."""
    with emulated_launches(Count(), BadAccess()), configurations_at(turn, []):
        kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, out, len(x), least)
    return kernel.best_config.kwargs["BLOCK"]


def chosen(kernel, least=1):
    return [launch(kernel, torch.ones(3), torch.empty(3), turn, least) for turn in range(4)]


def test_the_configurations_take_turns_and_nothing_is_cached():
    kernel = tuned()
    assert chosen(kernel) == [4, 8, 16, 4]
    assert not kernel.cache and "do_bench" not in vars(kernel) and len(kernel.configs) == 3


def test_an_autotuner_with_a_run_of_its_own_is_left_no_choice():
    class Own(triton.runtime.Autotuner):
        def run(self, *args, **kwargs):
            (self.best_config,) = self.configs
            return self.fn.run(*args, **kwargs, **self.best_config.all_kwargs())

    kernel = tuned()
    kernel.__class__ = Own
    assert chosen(kernel) == [4, 8, 16, 4]


def test_a_configuration_that_a_static_assertion_rules_out_is_passed_over():
    assert chosen(tuned(), least=8) == [8, 8, 16, 8]
    with pytest.raises(triton.CompilationError):
        chosen(tuned(), least=32)


@pytest.mark.parametrize(("restored", "result"), [(["x"], 2), (None, 4)])
def test_a_kernel_that_works_in_place_needs_restore_value(restored, result):
    x = torch.ones(1)
    launch(tuned(restore_value=restored), x, x)
    assert x == result


@pytest.mark.filterwarnings("ignore:.*no fault found")
@pytest.mark.usefixtures("only_required_cases")
def test_a_check_finds_a_grid_that_suits_only_some_configurations():
    def kernel_with_grid_for(block):
        tuner = tuned()

        def kernel(x):
            tuner[(triton.cdiv(len(x), block),)](x, out := torch.empty_like(x), len(x), 1)
            return out

        return kernel

    pair = (lambda x: 2 * x), "n; n=7"
    quick(kernel_with_grid_for(min(BLOCKS)), *pair, device="cpu")
    text = fault(kernel_with_grid_for(8), *pair, device="cpu")
    assert "output[4] is nan" in text and "autotuned double: BLOCK=4," in text


@pytest.mark.usefixtures("only_required_cases")
def test_every_configuration_runs_though_the_budget_allows_no_other_case():
    configs = [triton.Config({"BLOCK": 4}, num_stages=stages) for stages in range(1, 13)]
    tuner, seen = triton.autotune(configs, [])(double), set()

    def kernel(x):
        tuner[(1,)](x, out := torch.empty_like(x), len(x), 1)
        seen.add(tuner.best_config.num_stages)
        return out

    with pytest.warns(UserWarning, match="budget"):
        quick(kernel, lambda x: 2 * x, "n; n=3", device="cpu")
    assert len(seen) == len(configs)
