"""Gathers, scatters, Concat and StridedSlice, against PyTorch and against plain loops."""

import math
from collections import defaultdict
from functools import cache, reduce
from itertools import permutations

import numpy as np
import pytest
import torch
from oracles import evaluate, space_of, wrong

from opcert.specs.dtypes import DTYPES
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for

NAN, INF = math.nan, math.inf


def expected(op, dtype, *values, **attrs):
    space = space_of(op, dtype)
    inputs = [None] * len(space.entry.inputs)
    for i, own in enumerate(values):
        inputs[i] = np.array(own, DTYPES[space.entry.inputs[i].dtype])
    entry = space.entry.without([i for i, x in enumerate(inputs) if x is None], ())
    return evaluate(entry, inputs, [1] * len(inputs), space.defaults | attrs)[0]


@cache
def small_cases(op, dtype):
    space = space_of(op, dtype)
    recipes = [r for r in recipes_for(space, Level.SMOKE) if math.prod(r.shape) < 600]
    return [build(space, recipe) for recipe in recipes if max(recipe.shape) < 600]


def tensor(x):
    """With floats in float64."""
    with np.errstate(invalid="ignore"):
        return torch.tensor(x.astype({"f": float, "V": float}.get(x.dtype.kind, x.dtype)))


def gather_v2(x, indices, axis, batch_dims, negative_index_support):
    axis, batch = axis.item() % x.ndim, batch_dims + indices.ndim * (batch_dims < 0)
    assert batch <= axis and x.shape[:batch] == indices.shape[:batch] and batch_dims >= -x.ndim
    y = np.empty(x.shape[:axis] + indices.shape[batch:] + x.shape[axis + 1 :], x.dtype)
    for before in np.ndindex(x.shape[:axis]):
        for own in np.ndindex(indices.shape[batch:]):
            y[before + own] = x[before][indices[before[:batch] + own]]
    return y


def gather_elements(x, index, dim):
    return tensor(x).gather(dim, tensor(index))


def gather_nd(x, indices, negative_index_support):
    y = np.empty(indices.shape[:-1] + x.shape[indices.shape[-1] :], x.dtype)
    for row in np.ndindex(indices.shape[:-1]):
        y[row] = x[tuple(indices[row].tolist())]
    return y


def embedding(x, indices):
    return torch.embedding(tensor(x), tensor(indices))


def index_fill(x, indices, value, dim):
    return tensor(x).index_fill(dim, tensor(indices), tensor(value).reshape(()))


def scatter_elements_v2(var, indices, updates, axis, reduction, include_self):
    scatter = torch.scatter_add if reduction == "add" else torch.scatter
    return scatter(tensor(var), axis, tensor(indices), tensor(updates))


def scatter_nd_update(var, indices, updates, use_locking):
    """Backwards, so that the first of several updates wins."""
    assert updates.shape == indices.shape[:-1] + var.shape[indices.shape[-1] :]
    y = var.copy()
    for row in reversed(list(np.ndindex(indices.shape[:-1]))):
        y[tuple(indices[row].tolist())] = updates[row]
    return y


def scatter_add(var, indices, updates, use_locking):
    assert updates.shape in ((), indices.shape + var.shape[1:])
    y, updates = tensor(var), tensor(updates)
    for at in np.ndindex(indices.shape):
        y[indices[at]] += updates[at] if updates.dim() else updates
    return y


def inplace_index_add(var, indices, updates, alpha, axis):
    scaled = tensor(updates) if alpha is None else tensor(updates) * tensor(alpha)
    return tensor(var).index_add(axis, tensor(indices), scaled)


def concat(concat_dim, *x, N):
    assert len(x) == N > 1
    return torch.cat(list(map(tensor, x)), concat_dim.item())


def strided_slice(x, begin, end, strides, **masks):
    """One axis at a time, with each range clamped by hand."""
    flags = [{name[:-5] for name in masks if masks[name] >> i & 1} for i in range(len(begin))]
    skipped, axis = x.ndim - sum(not own & {"ellipsis", "new_axis"} for own in flags), 0
    assert sum("ellipsis" in own for own in flags) <= 1 and strides.all()
    for own, *ends, step in zip(flags, begin.tolist(), end.tolist(), strides.tolist(), strict=True):
        if "ellipsis" in own:
            axis += skipped
        elif "new_axis" in own:
            x, axis = np.expand_dims(x, axis), axis + 1
        elif "shrink_axis" in own:
            x = x.take(ends[0], axis)
        else:
            n = x.shape[axis]
            low, high = (0, n) if step > 0 else (-1, n - 1)
            first, last = (min(max(at + n * (at < 0), low), high) for at in ends)
            outermost = (low, high) if step > 0 else (high, low)
            first = outermost[0] if "begin" in own else first
            last = outermost[1] if "end" in own else last
            x, axis = x.take(np.arange(first, last, step), axis), axis + 1
    return x


@pytest.mark.parametrize(
    ("op", "dtype", "oracle"),
    [
        ("GatherV2", "float32", gather_v2),
        ("GatherElements", "int64", gather_elements),
        ("GatherNd", "float16", gather_nd),
        ("Embedding", "bfloat16", embedding),
        ("IndexFill", "float32", index_fill),
        ("ScatterElementsV2", "float16", scatter_elements_v2),
        ("ScatterNdUpdate", "float32", scatter_nd_update),
        ("ScatterAdd", "bfloat16", scatter_add),
        ("ScatterAdd", "int8", scatter_add),
        ("InplaceIndexAdd", "float32", inplace_index_add),
        ("InplaceIndexAdd", "bool", inplace_index_add),
        ("Concat", "int8", concat),
        ("StridedSlice", "float32", strided_slice),
    ],
)
def test_the_oracle_passes_and_a_changed_element_fails(op, dtype, oracle):
    seen, caught = defaultdict(set), 0
    for case in small_cases(op, dtype):
        y, (right,) = np.array(oracle(*case.call.inputs, **case.call.attrs).tolist()), case.expected
        assert y.size == math.prod(right.shape) and not wrong(right, y)
        if y.size:
            assert y.shape == right.shape
            y.flat[-1] = not y.flat[-1]
            caught += wrong(right, y) == [y.size - 1]
        for name, value in case.call.attrs.items():
            seen[name].add(value)
    assert caught > 30
    assert {name for name in seen if len(seen[name]) == 1} <= {"include_self"}


@pytest.mark.parametrize(
    ("op", "dtype", "size_of"),
    [
        ("GatherV2", "float32", lambda x, _, axis, **attrs: x.shape[axis.item()]),
        ("GatherElements", "int64", lambda x, _, dim: x.shape[dim]),
        ("GatherNd", "float16", lambda x, indices, **attrs: x.shape[: indices.shape[-1]]),
        ("Embedding", "bfloat16", lambda x, _: len(x)),
        ("IndexFill", "float32", lambda x, *_, dim: x.shape[dim]),
        ("ScatterElementsV2", "float16", lambda x, *_, axis, **attrs: x.shape[axis]),
        ("ScatterNdUpdate", "float32", lambda x, at, *_, **attrs: x.shape[: at.shape[-1]]),
        ("ScatterAdd", "int8", lambda x, *_, **attrs: len(x)),
        ("InplaceIndexAdd", "float32", lambda x, *_, axis: x.shape[axis]),
    ],
)
def test_indices_reach_both_ends_and_are_negative_only_where_allowed(op, dtype, size_of):
    reached = defaultdict(set)
    for case in small_cases(op, dtype):
        indices, attrs = case.call.inputs[1], case.call.attrs
        size = np.array(size_of(*case.call.inputs, **attrs), int)
        negative = op == "IndexFill" or attrs.get("negative_index_support", False)
        assert ((indices < size) & (indices >= -size * negative)).all()
        marks = {"first": indices == 0, "last": indices == size - 1, "negative": indices < 0}
        reached[negative] |= {name for name, at in marks.items() if (at & (size > 2)).any()}
    assert reached and all(len(marks) == 2 + negative for negative, marks in reached.items())


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_aimed_sums_show_one_lost_update(dtype):
    caught = []
    for case in small_cases("ScatterAdd", dtype):
        var, indices, updates = case.call.inputs
        if case.recipe.aim and updates.ndim and updates.any():
            fewer = updates.copy()
            fewer.flat[np.flatnonzero(updates)[-1]] = 0
            y = scatter_add(var, indices, fewer, False).numpy()
            caught.append(len(wrong(case.expected[0], y)))
    assert len(caught) > 10 and set(caught) == {1}


def test_a_gather_keeps_the_sign_of_zero_and_subnormals():
    y = expected("Embedding", "float32", [[-0.0], [1e-45], [NAN]], [2, 1, 0])
    assert wrong(y, [-NAN, 1e-45, -0.0]) == [] and wrong(y, [0, 0, 0.0]) == [0, 1, 2]


def test_any_one_of_several_updates_wins_each_element():
    y = expected("ScatterNdUpdate", "float32", [[1, 2], [3, 4]], [[0], [0]], [[5, 6], [7, 8]])
    for row in [5, 6], [7, 8], [5, 8]:
        assert wrong(y, [row, [3, 4]]) == []
    assert wrong(y, [[1, 14], [5, 4]]) == [0, 1, 2] and wrong(y, [[6, 7], [3, 4]]) == [0, 1]


def test_updates_beyond_the_indices_never_win():
    y = expected("ScatterElementsV2", "int8", [1, 2], [1, 1], [5, 6, 7])
    assert wrong(y, [1, 5]) == wrong(y, [1, 6]) == [] and wrong(y, [7, 7]) == [0, 1]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_atomic_additions_pass_in_every_order(dtype):
    terms = np.random.default_rng(0).uniform(1, 2, 5).astype(DTYPES[dtype])
    y = expected("ScatterAdd", dtype, terms[:1], [0] * 4, terms[1:])
    totals = {float(reduce(np.add, order)) for order in permutations(terms)}
    assert len(totals) > 1 and not any(wrong(y, [total]) for total in totals)
    assert wrong(y, [sum(terms[1:].tolist())]) == [0]


def test_one_update_is_rounded_once_and_the_rest_of_var_is_kept():
    y = expected("ScatterAdd", "float16", [2048, 0.1], [0], [1.5])
    assert wrong(y, [2050, 0.1]) == [] and wrong(y, [2048, 0.10004]) == [0, 1]


def test_a_sum_may_overflow_in_the_dtype_of_var():
    y = expected("ScatterAdd", "float16", [60000], [0, 0], [60000, -60000])
    assert wrong(y, [60000]) == wrong(y, [INF]) == [] and wrong(y, [NAN]) == wrong(y, [-INF]) == [0]


def test_alpha_may_scale_each_update_or_their_sum():
    y = expected("InplaceIndexAdd", "float16", [0], [0, 0], [40000, 40000], [0.5])
    assert wrong(y, [40000]) == wrong(y, [INF]) == [] and wrong(y, [20000]) == [0]


def test_integers_wrap_and_bools_do_not():
    y = expected("InplaceIndexAdd", "int8", [100], [0, 0], [50, 50], [2])
    assert wrong(y, [300 - 256]) == [] and wrong(y, [127]) == [0]
    y = expected("InplaceIndexAdd", "bool", [False, False], [0] * 256, [True] * 256)
    assert wrong(y, [True, False]) == [] and wrong(y, [False, True]) == [0, 1]


def test_a_strided_slice_with_every_mask():
    x = np.arange(24).reshape(2, 3, 4)
    masks = {"shrink_axis_mask": 1, "new_axis_mask": 2, "ellipsis_mask": 4}
    lists = [-1, 1, 1, 1], [0, 1, 1, 1], [1, 1, 1, -2]
    y = expected("StridedSlice", "int8", x, *lists, **masks, begin_mask=8, end_mask=8)
    assert y.values.tolist() == [[[15, 13], [19, 17], [23, 21]]]
