"""The baseline: what a careful engineer writes with plain Hypothesis and `assert_close`.

Arrays come from `hypothesis.extra.numpy`, over the operator's whole domain: ranks 0 to 8, empty
axes, every attribute, NaN and infinities, and views if the backend takes them. The output is held
to a float64 reference at PyTorch's default tolerances.

`pytest benchmarks/baseline.py` runs it on PyTorch for each bundled entry. detection.py runs it on
the fault benchmark.
"""

import math

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from opcert.backends import Call, Unsupported
from opcert.backends.session.calling import as_arrays
from opcert.backends.torch import TorchBackend
from opcert.backends.torch.tensors import torch_dtype
from opcert.specs import load_entries
from opcert.specs.call import Output
from opcert.specs.dtypes import DTYPES

EXAMPLES = 100


def arrays(dtype, shape):
    if dtype.name.startswith(("bfloat16", "float8")):  # Hypothesis has no such dtypes
        return hnp.arrays(f"u{dtype.itemsize}", shape).map(lambda bits: bits.view(dtype))
    return hnp.arrays(dtype, shape)


def shapes(least_rank, least_size):
    """Mostly everyday ranks with longer axes, and sometimes any rank with short ones."""
    return st.one_of(
        hnp.array_shapes(min_dims=1, max_dims=2, min_side=1, max_side=70),
        hnp.array_shapes(min_dims=2, max_dims=4, min_side=2, max_side=9),
        hnp.array_shapes(min_dims=least_rank, max_dims=4, min_side=least_size, max_side=3),
        hnp.array_shapes(min_dims=5, max_dims=8, min_side=1, max_side=3),
    )


def exp(draw, dtypes, least):
    def attribute(default, low, high):
        return draw(st.just(default) | st.floats(low, high, width=32, allow_subnormal=False))

    x = draw(arrays(dtypes[0], shapes(0, least)))
    base, scale, shift = attribute(-1.0, 0.125, 16), attribute(1.0, -8, 8), attribute(0.0, -8, 8)
    y = np.exp((x.astype(float) * scale + shift) * (1 if base == -1 else math.log(base)))
    return [x], {"base": base, "scale": scale, "shift": shift}, y


def round_(draw, dtypes, least):
    x = draw(arrays(dtypes[0], shapes(0, least)))
    decimals = draw(st.just(0) | st.integers(-10, 10))
    y = np.round(x.astype(float), decimals)
    return [x], {"decimals": decimals}, y.astype(np.int64) if x.dtype.kind == "i" else y


def addr(draw, dtypes, least):
    sides = st.sampled_from([(2, 9), (1, 70), (2, 70), (least, 3)])
    n, m = draw(sides.flatmap(lambda ends: st.tuples(st.integers(*ends), st.integers(*ends))))
    first = st.sampled_from([(n, m), (m,), (1, m), (n, 1), (1, 1), (1,)])
    scalar = st.sampled_from([(), (1,)])
    inputs = [draw(arrays(dtypes[0], shape)) for shape in (first, n, m, scalar, scalar)]
    wide = np.int64 if dtypes[0].kind in "biu" else float
    x1, x2, x3, beta, alpha = (x.astype(wide) for x in inputs)
    return inputs, {}, (beta * x1 if beta else 0) + alpha * np.outer(x2, x3)


def expand(draw, dtypes, least):
    target = draw(shapes(least, 1))
    own = [draw(st.sampled_from([size, 1])) for size in target]
    spelt = [
        draw(st.sampled_from([size, -1, 1])) if size == kept else size
        for size, kept in zip(target, own, strict=True)
    ]
    leading = next((axis for axis, size in enumerate(own) if size > 1), len(own))
    x = draw(arrays(dtypes[0], tuple(own[draw(st.integers(0, leading)) :])))
    return [x, np.array(spelt, dtypes[1])], {}, np.broadcast_to(x, target)


def transpose(draw, dtypes, least):
    x = draw(arrays(dtypes[0], shapes(least, least)))
    perm = [axis - x.ndim * draw(st.booleans()) for axis in draw(st.permutations(range(x.ndim)))]
    return [x, np.array(perm, dtypes[1])], {}, x.transpose(perm)


OPERATORS = {"Exp": exp, "Round": round_, "Addr": addr, "Expand": expand, "Transpose": transpose}
VIEWS = [
    lambda x: x.copy(),
    lambda x: x.copy(order="F"),
    lambda x: np.stack([x, x], axis=-1)[..., 0],
]


@st.composite
def examples(draw, entry, strided, degenerate_shapes):
    """A call, a view for each of its inputs, and the right output."""
    dtypes = [DTYPES[tensor.dtype] for tensor in entry.inputs]
    with np.errstate(all="ignore"):
        inputs, attrs, exact = OPERATORS[entry.op](draw, dtypes, 0 if degenerate_shapes else 1)
        right = np.array(exact).astype(dtypes[0])
    views = [draw(st.sampled_from(VIEWS)) if strided else VIEWS[0] for _ in inputs]
    return Call(entry, tuple(inputs), attrs, (Output(right.shape, right.dtype),)), views, right


def draw_examples(entry, number, strided=False, degenerate_shapes=True):
    drawn = []

    @seed(number)
    @settings(
        max_examples=EXAMPLES,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(examples(entry, strided, degenerate_shapes))
    def collect(example):
        drawn.append(example)

    collect()
    return drawn


def tensor(array):
    array = np.array(array, order="C")
    if array.dtype == bool:
        return torch.from_numpy(np.asarray(array.view(np.uint8) != 0))
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(torch_dtype(array.dtype))


def check(backend, example):
    """Raises if the backend does, or if its output is not close."""
    call, views, right = example
    inputs = tuple(view(x) for view, x in zip(views, call.inputs, strict=True))
    (got,) = as_arrays(backend.run(Call(call.entry, inputs, call.attrs, call.outputs)))
    torch.testing.assert_close(tensor(got), tensor(right), equal_nan=True)


@pytest.mark.parametrize("entry", load_entries(), ids=lambda entry: entry.bin_filename)
def test_torch(entry):
    """All examples run and none is shrunk, so that a failing entry takes as long as any other."""
    backend, mismatches = TorchBackend(), []
    backend.open(None, {})
    for example in draw_examples(next(iter(entry.variants())), 0):
        try:
            check(backend, example)
        except Unsupported:
            continue
        except AssertionError as mismatch:
            mismatches.append(mismatch)
    if mismatches:
        pytest.fail(f"{len(mismatches)} examples differ. {mismatches[0]}", pytrace=False)
