"""Triton kernels for the five bundled operators. Each program handles BLOCK outputs.

They use only what the interpreter and the GPU compilers compute alike. The interpreter's bfloat16
arithmetic is wrong and its casts truncate, so bfloat16 is passed as int16 and converted with
integer operations. It has no libdevice, so rint is written out.

Each kernel takes its output `y` and that output's number of elements first. `at` has the flat
indices of a program's outputs, and BFLOAT says that the tensors are bfloat16.
"""

# mypy: disable-error-code="untyped-decorator, no-untyped-def, no-untyped-call"

import triton
import triton.language as tl


@triton.jit
def load(pointer, mask, BFLOAT: tl.constexpr):
    """A masked load. 16-bit floats are widened to float32."""
    x = tl.load(pointer, mask=mask, other=0)
    if BFLOAT:
        x = (x.to(tl.int32) << 16).to(tl.float32, bitcast=True)
    elif x.dtype.is_fp16():
        x = x.to(tl.float32)
    return x


@triton.jit
def store(pointer, y, mask, BFLOAT: tl.constexpr):
    """A masked store, which rounds once, to nearest even."""
    if BFLOAT:
        bits = y.to(tl.int32, bitcast=True)
        # Drop the low 16 bits. Adding 0x7FFF first, and 1 more if the lowest kept bit is odd,
        # rounds to nearest with ties to even.
        nearest = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        # A NaN's payload could carry into its sign, so it becomes the usual quiet NaN.
        y = tl.where(y != y, 0x7FC0, nearest)
    tl.store(pointer, y.to(pointer.dtype.element_ty), mask=mask)


@triton.jit(do_not_specialize=["size"])
def exp(y, size, x, log, scale, shift, BFLOAT: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < size
    value = load(x + at, inside, BFLOAT)
    store(y + at, tl.exp((value * scale + shift) * log), inside, BFLOAT)


@triton.jit(do_not_specialize=["size"])
def round_floats(y, size, x, power, UP: tl.constexpr, BFLOAT: tl.constexpr, BLOCK: tl.constexpr):
    """Round to a multiple of 1/power if UP, or else of power. Ties go to even."""
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < size
    value = load(x + at, inside, BFLOAT)
    # On a GPU, `/` is approximate and would miss ties.
    s = value * power if UP else tl.math.div_rn(value, power)
    # From 2^23 on, float32 has no fraction, so adding that much rounds to an integer, ties to even.
    whole = tl.where(s < 0, -8388608.0, 8388608.0)
    n = tl.where(tl.abs(s) < 8388608.0, (s + whole) - whole, s)
    store(y + at, tl.math.div_rn(n, power) if UP else n * power, inside, BFLOAT)


@triton.jit(do_not_specialize=["size", "step"])
def round_integers(y, size, x, step, BLOCK: tl.constexpr):
    """Round to the nearest multiple of `step`, with ties to an even multiple."""
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < size
    value = tl.load(x + at, mask=inside, other=0).to(tl.int64)
    quotient = tl.abs(value) // step
    twice_rest = 2 * (tl.abs(value) - quotient * step)
    up = (twice_rest > step) | ((twice_rest == step) & ((quotient & 1) == 1))
    magnitude = (quotient + up.to(tl.int64)) * step
    result = tl.where(value < 0, -magnitude, magnitude)
    tl.store(y + at, result.to(y.dtype.element_ty), mask=inside)


@triton.jit(do_not_specialize=["size", "columns", "x1_down", "x1_across", "x2_step", "x3_step"])
def addr(
    y,
    size,
    columns,
    x1,
    x1_down,
    x1_across,
    x2,
    x2_step,
    x3,
    x3_step,
    beta,
    alpha,
    BOOL: tl.constexpr,
    BFLOAT: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """y = beta * x1 + alpha * outer(x2, x3). `x1_down`, `x1_across` and the steps are strides.

    x1 is not read if beta is 0, so that a NaN in it has no effect.
    """
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < size
    row = at // columns
    column = at - row * columns
    # Every lane reads the same two scalars.
    b = load(beta + at * 0, inside, BFLOAT)
    a = load(alpha + at * 0, inside, BFLOAT)
    kept = load(x1 + row * x1_down + column * x1_across, inside & (b != 0), BFLOAT)
    left = load(x2 + row * x2_step, inside, BFLOAT)
    right = load(x3 + column * x3_step, inside, BFLOAT)
    result = (kept & b) | (left & a & right) if BOOL else kept * b + left * a * right
    store(y + at, result, inside, BFLOAT)


@triton.jit(do_not_specialize=["size"])
def gather(y, size, x, axes, RANK: tl.constexpr, BLOCK: tl.constexpr):
    """Copies a view. `axes` has a size and a stride for each axis, the fastest first."""
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < size
    rest = at
    source = at * 0
    for axis in tl.static_range(RANK):
        length, stride = tl.load(axes + 2 * axis), tl.load(axes + 2 * axis + 1)
        outer = rest // length
        source += (rest - outer * length) * stride
        rest = outer
    tl.store(y + at, tl.load(x + source, mask=inside), mask=inside)
