"""Large cases of a traced reference, which repeat a small one along its independent axes."""

import gc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from kernel_checks import fault, quick
from torch.nn import functional

from opcert.backends.torch.tensors import to_numpy, to_tensor
from opcert.conformance.pairs.declaration import Declaration
from opcert.reference.acceptance.gathered import Gathered
from opcert.reference.acceptance.repeats import periods_of
from opcert.reference.arithmetic.real import Real
from opcert.reference.domain.forms import Values
from opcert.reference.evaluation import expect
from opcert.strategies.arrays import periods
from opcert.strategies.arrays.build import build
from opcert.strategies.required import ordinary
from opcert.strategies.valid.space import Space

pytestmark = pytest.mark.usefixtures("in_own_folder")


def case_of(reference, inputs, backward=False, values=None):
    """The case at the stated sizes, and its pair. `inputs` are shapes, or else the examples."""
    examples = [torch.randn(x) if isinstance(x, tuple) else x for x in inputs]
    pair = Declaration(reference, "", examples, None, backward, None, Path())
    space = Space(pair.entry(pair.reference.dtype), True, pair.operator)
    recipe = ordinary(space, space.family.stated[0], seed=1)
    if values:
        recipe = replace(recipe, values=(values,) * len(recipe.values), aim=None)
    return build(space, recipe), pair


def repeated_axes(case):
    return [set(periods_of(i, case.repeats)) for i in range(len(case.arrays))]


def attention(q, k, v):
    return torch.softmax(q @ k.mT / 4, -1) @ v


def causal(q, k, v):
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def grouped_queries(q, k, v):
    return attention(q, k.repeat_interleave(2, 1), v.repeat_interleave(2, 1))


def padded_vocabulary(x):
    y = x.clone()
    y[:, 257:] = -torch.inf
    return y


def early_rows(x):
    y = x.clone()
    y[:257] = 0
    return y


def rotary(x):
    angles = torch.arange(x.shape[1])[:, None, None] * torch.arange(x.shape[-1] // 2) / 64
    a, b = x.chunk(2, -1)
    return torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1)


def written_in_halves(x):
    y = torch.empty_like(x)
    y[:, ::2], y[:, 1::2] = -x[:, 1::2], x[:, ::2]
    return y


def batch_norm(x, training):
    channels = x.shape[1]
    return functional.batch_norm(x, torch.zeros(channels), torch.ones(channels), training=training)


MATRIX = [(300, 320)]
HEADS = [(6, 8, 40, 16)] * 3
INDICES = torch.arange(900) % 120
ROWS, COLUMNS, BOTH, NEITHER = [{0}], [{1}], [{0, 1}], [set()]
#: A reference, its inputs, and the axes along which each input repeats.
REFERENCES = {
    "pointwise": (lambda x, y: x * y + 1, [(300, 320), (320,)], [{0, 1}, {0}]),
    "softmax": (lambda x: x.softmax(1), MATRIX, ROWS),
    "layer norm": (lambda x: functional.layer_norm(x, x.shape[1:]), MATRIX, ROWS),
    "a dropped axis": (lambda x: x.sum(0), MATRIX, COLUMNS),
    "two results": (lambda x: tuple(x.max(1)), MATRIX, ROWS),
    "a transposed result": (lambda x: x.T * 2, MATRIX, BOTH),
    "matmul": (torch.mm, [(200, 90), (90, 210)], [{0}, {1}]),
    "square matmul": (torch.mm, [(150, 150), (150, 150)], [{0}, {1}]),
    "linear": (functional.linear, [(30, 70, 20), (90, 20), (90,)], [{0, 1}, {0}, {0}]),
    "convolution": (functional.conv2d, [(15, 3, 14, 14), (40, 3, 3, 3)], [{0}, {0}]),
    "pooling": (lambda x: functional.avg_pool2d(x, 2), [(30, 40, 8, 8)], BOTH),
    "attention": (attention, HEADS, [{0, 1, 2}, {0, 1}, {0, 1, 3}]),
    "causal attention": (causal, HEADS, [{0, 1}, {0, 1}, {0, 1, 3}]),
    "grouped queries": (
        grouped_queries,
        [(20, 4, 41, 16), (20, 2, 43, 16), (20, 2, 43, 16)],
        [{0, 2}, {0}, {0, 3}],
    ),
    "writes": (written_in_halves, MATRIX, ROWS),
    "embedding": (functional.embedding, [INDICES, (120, 100)], [{0}, {1}]),
    "a table of ones": (lambda x: x + torch.ones_like(x), MATRIX, BOTH),
    "arange": (lambda x: x + torch.arange(x.shape[1]), MATRIX, ROWS),
    "a triangle": (torch.triu, MATRIX, NEITHER),
    "a far diagonal": (lambda x: x.tril(200), MATRIX, NEITHER),
    "a window": (lambda x: x * torch.ones_like(x).tril(200), MATRIX, NEITHER),
    "late columns": (padded_vocabulary, MATRIX, ROWS),
    "early rows": (early_rows, MATRIX, COLUMNS),
    "rotary": (rotary, [(20, 30, 12, 16)], [{0, 2}]),
    "cumsum": (lambda x: x.cumsum(0), MATRIX, COLUMNS),
    "flip": (lambda x: x.flip(1) + x, MATRIX, ROWS),
    "neighbours": (lambda x: x[1:] - x[:-1], MATRIX, COLUMNS),
    "the first row": (lambda x: x - x[0], MATRIX, COLUMNS),
    "its own transpose": (lambda x: x + x.T, [(300, 300)], NEITHER),
    "another shape": (lambda x: x.reshape(x.shape[::-1]) * 2, MATRIX, NEITHER),
    "batch statistics": (lambda x: batch_norm(x, training=True), MATRIX, COLUMNS),
    "stored statistics": (lambda x: batch_norm(x, training=False), MATRIX, BOTH),
    "a rare threshold": (lambda x: x * (x.amax() < 1e30), MATRIX, NEITHER),
    "a total too": (lambda x: (-x, x.sum()), MATRIX, NEITHER),
    "a length": (lambda x: x / len(x), MATRIX, COLUMNS),
    "a length in a tensor": (lambda x: x / torch.tensor(len(x)), MATRIX, COLUMNS),
    "a length as an index": (lambda x: x[:, len(x) % 7] * 2, [(40001, 7)], NEITHER),
    "a branch on a size": (lambda x: x * 2 if len(x) == 300 else x * 3, MATRIX, COLUMNS),
    "a branch on a value": (lambda x: x * 2 if x[0, 0].item() > 0 else x * 3, MATRIX, NEITHER),
}


def assert_accepts_what_the_whole_case_does(case, pair):
    tensors = list(map(to_tensor, case.arrays))
    right = [to_numpy(y.detach()) for y in pair.reference.forward(tensors, {}).outputs()]
    rng = np.random.default_rng(0)
    wholes = expect(replace(case, repeats=()))
    for gathered, whole, y in zip(case.expected, wholes, right, strict=True):
        assert isinstance(gathered, Gathered) == bool(case.repeats)
        assert not gathered.compare(y, right).wrong.size
        errors = rng.choice([0, 1e-7, -1e-6, 1e-5, -1e-3, 1], y.shape)
        spoilt = (y + errors * (np.abs(y) + 1e-3)).astype(y.dtype)
        wrong = whole.compare(spoilt, right).wrong
        assert wrong.size and np.array_equal(gathered.compare(spoilt, right).wrong, wrong)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", REFERENCES)
def test_only_independent_axes_repeat_and_the_same_results_are_accepted(name):
    reference, inputs, axes = REFERENCES[name]
    case, pair = case_of(reference, inputs)
    assert repeated_axes(case) == axes
    assert_accepts_what_the_whole_case_does(case, pair)


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:overflow")
@pytest.mark.parametrize("name", ["softmax", "matmul", "pointwise"])
def test_special_values_repeat_too(name):
    reference, inputs, _ = REFERENCES[name]
    if name == "softmax":  # every long row would hold a NaN
        inputs = [(9000, 8)]
    case, pair = case_of(reference, inputs, values=Values.MIXED)
    assert case.repeats and not all(np.isfinite(x).all() for x in case.arrays)
    assert_accepts_what_the_whole_case_does(case, pair)


@pytest.mark.parametrize(
    ("reference", "inputs", "axes"),
    [
        (lambda x: x.softmax(1), MATRIX, ROWS * 2),
        (attention, HEADS, BOTH * 4),
        # The weight's gradient adds up the rows.
        (lambda x, w: x * w, [(300, 320), (320,)], [{1}, {0}, {1}]),
        (torch.mm, [(200, 90), (90, 210)], NEITHER * 3),
    ],
)
def test_an_axis_must_be_independent_in_the_gradients_too(reference, inputs, axes):
    case, pair = case_of(reference, inputs, backward=True)
    assert repeated_axes(case) == axes
    assert_accepts_what_the_whole_case_does(case, pair)


def test_a_triangular_input_stays_triangular():
    case, _ = case_of(torch.mm, [torch.randn(150, 150).triu(), torch.randn(150, 150)])
    assert repeated_axes(case) == [set(), {1}]
    assert np.array_equal(case.arrays[0], np.triu(case.arrays[0]))


@pytest.mark.parametrize("distance", [1, 64, 1024])
def test_two_swapped_rows_of_a_large_output_are_caught(distance):
    def kernel(x):
        y = x.softmax(1)
        if len(y) == 3000:
            y[[1500, 1500 + distance]] = y[[1500 + distance, 1500]]
        return y

    assert "output[1500, " in fault(kernel, lambda x: x.softmax(1), [torch.randn(3000, 100)])


def test_a_reference_that_treats_late_positions_apart_accepts_itself_and_no_other():
    examples = [torch.randn(300, 320)]
    quick(padded_vocabulary, padded_vocabulary, examples)
    fault(torch.clone, padded_vocabulary, examples)


def test_an_output_that_no_slice_affects_does_not_stop_the_others_repeating():
    case, pair = case_of(torch.nn.BatchNorm1d(320), MATRIX)
    # The input, the weight, the bias, two running statistics, and the count of batches.
    assert repeated_axes(case) == [{1}, {0}, {0}, {0}, {0}, set()]
    outputs = pair.reference.forward(list(map(to_tensor, case.arrays)), {}).outputs()
    for expected, y in zip(case.expected, map(to_numpy, outputs), strict=True):
        assert not expected.compare(y, ()).wrong.size
        assert expected.compare(np.asarray(y + 1000), ()).wrong.size == y.size


def test_the_items_of_a_stated_batch_differ_however_costly_it_is(monkeypatch):
    monkeypatch.setattr(periods, "_MOST_WITH_SHORT_PERIODS", 1 << 10)
    case, _ = case_of(lambda x: x.softmax(1), [(8, 9000)])
    assert periods_of(0, case.repeats) == {0: 3}


@pytest.mark.parametrize("name", ["causal attention", "convolution", "rotary", "pooling"])
def test_no_bounds_wait_for_the_garbage_collector(name):
    case, _ = case_of(*REFERENCES[name][:2], backward=True)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert all(output.accepted(0) for output in expect(case))
        gc.collect()
        assert not [one for one in gc.garbage if isinstance(one, Real)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
