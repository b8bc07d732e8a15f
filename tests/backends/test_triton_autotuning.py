"""Autotuned kernels in Triton's interpreter."""

import pytest
import torch

from opcert.backends.triton.interpreter import mended_interpreter
from opcert.conformance import check_kernel

with pytest.MonkeyPatch.context() as environment:
    environment.setenv("TRITON_INTERPRET", "1")
    triton = pytest.importorskip("triton")
    import triton.language as tl
    from triton.runtime.interpreter import InterpretedFunction, InterpreterError

pytestmark = pytest.mark.usefixtures("triton_in_the_interpreter")

BLOCKS = 4, 8, 16


@InterpretedFunction
def double(x, out, n, LEAST: tl.constexpr, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK >= LEAST)
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, at < n), at < n)


def tuned(**options):
    configs = [triton.Config({"BLOCK": block}) for block in BLOCKS]
    return triton.autotune(configs, ["n"], **options)(double)


def launch(kernel, x, out, least=1):
    """Gives the block that was chosen."""
    with mended_interpreter():
        kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, out, len(x), least)
    return kernel.best_config.kwargs["BLOCK"]


def chosen(sizes, least=1):
    kernel = tuned()
    return {n: launch(kernel, torch.ones(n), torch.empty(n), least) for n in sizes}


def test_the_key_alone_chooses_and_every_configuration_gets_a_turn():
    blocks = chosen(range(1, 13))
    assert set(blocks.values()) == set(BLOCKS)
    assert blocks == chosen(range(12, 0, -1))


def test_a_configuration_that_would_not_compile_is_passed_over():
    assert set(chosen(range(1, 13), least=8).values()) == {8, 16}
    with pytest.raises(InterpreterError, match="AssertionError"):
        chosen([1], least=32)


@pytest.mark.parametrize(("restored", "result"), [(["x"], 2), (None, 4)])
def test_a_kernel_that_works_in_place_needs_restore_value(restored, result):
    x = torch.ones(1)
    launch(tuned(restore_value=restored), x, x)
    assert x == result


@pytest.mark.sampled
@pytest.mark.usefixtures("in_own_folder")
@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_check_finds_a_grid_that_suits_only_some_configurations(is_frozen, monkeypatch):
    """After `gc.freeze()`, as some frameworks call it, no kernel is found before it runs."""
    monkeypatch.setattr(
        "opcert.conformance.pairs.kernel.backend.has_kernels", lambda: not is_frozen
    )

    def kernel_with_grid_for(block):
        tuner = tuned()

        def kernel(x):
            tuner[(triton.cdiv(len(x), block),)](x, out := torch.empty_like(x), len(x), 1)
            return out

        return kernel

    pair = (lambda x: 2 * x), "n; n<=40"
    settings = {"device": "cpu", "level": "smoke", "time_budget": 600, "dtype": "bfloat16"}
    check_kernel(kernel_with_grid_for(min(BLOCKS)), *pair, **settings)
    with pytest.raises(AssertionError, match=r"output\[4\] is nan"):
        check_kernel(kernel_with_grid_for(8), *pair, **settings)


@pytest.mark.usefixtures("in_own_folder")
def test_on_a_device_every_configuration_runs_though_the_key_never_changes():
    tuner, seen = tuned(), set()

    def kernel(x):
        tuner[(1,)](x, out := torch.empty_like(x), len(x), 1)
        seen.add(tuner.best_config.kwargs["BLOCK"])
        return out

    check_kernel(kernel, lambda x: 2 * x, "n; n=3", device="cpu:0", level="smoke")
    assert seen == set(BLOCKS)
    assert not tuner.cache and "do_bench" not in vars(tuner)
