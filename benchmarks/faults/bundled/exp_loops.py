"""Exp: kernels whose arithmetic is right, and whose loops, addresses or caches may not be."""

import numpy as np

from faults import hardware
from faults.bundled.exp import exp32, exponent, plain, taylor
from faults.hardware import in_tail, index, strides_of, unwritten
from faults.kernel import Fault, faulty, sound
from opcert.reports.records import Severity


@sound("Exp", "float16", strided=True)
def follows_strides(x, **attrs):
    return plain(hardware.restrided(x, strides_of(x)), **attrs)


@sound("Exp", "float32")
def caches_and_reuses_its_buffer(x, state, **attrs):
    y = state.setdefault(x.shape, np.empty_like(x))
    y[...] = plain(x, **attrs)
    return y


@faulty("Exp", "float32", Fault.LAYOUT, strided=True)
def ignores_strides(x, **attrs):
    return plain(hardware.as_if_contiguous(x), **attrs)


@faulty("Exp", "float16", Fault.LAYOUT, strided=True)
def contiguous_if_the_last_stride_is_one(x, **attrs):
    return plain(hardware.as_if_contiguous(x) if strides_of(x)[-1:] == [1] else x, **attrs)


@faulty("Exp", "float32", Fault.LAYOUT, strided=True)
def dense_input_is_written_in_memory_order(x, **attrs):
    stored = x.transpose(np.argsort(x.strides)[::-1])
    return plain(stored.reshape(x.shape) if stored.flags.c_contiguous else x, **attrs)


@faulty("Exp", "bfloat16", Fault.LAYOUT, strided=True)
def aligned_loads(x, **attrs):
    return plain(hardware.aligned_down(x, 16), **attrs)


@faulty("Exp", "float32", Fault.LAYOUT, strided=True)
def strides_reach_only_rank_6(x, **attrs):
    return plain(hardware.as_if_contiguous(x) if x.ndim > 6 else x, **attrs)


@faulty("Exp", "float32", Fault.LAYOUT, strided=True)
def parallel_path_ignores_strides(x, **attrs):
    return plain(hardware.as_if_contiguous(x) if x.size > 2**16 else x, **attrs)


@faulty("Exp", "float16", Fault.LAYOUT, strided=True)
def strided_path_forgets_base(x, base, scale, shift):
    return plain(x, base if x.flags.c_contiguous else -1, scale, shift)


@faulty("Exp", "float32", Fault.RANK)
def scalar_becomes_a_vector(x, **attrs):
    return np.atleast_1d(plain(x, **attrs))


@faulty("Exp", "float16", Fault.RANK)
def counts_only_seven_axes(x, **attrs):
    return unwritten(plain(x, **attrs), index(x) >= np.prod(x.shape[:7]))


@faulty("Exp", "float32", Fault.TAIL, severity=Severity.SMALL)
def tail_has_a_shorter_polynomial(x, **attrs):
    n, p = taylor(exponent(x, **attrs), 5)
    return np.where(in_tail(x, 16), np.ldexp(p, n), plain(x, **attrs)).astype(x.dtype)


@faulty("Exp", "float16", Fault.TAIL)
def tail_forgets_shift(x, base, scale, shift):
    return np.where(in_tail(x, 128), plain(x, base, scale, 0), plain(x, base, scale, shift))


@faulty("Exp", "float32", Fault.TAIL, severity=Severity.SPECIAL_VALUES)
def tail_swallows_nan(x, **attrs):
    return unwritten(plain(x, **attrs), in_tail(x, 8) & np.isnan(x))


@faulty("Exp", "float32", Fault.TAIL, severity=Severity.SPECIAL_VALUES)
def tail_flushes(x, **attrs):
    y = plain(x, **attrs)
    return np.where(in_tail(x, 8), hardware.flushed(y), y)


@faulty("Exp", "float32", Fault.TAIL, severity=Severity.SPECIAL_VALUES)
def tail_overflows_early(x, **attrs):
    t = exponent(x, **attrs)
    return np.where(in_tail(x, 4) & (t > 88.38), np.inf, exp32(t)).astype(x.dtype)


@faulty("Exp", "bfloat16", Fault.TAIL)
def last_partial_tile_is_skipped(x, **attrs):
    return unwritten(plain(x, **attrs), in_tail(x, 8192))


@faulty("Exp", "float16", Fault.TAIL)
def last_tile_is_skipped_when_whole(x, **attrs):
    return unwritten(plain(x, **attrs), (x.size % 2048 == 0) & (index(x) >= x.size - 2048))


@faulty("Exp", "float32", Fault.TAIL)
def tail_of_one_is_skipped(x, **attrs):
    return unwritten(plain(x, **attrs), in_tail(x, 512) & (x.size % 512 == 1))


@faulty("Exp", "float32", Fault.EMPTY)
def tiling_divides_by_zero(x, **attrs):
    x.size // min(x.size, 40)  # elements for each core in use
    return plain(x, **attrs)


@faulty("Exp", "float16", Fault.EMPTY)
def empty_result_loses_its_shape(x, **attrs):
    return plain(x if x.size else x.ravel(), **attrs)


@faulty("Exp", "float16", Fault.SIZE)
def count_has_16_bits(x, **attrs):
    return unwritten(plain(x, **attrs), index(x) > 0xFFFF)


@faulty("Exp", "float32", Fault.SIZE)
def cores_drop_the_remainder(x, **attrs):
    return hardware.left_over(plain(x, **attrs), cores=2, start=2**20)


@faulty("Exp", "float32", Fault.SIZE)
def parallel_path_forgets_scale(x, base, scale, shift):
    return plain(x, base, 1 if x.size > 2**16 else scale, shift)


@faulty("Exp", "bfloat16", Fault.SIZE)
def grid_has_65535_rows(x, **attrs):
    rows = index(x) // x.shape[-1] if x.ndim > 1 and x.size else 0
    return unwritten(plain(x, **attrs), rows >= 0xFFFF)


@faulty("Exp", "float32", Fault.STATE)
def cache_key_lacks_attributes(x, state, **attrs):
    return plain(x, **state.setdefault(x.shape, attrs))


@faulty("Exp", "float16", Fault.STATE)
def last_plan_is_kept_when_only_shift_changes(x, base, scale, shift, state):
    if state.get("key") != (x.shape, base, scale):
        state.update(key=(x.shape, base, scale), shift=shift)
    return plain(x, base, scale, state["shift"])


@faulty("Exp", "float32", Fault.STATE)
def one_call_in_twenty_loses_a_store(x, state, **attrs):
    lost = hardware.now_and_then(state, 20)
    return unwritten(plain(x, **attrs), lost & (index(x) == x.size // 2))


@faulty("Exp", "float32", Fault.MEMORY)
def scales_its_input_in_place(x, base, scale, shift):
    y = plain(x, base, scale, shift)
    if scale != 1 and shift == 0:
        x *= x.dtype.type(scale)
    return y


@faulty("Exp", "float16", Fault.MEMORY)
def pads_its_input_to_a_whole_block(x, **attrs):
    if x.size > 16 and x.size % 16 == 15:
        hardware.store_past_end(x)
    return plain(x, **attrs)
