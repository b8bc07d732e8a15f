"""A kernel whose Triton or CUDA code did not run has not passed."""

import pytest
from checks import check

TRITON = """
import torch
import triton
import triton.language as tl


@triton.jit
def negate(X, Y):
    tl.store(Y, -tl.load(X))


def launching(x):
    negate[(1,)](x, y := torch.empty_like(x))
    return y


class Layer(torch.nn.Module):
    def forward(self, x):
        return launching(x) if x.is_cuda else -x


def guarded(x):
    return launching(x) if x.is_cuda else -x


def forgiving(x):
    try:
        return launching(x.cuda())
    except Exception:
        return -x


def reusing(x, held={}):
    y = held.setdefault(x.shape, torch.empty_like(x))
    for _ in range(9):
        negate[(1,)](x, y)
    return y


@triton.jit
def broken(X, Y):
    tl.store(Y, tl.no_such_function(X))


def hiding(x):
    try:
        broken[(1,)](x, y := torch.empty_like(x))
        return y
    except Exception:
        return -x


def half_guarded(x):
    if x.is_cuda:
        broken[(1,)](x, x)
    return launching(x)


def undefined(x):
    return never_defined(x) if x.ndim > 9 else -x


@torch.library.custom_op("tests_of_reach::negate", mutates_args=(), device_types="cuda")
def custom(x: torch.Tensor) -> torch.Tensor:
    return launching(x)


custom.register_kernel("cpu")(lambda x: -x)


def through_an_operator(x):
    return torch.ops.tests_of_reach.negate(x)


def plain(x):
    return -x


layer = Layer()
"""
LATE = """
def late(x):
    if x.is_cuda:
        from between import launching

        return launching(x)
    return -x
"""


@pytest.mark.parametrize(
    ("kernel", "status"),
    [
        *((name, 0) for name in ("guarded", "forgiving", "layer", "late", "through_an_operator")),
        ("launching", 0),
        ("plain", 0),
        ("hiding", 5),
        ("undefined", 5),
    ],
)
def test_a_guard_leads_to_the_kernel_and_a_fallback_is_not_checked(project, kernel, status):
    pytest.importorskip("triton")
    project.write("with_triton.py", TRITON)
    project.write("late.py", LATE)
    project.write("between.py", "from with_triton import launching")
    file = "late.py" if kernel == "late" else "with_triton.py"
    words = "torch:neg", "--inputs", "1 int32 in 0..9", "--device", "cpu"
    got, output = check(project, f"{file}:{kernel}", *words)
    assert got == status and ("Triton kernel" in output) == (status == 5), output
    assert ("interpreter" in output) == (status == 0 and kernel != "plain"), output


@pytest.mark.parametrize("kernel", ["guarded", "half_guarded"])
def test_without_the_interpreter_a_guarded_kernel_is_not_checked(project, kernel, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    project.write("with_triton.py", TRITON)
    words = "torch:neg", "--inputs", "1 int32 in 0..9", "--device", "cpu"
    status, output = check(project, f"with_triton.py:{kernel}", *words)
    assert status == 5, output


def test_a_slow_kernel_in_the_interpreter_is_still_called_again(project):
    pytest.importorskip("triton")
    project.write("with_triton.py", TRITON)
    words = "torch:neg", "--inputs", "1 in 0..9", "--device", "cpu", "--time-budget", "1e-6"
    status, output = check(project, "with_triton.py:reusing", *words)
    assert status == 1 and "a later call overwrote output" in output, output


def test_a_stated_size_that_the_interpreter_would_take_too_long_over_is_given_up(project):
    pytest.importorskip("triton")
    kernel = TRITON.replace(
        "tl.store(Y, -tl.load(X))", "i = tl.program_id(0); tl.store(Y + i, -tl.load(X + i))"
    )
    project.write("by_element.py", kernel.replace("(1,)", "(len(x),)"))
    words = "torch:neg", "--inputs", "n in 0..9; n=2^20", "--device", "cpu"
    status, output = check(project, "by_element.py:launching", *words)
    assert (
        status == 5 and 'too long; to accept less, give --inputs the limit "n=65536"' in output
    ), output


@pytest.mark.parametrize("condition", ["x.is_cuda", "extension is not None"])
def test_a_fallback_from_cuda_source_is_not_checked(project, condition):
    source = f"""
        try:
            extension = load("negate", ["negate.cu"])
        except Exception:
            extension = None

        def kernel(x):
            return extension.negate(x) if {condition} else -x
    """
    project.write("solution.py", source)
    status, output = check(
        project, "solution.py:kernel", "torch:neg", "--inputs", "1", "--device=cpu"
    )
    assert status == 5 and "its CUDA source did not run" in output, output


WRONG_ACCESSES = """
import torch
import triton
import triton.language as tl


@triton.jit
def negate(X, Y, n, LOAD: tl.constexpr, OVERLAP: tl.constexpr):
    at = tl.program_id(0) * 4 + tl.arange(0, 4)
    if OVERLAP:  # the next program puts that element right
        tl.store(Y + at + 4, 7.0, mask=at + 4 < n)
    tl.store(Y + at, -tl.load(X + at, mask=at < n + LOAD), mask=at < n)


def launching(x, load=0, overlap=False):
    negate[(triton.cdiv(len(x), 4),)](x, y := torch.empty_like(x), len(x), load, overlap)
    return y


def reading_on(x):
    return launching(x, load=1)


def racing(x):
    return launching(x, overlap=True)


def forgiving(x):
    try:
        return reading_on(x)
    except Exception:
        return launching(x)
"""


@pytest.mark.parametrize(
    ("kernel", "kind", "size"),
    [("reading_on", "out_of_bounds", 1), ("forgiving", "out_of_bounds", 1), ("racing", "race", 5)],
)
def test_a_wrong_access_fails_though_every_value_is_right_and_replays(project, kernel, kind, size):
    pytest.importorskip("triton")
    project.write("accesses.py", WRONG_ACCESSES)
    target, pair = f"accesses.py:{kernel}", ("--reference", "torch:neg", "--inputs", "n; n<=9")
    options = "--level", "smoke", "--device=cpu", "--time-budget", "0.5"
    status, output = project.opcert("check", target, *pair, *options)
    (failure,) = project.failures().values()
    assert (status, failure["kind"], failure["input_elements"]) == (1, kind, size), output
    assert "accesses.py:12 " in failure["message"]
    if kind == "race":
        replay = "replay", failure["path"], *pair, "--device=cpu", "--backend"
        assert project.opcert(*replay, target)[0] == 1
        assert project.opcert(*replay, "accesses.py:launching")[0] == 0
