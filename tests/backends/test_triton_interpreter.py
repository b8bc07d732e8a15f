"""Small Triton kernels in the mended interpreter, against PyTorch, bit for bit."""

import numpy as np
import pytest
import torch

from opcert.backends import Unsupported
from opcert.backends.triton.internals import require_interpreter
from opcert.backends.triton.interpreter import _patches, mended_interpreter

tl = pytest.importorskip("triton.language")
from triton.language.extra import libdevice  # noqa: E402
from triton.language.extra.cuda import libdevice as cuda_libdevice  # noqa: E402
from triton.runtime import interpreter  # noqa: E402

jit = interpreter.InterpretedFunction
BF16 = torch.bfloat16
INF, NAN = float("inf"), float("nan")
#: Before 3.8, Triton's compiler too takes -x for 0 - x, which is never -0.
HAS_NEGATION = hasattr(interpreter.InterpreterBuilder, "create_fneg")


@jit
def apply(out, x, y, scale, F: tl.constexpr, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(out + at, F(tl.load(x + at), tl.load(y + at), scale))


def run(function, x, y=None, dtype=BF16):
    out = torch.empty(len(x), dtype=dtype)
    with mended_interpreter(), np.errstate(all="ignore"):
        apply[(1,)](out, x, x if y is None else y, 0.3, function, len(x))
    return out


def same(got, expected):
    assert got.dtype == expected.dtype
    got, expected = got.double(), expected.double()
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(got.signbit()[got == 0], expected.signbit()[got == 0])


def every_value():
    """Each bfloat16, and each again in another order."""
    x = torch.arange(-(2**15), 2**15).to(torch.int16).view(BF16)
    return x, x[torch.randperm(len(x), generator=torch.Generator().manual_seed(0))]


def whole_numbers(n, top):
    return torch.randint(-top, top + 1, (n,), generator=torch.Generator().manual_seed(n)).to(BF16)


ELEMENTWISE = {
    "add": (lambda x, y, _: x + y, torch.add),
    "subtract": (lambda x, y, _: x - y, torch.sub),
    "multiply": (lambda x, y, _: x * y, torch.mul),
    "divide": (lambda x, y, _: x / y, torch.div),
    "negate": (lambda x, y, _: -x, lambda x, y: -x if HAS_NEGATION else 0 - x),
    "abs": (lambda x, y, _: tl.abs(x), lambda x, y: x.abs()),
    "compare": (lambda x, y, _: x < y, lambda x, y: (x < y).to(BF16)),
    "where": (lambda x, y, _: tl.where(x >= y, x, y), lambda x, y: torch.where(x >= y, x, y)),
    "constant": (lambda x, y, _: x * 0.3, lambda x, y: x * torch.tensor(0.3, dtype=BF16)),
    "argument": (lambda x, y, scale: x * scale, lambda x, y: (x.float() * 0.3).to(BF16)),
    "flag": (
        lambda x, y, scale: tl.where((scale > 0) & (x > 0), x, y),
        lambda x, y: torch.where(x > 0, x, y),
    ),
    "maximum": (  # torch.fmax lets a signalling NaN through
        lambda x, y, _: tl.maximum(x, y),
        lambda x, y: torch.where(x.isnan() | (y > x), y, x),
    ),
    "minimum": (lambda x, y, _: tl.minimum(x, y, tl.PropagateNan.ALL), torch.minimum),
    "clamp": (
        lambda x, y, _: tl.clamp(x, -1.0, 2.0, tl.PropagateNan.ALL),
        lambda x, y: x.clamp(-1, 2),
    ),
    "bitcast": (lambda x, y, _: x.to(tl.int16, bitcast=True), lambda x, y: x.view(torch.int16)),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise(name):
    kernel, reference = ELEMENTWISE[name]
    x, y = every_value()
    expected = reference(x, y)
    same(run(kernel, x, y, expected.dtype), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64, torch.int32])
def test_casts(dtype):
    x, y = every_value()
    x = x if dtype.is_floating_point else x.nan_to_num().clamp(-1e6, 1e6)
    same(run(lambda x, *_: x, x, dtype=dtype), x.to(dtype))
    other = (x.float() * (1 + y.view(torch.int16) / 2**20)).to(dtype)
    same(run(lambda x, *_: x, other), other.to(BF16))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_float8_rounds_to_even_and_saturates(dtype):
    x, top = every_value()[0], torch.finfo(dtype).max
    narrow = x.clamp(-top, top).to(dtype)
    same(run(lambda x, *_: x, x, dtype=dtype), narrow)
    same(run(lambda x, *_: x, narrow), narrow.to(BF16))


def test_rounding_toward_zero():
    x = torch.tensor([1.999, -1.999, 3.4e38, INF, 1e-39, -1e-45, 1.0, NAN])
    got = run(lambda x, *_: x.to(tl.bfloat16, fp_downcast_rounding="rtz"), x)
    same(got, (x.view(torch.int32) >> 16).to(torch.int16).view(BF16))


def test_what_is_just_past_a_tie_is_rounded_once():
    same(
        run(lambda x, *_: x, torch.tensor([2**60 + 2**52 + 1])),
        torch.tensor([2**60 + 2**53]).to(BF16),
    )
    x, y = torch.tensor([[17, 17], [1e-30, -1e-30]], dtype=BF16)  # 17² is between 288 and 290
    same(run(lambda x, y, _: tl.fma(x, x, y), x, y), torch.tensor([290, 288], dtype=BF16))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_a_fused_multiply_add_gives_the_error_of_a_product(dtype):
    eps = torch.finfo(dtype).eps
    x = torch.tensor([1 + eps], dtype=dtype)
    got = run(lambda x, *_: tl.fma(x, x, -(x * x)), x, dtype=dtype)
    same(got, torch.tensor([eps**2], dtype=dtype))


#: A kernel, its x, and what a GPU gives. The interpreter of some version gives something else.
AS_ON_A_GPU = {
    "maximum": (lambda x, *_: tl.maximum(x, 0.0), [NAN, -1.0], [0.0, 0.0]),
    "minimum": (lambda x, *_: tl.minimum(0.0, x), [NAN, -1.0], [0.0, -1.0]),
    "clamp": (lambda x, *_: tl.clamp(x, -1.0, 2.0), [NAN, 3.0], [-1.0, 2.0]),
    "argmin": (lambda x, *_: tl.argmin(x, 0), [NAN, 3.0], [1, 1]),
    "reversed scan": (lambda x, *_: tl.cumsum(x, reverse=True), [1, 2, 3, 4], [10, 9, 7, 4]),
    "sum of masks": (lambda x, *_: (x > 0) + (x > 1), [0, 1, 2, 3], [0, 1, 0, 0]),
    "difference of masks": (lambda x, *_: (x > 1) - (x > 0), [0, 1, 2, 3], [0, 1, 0, 0]),
    "unsigned not": (lambda x, *_: ~x.to(tl.uint8), [0, 5], [255, 250]),
    "umulhi": (lambda x, *_: tl.umulhi(x.to(tl.int32), x.to(tl.int32)), [-1, 2**16], [-2, 1]),
    "histogram": (lambda x, *_: tl.histogram(x.to(tl.int32), 4), [0, 3, 4, -1], [1, 0, 0, 1]),
}


@pytest.mark.parametrize("name", AS_ON_A_GPU)
def test_every_version_computes_as_a_gpu_does(name):
    kernel, x, right = AS_ON_A_GPU[name]
    x = torch.tensor(x)
    assert run(kernel, x, dtype=x.dtype).tolist() == right


@pytest.mark.parametrize("flag", [False, True])
def test_a_bool_argument_is_a_mask(flag):
    @jit
    def store_if(out, flag):
        tl.store(out, 1.0, mask=flag)

    out = torch.zeros(1)
    with mended_interpreter():
        store_if[(1,)](out, flag)
    assert out.item() == flag


def test_dot_accumulates_in_float32():
    x = whole_numbers(256, 100)
    got = run(
        lambda x, *_: tl.dot(x.reshape(16, 16), x.reshape(16, 16)).reshape(256), x, x, torch.float32
    )
    same(got, (x.view(16, 16).float() @ x.view(16, 16).float()).view(-1))


def test_reductions_and_scans():
    x = whole_numbers(32, 7)
    same(run(lambda x, *_: tl.sum(x), x), x.sum().expand(32))
    same(run(lambda x, *_: tl.cumsum(x, reverse=True), x), x.flip(0).cumsum(0).flip(0))
    same(run(lambda x, *_: tl.cumprod(x), x.sign() + 0.0), (x.sign() + 0.0).cumprod(0))
    x[0] = NAN
    same(run(lambda x, *_: tl.min(x), x), x[1:].min().expand(32))
    same(run(lambda x, *_: tl.argmax(x, 0), x, dtype=torch.int64), 1 + x[1:].argmax().expand(32))


@pytest.mark.parametrize("dtype", [BF16, torch.float16])
def test_a_long_sum_does_not_stall(dtype):
    ones = torch.ones(8192, dtype=dtype)
    got = run(lambda x, *_: tl.sum(tl.sum(x.reshape(4096, 2), 0)), ones, dtype=dtype)
    same(got, 8192 * ones)
    assert run(lambda x, *_: tl.cumsum(x), ones, dtype=dtype)[-1] == 8192


def test_sort_and_the_reductions_of_bits():
    x = whole_numbers(32, 99).int()
    assert torch.equal(run(lambda x, *_: tl.sort(x), x, dtype=x.dtype), x.sort().values)
    got = run(lambda x, *_: tl.xor_sum(x, 0), x, dtype=x.dtype)
    assert got[0] == np.bitwise_xor.reduce(x.numpy())


def test_atomic_add():
    @jit
    def scatter(out, before, x):
        at = tl.arange(0, 8)
        old = tl.atomic_add(out + at % 2, tl.load(x + at), mask=at < 6)
        tl.store(before + at, old, mask=at < 6)

    x, out, before = whole_numbers(8, 20), torch.zeros(2, dtype=BF16), torch.zeros(6, dtype=BF16)
    with mended_interpreter():
        scatter[(1,)](out, before, x)
    same(out, x[:6].view(3, 2).sum(0))
    same(before + x[:6], x[:6].view(3, 2).cumsum(0).view(-1))


def test_compare_and_swap():
    @jit
    def swap(out, x):
        at = tl.arange(0, 2)
        old = tl.atomic_cas(x + at, tl.full((2,), 1.5, tl.bfloat16), tl.full((2,), -3, tl.bfloat16))
        tl.store(out + at, old)

    x, out = torch.tensor([1.5, 2], dtype=BF16), torch.zeros(2, dtype=BF16)
    with mended_interpreter():
        swap[(1,)](out, x)
    same(torch.cat([out, x]), torch.tensor([1.5, 2, -3, 2], dtype=BF16))


@jit
def add(a, b):
    return a + b


@jit
def own_sum(x):
    return tl.reduce(x, 0, add)


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (lambda x, *_: own_sum(x), "tl.reduce"),
        (lambda x, *_: tl.associative_scan(x, 0, add), "tl.associative_scan"),
        (lambda x, *_: x.to(tl.float8e5) > x.to(tl.float8e5), "float8"),
        (lambda x, *_: cuda_libdevice.j0(x.to(tl.float32)), "j0"),
    ],
)
def test_what_the_interpreter_cannot_do_is_unsupported(kernel, reason):
    with pytest.raises(interpreter.InterpreterError, match=f"Unsupported.*{reason}"):
        run(kernel, torch.ones(4, dtype=BF16))


@pytest.mark.parametrize(
    ("kernel", "right"),
    [
        (lambda x, *_: cuda_libdevice.atan(x), torch.atan),
        (lambda x, *_: cuda_libdevice.isinf(x / (x > 0)).to(tl.float32), lambda x: x < 0),
        (lambda x, *_: libdevice.tanh(x), torch.tanh),
        (lambda x, *_: cuda_libdevice.tanh(x), torch.tanh),
        (lambda x, *_: libdevice.erf(x), torch.erf),
        (lambda x, *_: libdevice.pow(x, 3), lambda x: x**3),
        (lambda x, *_: libdevice.pow(2.0, x), torch.exp2),
        (lambda x, *_: libdevice.div_rn(1.0, x), torch.reciprocal),
    ],
)
def test_the_commonest_functions_of_libdevice_are_computed(kernel, right):
    x = torch.linspace(-3, 3, 8)
    same(run(kernel, x, dtype=x.dtype), right(x.double()).float())


@pytest.mark.parametrize("name", ["cast_impl", "set_grid_idx"])
def test_a_missing_private_name_is_unsupported(monkeypatch, name):
    monkeypatch.delattr(interpreter.InterpreterBuilder, name)
    with pytest.raises(Unsupported, match=rf"InterpreterBuilder\.{name}"):
        require_interpreter.__wrapped__()


@pytest.mark.parametrize("version", ["3.5.1", "3.10.0+git1234", "4.6.0"])
def test_an_interpreter_that_has_not_been_tested_is_unsupported(monkeypatch, version):
    monkeypatch.setattr("triton.__version__", version)
    with pytest.raises(Unsupported, match=r"Triton 3\.6 to 3\.9"):
        require_interpreter.__wrapped__()


def test_the_interpreter_is_restored_after_an_error():
    before = [getattr(owner, name, None) for owner, name, _ in _patches()]
    with pytest.raises(interpreter.InterpreterError, match="reshape"):
        run(lambda x, *_: (x + tl.sum(x)).reshape(2), torch.ones(1, dtype=BF16))
    assert [getattr(owner, name, None) for owner, name, _ in _patches()] == before
