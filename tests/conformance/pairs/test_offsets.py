"""Offsets that wrap at 32 bits, and launches that fail, at sizes too large to interpret."""

import json
from functools import partial
from pathlib import Path

import pytest
import torch
from kernel_checks import fault, no_verdict, quick

triton = pytest.importorskip("triton")
tl = triton.language

pytestmark = pytest.mark.usefixtures("in_own_folder", "only_required_cases")

ROWS = "m n; m<=2^20, n=4096"


def remarks_on_passing(*pair, **options):
    with pytest.warns(UserWarning, match="budget"):
        quick(*pair, out="results", **options)
    report = Path("results/report.json")
    return " ".join(json.loads(report.read_text())["results"][0]["remarks"])


@triton.jit
def by_rows(X, Y, m, stride, wide_stride: tl.int64, N: tl.constexpr, HOW: tl.constexpr):
    first = tl.program_id(0)
    for row in range(first, m, tl.num_programs(0)):
        if HOW == "wide":
            start = row.to(tl.int64) * stride
        elif HOW == "annotated":
            start = row * wide_stride
        elif HOW == "widened too late":
            start = (row * stride).to(tl.int64)
        elif HOW == "narrowed":
            start = (row * wide_stride).to(tl.int32)
        else:
            start = row * stride
        at = start + tl.arange(0, N)
        tl.store(Y + at, 2 * tl.load(X + at))


def doubled(x, how="narrow", programs=None):
    y = torch.zeros_like(x)
    by_rows[(programs or len(x),)](x.clone(), y, len(x), x.stride(0), x.stride(0), x.shape[1], how)
    return y


def double(x):
    return 2 * x


@pytest.mark.parametrize("how", ["narrow", "widened too late", "narrowed"])
def test_a_wrap_within_the_limits_fails_and_names_its_size(how):
    text = fault(partial(doubled, how=how), double, ROWS)
    assert "from about m=524289, n=4096, an offset wraps at 32 bits in test_offsets.py" in text
    assert "x[1, 4096]" in text


@pytest.mark.parametrize("how", ["wide", "annotated"])
def test_wide_offsets_pass(how):
    assert remarks_on_passing(partial(doubled, how=how), double, ROWS) == ""


def test_a_wrap_in_the_last_step_of_a_loop_fails():
    assert "an offset wraps" in fault(partial(doubled, programs=3), double, ROWS)


def test_a_wrap_that_lands_inside_its_tensor_at_the_limit_fails():
    assert "m=524289" in fault(doubled, double, "m n; m<=2^30, n=4096")


@pytest.mark.parametrize("inputs", ["m n; m<=2^19, n=4096", "m n; n=4096"])
def test_a_wrap_beyond_the_limits_is_a_remark(inputs):
    remarks = remarks_on_passing(doubled, double, inputs)
    assert "beyond the sizes of this check, from about m=524289, n=4096" in remarks


def test_a_wrap_under_another_scalar_fails():
    def kernel(x, wide):
        return doubled(x, "wide" if wide else "narrow")

    text = fault(kernel, lambda x, wide: 2 * x, "m n, wide=True|False; m<=2^20, n=4096")
    assert "an offset wraps" in text and "wide=False" in text


def test_a_wrap_in_a_backward_pass_fails():
    class Doubling(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: doubled(x, "wide"))
        backward = staticmethod(lambda ctx, gradient: doubled(gradient.contiguous()))

    assert "an offset wraps" in fault(Doubling, double, ROWS, backward=True)


@triton.jit
def flat(X, Y, m, n):
    at = tl.program_id(0).to(tl.int64) * 4096 + tl.arange(0, 4096)
    tl.store(Y + at, 2 * tl.load(X + at, at < m * n), at < m * n)


def test_a_bound_that_wraps_fails_though_no_access_is_stray():
    def kernel(x):
        flat[(len(x),)](x, y := torch.empty_like(x), len(x), x.shape[1])
        return y

    assert "a bound wraps at 32 bits" in fault(kernel, double, ROWS)


@triton.jit
def padded(X, Y, n):
    at = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    is_inside = (at >= 0) & (at < n)
    tl.store(Y + at, 2 * tl.load(X + at, is_inside), is_inside)


def test_an_offset_that_wraps_and_is_then_masked_fails():
    def kernel(x):
        padded[(len(x),)](x, y := torch.empty_like(x), x.numel())
        return y

    assert "a bound wraps at 32 bits" in fault(kernel, double, ROWS)


@triton.jit
def by_strides(X, Y, row_stride, column_stride):
    row, at = tl.program_id(0).to(tl.int64), tl.arange(0, 4096)
    tl.store(Y + row * 4096 + at, 2 * tl.load(X + row * row_stride + at * column_stride))


def test_a_wrap_in_a_transposed_view_fails_if_views_are_allowed():
    def kernel(x):
        by_strides[(len(x),)](x, y := x.new_empty(x.shape), *x.stride())
        return y

    assert "an offset wraps" in fault(kernel, double, ROWS.replace(";", " strided;"))


def test_a_wrap_in_a_later_configuration_fails():
    configs = [triton.Config({"HOW": how}) for how in ("wide", "narrow")]
    tuned = triton.autotune(configs, [])(by_rows)

    def kernel(x):
        tuned[(len(x),)](x, y := torch.empty_like(x), len(x), 4096, 4096, 4096)
        return y

    assert "an offset wraps" in fault(kernel, double, ROWS)


@triton.jit
def numbers(Rows):
    tl.store(Rows + tl.program_id(0), tl.program_id(0))


@triton.jit
def by_numbers(X, Y, Rows, m):
    row = tl.load(Rows + m - 1 - tl.program_id(0))
    at = row.to(tl.int64) * 4096 + tl.arange(0, 4096)
    noise = at.to(tl.int32) * 1103515245
    tl.store(Y + at, tl.where(noise < 0, 2, 2) * tl.load(X + at))


def test_a_hash_that_overflows_and_scratch_that_no_program_filled_are_no_wrap():
    def kernel(x):
        numbers[(len(x),)](rows := torch.empty(len(x), dtype=torch.int32))
        by_numbers[(len(x),)](x, y := torch.empty_like(x), rows, len(x))
        return y

    assert remarks_on_passing(kernel, double, ROWS) == ""


def test_code_that_touches_all_of_a_large_tensor_is_stopped():
    def kernel(x):
        y = doubled(x, "wide")
        y.numpy()[:] += 0
        return y

    assert "the call crashed or took too long" in no_verdict(kernel, double, ROWS)


@triton.jit
def gathers(Table, Rows, Y, N: tl.constexpr):
    k, at = tl.program_id(0), tl.arange(0, N)
    tl.store(Y + k * N + at, tl.load(Table + tl.load(Rows + k) * N + at))


def test_a_wrap_from_an_index_that_was_loaded_fails():
    def kernel(table, rows):
        gathers[(len(rows),)](table, rows, y := table.new_empty(len(rows), 4096), 4096)
        return y

    inputs = "m 4096, k int32 index m; m<=2^20, k<=2"
    assert "before the start of Table" in fault(kernel, lambda table, rows: table[rows], inputs)


@triton.jit
def counts_up(Rows, Count):
    tl.atomic_add(Count, (tl.program_id(0) < tl.load(Rows)).to(tl.int32))


@triton.jit
def by_count(Table, Count, Y, stride):
    tl.store(Y, tl.load(Table + tl.load(Count) * stride))


def test_a_wrap_from_an_index_that_another_kernel_computed_fails():
    def kernel(table, rows):
        counts_up[(len(table),)](rows, count := torch.zeros_like(rows))
        by_count[(1,)](table, count, y := table.new_empty(1), table.stride(0))
        return y

    inputs = "m n, 1 int32 index m; m<=300, n<=2^23"
    assert "an offset wraps" in fault(kernel, lambda table, rows: table[rows, 0], inputs)


def test_what_a_kernel_caches_at_a_large_size_does_not_reach_the_other_cases():
    cache = {"ones": torch.ones(1, 4096)}

    def kernel(x):
        if len(cache["ones"]) < len(x):
            cache["ones"] = torch.ones_like(x)
        return doubled(x, "wide") * cache["ones"][: len(x)]

    assert remarks_on_passing(kernel, double, ROWS) == ""


def test_a_size_that_cannot_be_tried_is_no_pass():
    def kernel(x):
        torch.ones_like(x).nonzero()
        return doubled(x)

    assert "offsets could not be tried at m=1048576" in no_verdict(kernel, double, ROWS)
    assert remarks_on_passing(kernel, double, "m n; m<=2^18, n=4096") == ""


@triton.jit
def on_the_second_axis(X, Y):
    tl.store(Y + tl.program_id(1), 2 * tl.load(X + tl.program_id(1)))


def test_a_grid_that_is_too_large_for_a_gpu_fails():
    def kernel(x):
        on_the_second_axis[(1, len(x))](x, y := torch.empty_like(x))
        return y

    assert "65,536 programs on axis 1" in fault(kernel, double, "n; n<=2^16")
