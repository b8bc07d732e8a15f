"""A launch with no GPU is compiled for one, and interpreted as the compiled code would run."""

import contextvars
import os
import sys

import numpy as np
import pytest
import torch

from opcert.backends import Unsupported
from opcert.backends.triton import libdevice as own_libdevice
from opcert.backends.triton.accesses import BadAccess
from opcert.backends.triton.compiling import in_one_line
from opcert.backends.triton.emulation import GridTooLarge, emulated_launches
from opcert.backends.triton.launches import Count
from opcert.backends.triton.shortcuts import FLUSHING, NOT_FLUSHING_IN_LIBDEVICE

triton = pytest.importorskip("triton")
tl = triton.language
libdevice = pytest.importorskip("triton.language.extra.libdevice")
cast, cudas_tanh = tl.cast, tl.extra.cuda.libdevice.tanh

SUBNORMAL = 1e-40


def launch(kernel, *args, grid=(1,), **kwargs):
    with emulated_launches(Count(), BadAccess()), np.errstate(all="ignore"):
        return kernel[grid](*args, **kwargs)


@triton.jit
def with_break(X, n):
    for _ in range(n):
        break


@triton.jit
def calls_one_with_break(X, n):
    with_break(X, n)


@triton.jit
def short_dot(X, n):
    a = tl.zeros((16, 2), tl.float16)
    tl.store(X, tl.sum(tl.dot(a, a.T)))


@triton.jit
def changes_type_in_a_loop(X, n):
    total = 0
    for _ in range(n):
        total += tl.load(X)


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (with_break, "Break; in with_break, at `break`"),
        (calls_one_with_break, "Break; in with_break, at `break`"),
        (short_dot, "K >= 16; in short_dot"),
        (changes_type_in_a_loop, "total"),
    ],
)
def test_what_only_the_compiler_refuses_is_refused(kernel, words):
    with pytest.raises(triton.CompilationError) as raised:
        launch(kernel, torch.ones(1), 2)
    message = str(in_one_line(raised.value))
    assert words in message and "\n" not in message


@triton.jit
def widens(X, n):
    tl.store(X, n.to(tl.int64))


def test_each_variant_is_compiled():
    """An integer argument of 1 becomes a constant, which has no `to`."""
    launch(widens, x := torch.ones(1), 2)
    assert x == 2
    with pytest.raises(triton.CompilationError):
        launch(widens, x, 1)


@triton.jit
def with_assembly(X, TEXT: tl.constexpr):
    x = tl.load(X + tl.arange(0, 2))
    tl.store(X + tl.arange(0, 2), tl.inline_asm_elementwise(TEXT, "=r,r", [x], x.dtype, True, 1))


def test_the_last_stage_runs_too_and_a_gap_of_the_interpreter_is_no_fault():
    with pytest.raises(Exception, match="ptxas"):
        launch(with_assembly, torch.ones(2), "no.such $0, $1;")
    with pytest.raises(Unsupported, match="inline_asm"):
        launch(with_assembly, torch.ones(2), "mov.b32 $0, $1;")


@triton.jit
def assumes(X, n):
    tl.assume(n > 2)


def test_a_false_assumption_is_a_fault():
    with pytest.raises(triton.TritonError, match="Assume failed"):
        launch(assumes, torch.ones(1), 2)


@triton.jit
def apply(X, NAME: tl.constexpr, IN_LIBDEVICE: tl.constexpr):
    x = tl.load(X)
    tl.store(X, getattr(libdevice, NAME)(x) if IN_LIBDEVICE else getattr(tl, NAME)(x))


@pytest.mark.sampled(every=4)
@pytest.mark.parametrize("name", [*FLUSHING, "exp", "log", "log2", "sqrt_rn", "abs"])
def test_the_interpreter_flushes_in_the_functions_whose_compiled_code_does(name):
    flushes = "flushed-subnormals" in launch(apply, torch.ones(1), name, False).shortcuts
    assert flushes == (name in FLUSHING)


@pytest.mark.slow
def test_so_it_does_in_libdevice():
    unary = set(own_libdevice.FUNCTIONS) - {"pow", "div_rn", "atan2", "copysign", "hypot", "fmod"}
    for name in sorted(unary & set(NOT_FLUSHING_IN_LIBDEVICE)):
        assert not launch(apply, torch.ones(1), name, True).shortcuts, name


@pytest.mark.parametrize(
    ("name", "in_libdevice", "x", "options", "result"),
    [
        ("sqrt", False, SUBNORMAL, {}, 0),
        ("sqrt", False, SUBNORMAL, {"enable_reflect_ftz": False}, 1e-20),
        ("exp2", False, -130, {}, 0),
        ("exp", False, -90, {}, 8.194e-40),
        ("tanh", True, SUBNORMAL, {}, 0),
    ],
)
def test_subnormals_are_flushed(name, in_libdevice, x, options, result):
    launch(apply, x := torch.tensor([float(x)]), name, in_libdevice, **options)
    assert x.item() == pytest.approx(result, rel=1e-3, abs=0)


@triton.jit
def adds_atomically(X):
    tl.atomic_add(X, 1)


def test_an_atomic_sum_flushes_only_in_float32():
    assert launch(adds_atomically, torch.ones(1)).shortcuts == {"flushed-subnormals"}
    assert not launch(adds_atomically, torch.ones(1, dtype=torch.float64)).shortcuts


@triton.jit
def squares(X, PRECISION: tl.constexpr):
    at = X + 16 * tl.arange(0, 16)[:, None] + tl.arange(0, 16)[None, :]
    tl.store(at, tl.dot(tl.load(at), tl.load(at), input_precision=PRECISION))


@pytest.mark.sampled(every=2)
@pytest.mark.parametrize(
    ("dtype", "precision", "is_tf32"),
    [
        (torch.float32, None, True),
        (torch.float32, "ieee", False),
        (torch.float16, None, False),
        (torch.float32, "tf32x3", False),
    ],
)
def test_a_dot_is_in_tf32_if_its_compiled_code_is(dtype, precision, is_tf32):
    x = ((1 + 2**-11) * torch.eye(16)).to(dtype)
    right = (x @ x)[0, 0]
    assert ("tf32" in launch(squares, x, precision).shortcuts) == is_tf32
    assert x[0, 0] == (1 if is_tf32 else right)


@triton.jit
def fills(X, value, STEP: tl.constexpr, N: tl.constexpr):
    tl.store(X + tl.arange(0, N), value + STEP)


def test_what_a_launch_returns_can_be_launched_again_with_its_own_constants():
    x = torch.zeros(4)
    with emulated_launches(Count(), BadAccess()):
        compiled = fills.warmup(x, 5, 10, N=2, grid=(1,))
        assert not x.any() and compiled.metadata.num_warps == 4
        assert "st.global" in compiled.asm["ptx"]
        compiled[(1, 1, 1)](x, 7, 0, 4)
        assert x.tolist() == [17, 17, 0, 0]
        compiled[(1, 1, 1)](x, 8)
        assert x.tolist() == [18, 18, 0, 0]


def test_a_grid_has_a_gpus_limits():
    with pytest.raises(GridTooLarge, match="65,536 programs on axis 1"):
        launch(fills, torch.zeros(2), 5, 0, 2, grid=[1, 1 << 16])
    with pytest.raises(TypeError):
        launch(fills, torch.zeros(2), 5, 0, 2, grid=(1.0,))


@triton.jit
def by_descriptor(X, n):
    tiles = tl.make_tensor_descriptor(X, [n, 4], [4, 1], [4, 4])
    tiles.store([0, 0], tiles.load([0, 0]) + 1)


def test_a_launch_needs_what_it_needs_on_a_gpu():
    with pytest.raises(triton.OutOfResources, match="threads"):
        launch(fills, torch.zeros(2), 5, 0, 2, num_warps=64)

    def with_allocator():
        triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8))
        launch(by_descriptor, x := torch.zeros(4, 4), 4)
        return x

    assert contextvars.Context().run(with_allocator).all()
    with pytest.raises(RuntimeError, match="allocator"):
        contextvars.Context().run(launch, by_descriptor, torch.zeros(4, 4), 4)


@triton.jit
def multiplies(X, narrow, wide: tl.int64, large):
    tl.store(X, narrow * narrow)
    tl.store(X + 1, wide * narrow)
    tl.store(X + 2, -large)


def test_an_integer_argument_has_the_compilers_type():
    launch(multiplies, x := torch.zeros(3, dtype=torch.int64), 1 << 16, 1 << 16, 1 << 31)
    assert x.tolist() == [0, 1 << 32, -(1 << 31)]


def test_other_names_and_closures_work_as_in_the_compiler():
    factor = tl.constexpr(3)

    @triton.jit
    def kernel(X, N: tl.constexpr):
        tl.store(X, cudas_tanh(cast(0, tl.float32)) + factor * N.value)

    launch(kernel, x := torch.zeros(1), 2)
    assert x == 6


def test_any_object_with_an_address_is_a_pointer():
    class Pointer:
        x = torch.zeros(2)
        dtype, data_ptr = x.dtype, x.data_ptr

    launch(fills, Pointer(), 5, 0, 2)
    assert Pointer.x.tolist() == [5, 5]


@pytest.mark.slow
def test_kernels_that_were_defined_for_the_interpreter_are_compiled_too(project):
    script = """
        import pytest, torch, triton, triton.language as tl
        from opcert.backends.triton.accesses import BadAccess
        from opcert.backends.triton.emulation import emulated_launches
        from opcert.backends.triton.launches import Count

        @triton.jit
        def total(x):
            return x.sum() + tl.sum(x)

        @triton.jit
        def kernel(X, N: tl.constexpr, BREAKS: tl.constexpr):
            tl.store(X, total(tl.load(X + tl.arange(0, N))))
            if BREAKS:
                while True:
                    break

        x = torch.ones(4)
        with emulated_launches(Count(), BadAccess()):
            kernel[(1,)](x, 2, False)
            kernel[(1,)](x, 4, False)
            with pytest.raises(triton.CompilationError):
                kernel[(1,)](x, 4, True)
        kernel[(1,)](x, 1, True)  # as the user's own tests still may
        assert x[0] == 28
    """
    env = os.environ | {"TRITON_INTERPRET": "1"}
    status, output = project.command(sys.executable, project.write("script.py", script), env=env)
    assert status == 0, output


@triton.jit
def scales(X, Y, factor):
    tl.store(Y, tl.load(X) * factor)


def test_a_float_of_numpys_is_a_float32_argument_too():
    launch(scales, torch.ones(1, dtype=torch.bfloat16), y := torch.zeros(1), np.float64(0.3))
    assert y == torch.tensor(0.3)
