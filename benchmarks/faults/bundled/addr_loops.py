"""Addr: kernels whose arithmetic is right, and whose loops, addresses or caches are not."""

import numpy as np

from faults import hardware
from faults.bundled.addr import instead, integers, plain
from faults.hardware import as_if_contiguous, in_tail, index, unwritten
from faults.kernel import Fault, faulty
from opcert.reports.records import Severity


@faulty("Addr", "float32", Fault.LAYOUT, strided=True)
def ignores_the_step_of_x2(x1, x2, x3, beta, alpha):
    return plain(x1, as_if_contiguous(x2), x3, beta, alpha)


@faulty("Addr", "float16", Fault.LAYOUT, strided=True)
def column_major_x1_counts_as_contiguous(x1, *rest):
    return plain(as_if_contiguous(x1) if x1.flags.f_contiguous else x1, *rest)


@faulty("Addr", "int8", Fault.LAYOUT, strided=True)
def zero_step_of_x3_becomes_one(x1, x2, x3, beta, alpha):
    return integers(x1, x2, x3 if x3.strides[0] else as_if_contiguous(x3), beta, alpha)


@faulty("Addr", "float32", Fault.LAYOUT, strided=True)
def column_x1_ignores_its_step(x1, *rest):
    return plain(as_if_contiguous(x1) if x1.shape[1:] == (1,) else x1, *rest)


@faulty("Addr", "float32", Fault.LAYOUT, strided=True)
def checks_only_that_x1_is_contiguous(x1, x2, x3, beta, alpha):
    return plain(x1, x2, as_if_contiguous(x3) if x1.flags.c_contiguous else x3, beta, alpha)


@faulty("Addr", "float32", Fault.TAIL)
def corner_tile_is_skipped(x1, x2, x3, beta, alpha):
    corner = in_tail(x2, 64)[:, None] & in_tail(x3, 64)
    return unwritten(plain(x1, x2, x3, beta, alpha), corner)


@faulty("Addr", "float16", Fault.TAIL)
def last_columns_forget_alpha(x1, x2, x3, beta, alpha):
    without = plain(x1, x2, x3, beta, instead(alpha, 1))
    return np.where(in_tail(x3, 256), without, plain(x1, x2, x3, beta, alpha))


@faulty("Addr", "float32", Fault.TAIL, severity=Severity.SPECIAL_VALUES)
def last_columns_keep_nan_at_zero_beta(x1, x2, x3, beta, alpha):
    return np.where(in_tail(x3, 8) & np.isnan(x1), x1, plain(x1, x2, x3, beta, alpha))


@faulty("Addr", "bfloat16", Fault.TAIL)
def last_rows_of_a_column_x1_reuse_the_first(x1, x2, x3, beta, alpha):
    if x1.shape == (x2.size, 1) and x3.size > 1:
        x1 = np.where(in_tail(x1, 32), x1[:1], x1)
    return plain(x1, x2, x3, beta, alpha)


@faulty("Addr", "bool", Fault.TAIL)
def last_element_of_a_long_odd_row_is_skipped(x1, x2, x3, beta, alpha):
    y = integers(x1, x2, x3, beta, alpha)
    return unwritten(y, np.broadcast_to(in_tail(x3, 1024) & (x3.size % 1024 == 1), y.shape))


@faulty("Addr", "float32", Fault.EMPTY)
def no_columns_divides_by_zero(x1, x2, x3, beta, alpha):
    if x2.size:
        4096 // x3.size  # rows to a tile
    return plain(x1, x2, x3, beta, alpha)


@faulty("Addr", "int8", Fault.EMPTY)
def empty_result_takes_the_shape_of_x1(x1, x2, x3, beta, alpha):
    y = integers(x1, x2, x3, beta, alpha)
    return x1.copy() if not y.size and x1.ndim == 2 else y


@faulty("Addr", "float16", Fault.SIZE)
def row_index_has_16_bits(x1, x2, x3, beta, alpha):
    return plain(x1, x2[index(x2) & 0xFFFF], x3, beta, alpha)


@faulty("Addr", "uint8", Fault.SIZE)
def column_index_has_16_bits(x1, x2, x3, beta, alpha):
    return integers(x1, x2, x3[index(x3) & 0xFFFF], beta, alpha)


@faulty("Addr", "float32 bool", Fault.SIZE)
def cores_drop_the_remainder(*inputs):
    y = integers(*inputs) if inputs[0].dtype == bool else plain(*inputs)
    return hardware.left_over(y, cores=8, start=2**20)


@faulty("Addr", "float32", Fault.SIZE)
def second_core_restarts_a_column_x1(x1, x2, x3, beta, alpha):
    if x1.shape == (x2.size, 1) and x3.size > 1 and x2.size * x3.size > 2**16:
        x1 = x1[index(x2) % -(-x2.size // 2)]
    return plain(x1, x2, x3, beta, alpha)


@faulty("Addr", "bfloat16", Fault.SIZE, severity=Severity.SPECIAL_VALUES)
def parallel_path_reads_x1_at_zero_beta(x1, x2, x3, beta, alpha):
    y = plain(x1, x2, x3, beta, alpha)
    return np.where(np.isnan(x1), x1, y) if y.size > 2**14 else y


@faulty("Addr", "float32", Fault.STATE)
def alpha_is_compiled_in(x1, x2, x3, beta, alpha, state):
    key = x1.shape, x2.shape, x3.shape, beta.tobytes()
    return plain(x1, x2, x3, beta, state.setdefault(key, alpha.copy()))


@faulty("Addr", "float16", Fault.STATE)
def cache_key_lacks_the_shape_of_x1(x1, x2, x3, beta, alpha, state):
    rows, columns = state.setdefault((x2.size, x3.size), np.atleast_2d(x1).shape)
    return plain(np.atleast_2d(x1)[:rows, :columns], x2, x3, beta, alpha)


@faulty("Addr", "float32", Fault.STATE)
def cores_race_on_large_outputs(x1, x2, x3, beta, alpha, state):
    y = plain(x1, x2, x3, beta, alpha)
    raced = y.size > 1024 and hardware.now_and_then(state, 5)
    return unwritten(y, raced & (index(y) == y.size // 2))


@faulty("Addr", "float32", Fault.MEMORY)
def accumulates_into_x1(x1, x2, x3, beta, alpha):
    y = plain(x1, x2, x3, beta, alpha)
    if x1.shape == y.shape and beta.item() == 1:
        x1[...] = y
    return y


@faulty("Addr", "int8", Fault.MEMORY)
def scales_the_shorter_vector_in_place(x1, x2, x3, beta, alpha):
    y = integers(x1, x2, x3, beta, alpha)
    if 8 < x3.size < x2.size:
        x3 *= alpha.reshape(())
    return y
