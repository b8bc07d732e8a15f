"""The reductions, scans and orderings, against exact arithmetic and against brute force."""

import math
from collections import defaultdict
from fractions import Fraction
from functools import cache
from itertools import combinations, permutations, product

import numpy as np
import pytest
from inprocess import entry_for
from oracles import evaluate

from opcert.reference import Values, operator
from opcert.reference.acceptance.ordering import finite_keys, from_keys, keys
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.domain import patterns
from opcert.specs.dtypes import DTYPES, is_float, rounded
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space

FLOATS = ["float16", "bfloat16", "float32"]
NAN, INF = math.nan, math.inf
entry_for = cache(entry_for)


def expected(op, dtype, x, *others, accuracy=Accuracy(), **attrs):  # noqa: B008
    entry = entry_for(op, dtype)
    inputs = [np.array(x, DTYPES[dtype]), *map(np.array, others)]
    return evaluate(entry, inputs, [1] * len(inputs), Space(entry).defaults | attrs, accuracy)


def accepts(rights, *outputs):
    arrays = [np.array(o, r.dtype).reshape(r.shape) for o, r in zip(outputs, rights, strict=True)]
    return not any(r.compare(a, arrays).wrong.size for r, a in zip(rights, arrays, strict=True))


def small_cases(op, dtype):
    """The finite ones among the smoke cases, so that the aims and the forms are checked too."""
    space = Space(entry_for(op, dtype))
    recipes = [r for r in recipes_for(space, Level.SMOKE, 1) if math.prod(r.shape) <= 520]
    cases = [build(space, recipe) for recipe in recipes[::2]]
    with np.errstate(invalid="ignore"):
        finite = [s for s in cases if all(np.isfinite(a).all() for a in s.arrays)]
    assert len(finite) >= 8
    return [(s.call, s.expected) for s in finite]


def exactly(array):
    number = Fraction if is_float(array.dtype) else int
    wide = array.astype(float) if is_float(array.dtype) else array
    return {index: number(wide[index].item()) for index in np.ndindex(array.shape)}


def stored(numbers, dtype):
    if is_float(dtype):
        return rounded(np.array([float(max(min(n, 2**200), -(2**200))) for n in numbers]), dtype)
    return np.array([n % 2**64 for n in numbers], np.uint64).astype(dtype)


@pytest.mark.parametrize(
    ("op", "dtype", "fold"),
    [
        ("ReduceSum", "float32", sum),
        ("ReduceSum", "int64", sum),
        ("ReduceSum", "bool", sum),
        ("ReduceMean", "float16", lambda row: sum(row) / len(row) if row else NAN),
        ("ReduceProd", "bfloat16", math.prod),
        ("ReduceProd", "int32", math.prod),
        ("ReduceProd", "bool", math.prod),
        ("ReduceMax", "float16", max),
        ("ReduceMin", "int64", min),
        ("ReduceAll", "bool", all),
        ("ReduceAll", "float16", all),
        ("ReduceAny", "bool", any),
        ("ReduceAny", "float32", any),
    ],
)
def test_a_reduction_agrees_with_exact_arithmetic(op, dtype, fold):
    for call, rights in small_cases(op, dtype):
        x, axes = call.inputs
        taken = {axis % x.ndim for axis in axes.ravel().tolist()}
        if not taken and not call.attrs.get("noop_with_empty_axes"):
            taken = set(range(x.ndim))
        kept = [axis for axis in range(x.ndim) if axis not in taken]
        rows = {index: [] for index in np.ndindex(*(x.shape[axis] for axis in kept))}
        for index, number in exactly(x).items():
            rows[tuple(index[axis] for axis in kept)].append(number)
        shape = [x.shape[a] if a in kept else 1 for a in range(x.ndim)]
        assert list(rights[0].shape) == (
            shape if call.attrs["keep_dims"] else [shape[a] for a in kept]
        )
        assert accepts(rights, stored(map(fold, rows.values()), rights[0].dtype))


@pytest.mark.parametrize("dtype", ["bfloat16", "int32"])
def test_cumsum_agrees_with_exact_arithmetic(dtype):
    for call, rights in small_cases("Cumsum", dtype):
        x, axis = call.inputs[0], call.inputs[1].item() % call.inputs[0].ndim
        running, sums = defaultdict(int), {}
        for index, term in sorted(exactly(x).items(), reverse=call.attrs["reverse"]):
            row = index[:axis] + index[axis + 1 :]
            sums[index] = running[row] + (0 if call.attrs["exclusive"] else term)
            running[row] += term
        assert accepts(rights, stored([sums[index] for index in sorted(sums)], x.dtype))


def test_dot_and_add_n_agree_with_exact_arithmetic():
    for call, rights in small_cases("Dot", "float32") + small_cases("Dot", "int32"):
        x, y = map(exactly, call.inputs)
        assert accepts(rights, stored([sum(x[i] * y[i] for i in x)], rights[0].dtype))
    for call, rights in small_cases("AddN", "float16") + small_cases("AddN", "int32"):
        assert call.attrs["N"] == len(call.inputs)
        columns = zip(*(exactly(x).values() for x in call.inputs), strict=True)
        assert accepts(rights, stored(map(sum, columns), rights[0].dtype))


def every_order(step, terms):
    """What float32 gives for every way to combine the terms two at a time."""

    @cache
    def results(members):
        if len(members) == 1:
            return terms[list(members)]
        parts = (set(p) for n in range(1, len(members)) for p in combinations(members, n))
        pairs = ((results(frozenset(p)), results(members - p)) for p in parts)
        return np.unique(np.concatenate([step.outer(a, b).ravel() for a, b in pairs]))

    with np.errstate(all="ignore"):
        return results(frozenset(range(len(terms))))


def hard_rows(seed):
    rng = np.random.default_rng(seed)
    special = [0, INF, -INF, 3e38, -3e38, 2e38, 1e-45, 1e-30, 1e30, 1, -1, 0.5]
    for length in [2, 3, 4, 5] * 8:
        yield rng.uniform(-2, 2, length)
        yield rng.uniform(-1, 1, length) * np.exp2(rng.uniform(-80, 80, length))
        yield rng.choice([1, -1, 3, 2**23, -(2**23), 2**24 - 1, 4097], length)
        yield rng.choice(special, length)


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceProd", "ReduceMean", "Dot"])
def test_every_order_in_float32_is_accepted(op):
    for row, other in zip(hard_rows(0), hard_rows(1), strict=True):
        x, y, n = row.astype(np.float32), other.astype(np.float32), np.float32(len(row))
        rights = expected(op, "float32", x, y if op == "Dot" else [0])
        with np.errstate(all="ignore"):
            terms = x * y if op == "Dot" else x
            results = every_order(np.multiply if op == "ReduceProd" else np.add, terms)
            if op == "ReduceMean":
                results = [*results / n, *results * (1 / n), *every_order(np.add, x * (1 / n))]
        assert [result for result in results if not accepts(rights, result)] == [], (x, y)


@pytest.mark.parametrize(
    ("op", "x", "right", "wrong"),
    [
        ("ReduceSum", [2**23, 1, -(2**23), 2], [3], [3 + 2**-22, 2]),
        ("ReduceSum", [2**24, 1, -(2**24)], [0, 1], [6]),
        ("ReduceSum", [1 + 2**-23, -1], [2**-23], [0]),
        ("ReduceSum", [3e38, 3e38, -3e38], [3e38, INF], [NAN, -INF, 0]),
        ("ReduceSum", [3e38, 3e38, -INF], [-INF, NAN], [INF, 0]),
        ("ReduceSum", [1, INF], [INF], [NAN]),
        ("ReduceSum", [], [0], [NAN, 1e-45]),
        ("ReduceMean", [], [NAN], [0]),
        ("ReduceProd", [], [1], [0]),
        ("ReduceProd", [3, 5, 7, -0.5], [-52.5], [-52.500004, 52.5]),
        ("ReduceProd", [1e30, 1e30, 0], [0, NAN], [INF, 1e-45]),
        ("ReduceProd", [2.0**100, 2.0**100, -(2.0**-110)], [-(2.0**90), -INF], [INF, NAN, 0]),
        ("ReduceMax", [2, NAN], [NAN], [2]),
        ("ReduceMax", [-0.0, 0.0], [0.0, -0.0], [1e-45]),
    ],
)
def test_only_what_some_order_may_give_is_accepted(op, x, right, wrong):
    rights = expected(op, "float32", x, [0])
    assert [accepts(rights, y) for y in right + wrong] == [True] * len(right) + [False] * len(wrong)


def test_a_product_is_open_only_if_it_can_leave_the_range_both_ways():
    x = [[1e30, 1e30, 1e-30, 1e-30], [1e30, 1e30, 1e-30, 1], [1e30, 1, 1e-30, 1e-30]]
    assert expected("ReduceProd", "float32", x, [1])[0].open.tolist() == [True, False, False]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("op", "pattern", "without"),
    [
        ("ReduceSum", patterns.visible_terms, lambda whole, term, n: whole - term),
        ("ReduceMean", patterns.visible_in_means, lambda whole, term, n: whole - term / n),
        ("ReduceProd", patterns.visible_factors, lambda whole, term, n: whole / term),
    ],
)
def test_losing_any_one_element_of_a_long_row_is_rejected(op, pattern, without, dtype):
    for length in (2, 7, 2048, 4097, 2**20 + 7):
        (row,) = pattern(np.random.default_rng(length), 1, length, DTYPES[dtype])
        rights = expected(op, dtype, row, [0])
        whole = rights[0].real.value
        assert accepts(rights, whole)
        for term in np.unique(row.astype(np.float32)).tolist():
            assert not accepts(rights, without(whole, term, length)), (length, term)


@pytest.mark.parametrize("op", ["ReduceSum", "Cumsum", "ArgMaxV2"])
def test_every_seed_works_along_a_row_of_over_a_million(op):
    space = Space(entry_for(op, "float16"))
    recipes = recipes_for(space, Level.STANDARD, 5)
    assert {r.aim for r in recipes if r.shape[:1] > (2**20,)} == set(space.operator.hints.aims)


def test_a_filler_must_be_a_class_of_values_or_an_aim():
    with pytest.raises(TypeError, match="neither of Values nor an aim"):
        operator("Lost", filler="absent")(lambda x: x)
    assert Space(entry_for("Exp", "float32")).operator.hints.filler is Values.MIXED


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int16", "uint16"])
def test_keys_put_every_value_in_order(dtype):
    low, high = finite_keys(DTYPES[dtype])
    values = from_keys(np.arange(low, high + 1), DTYPES[dtype])
    assert (np.diff(values.astype(float)) > 0).all() and np.isfinite(values).all()
    assert keys(values).tolist() == list(range(low, high + 1))


def rank(value):
    return (1, 0) if math.isnan(value) else (0, value)


ROWS = [[2, 1, 2, 1], [0.0, -0.0, -1, 0.0], [NAN, INF, -NAN, -INF], [1, 4, 3, 2]]


@pytest.mark.parametrize("row", ROWS)
def test_an_index_of_an_extreme_is_accepted_just_where_the_definition_allows(row):
    nans = [i for i, value in enumerate(row) if math.isnan(value)]
    most, least = ([i for i, v in enumerate(row) if v == best(row)] for best in (max, min))
    for op, right in [("ArgMaxV2", most[:1]), ("ArgMin", least)]:
        rights = expected(op, "float32", row, 0)
        assert [i for i in range(-4, 6) if accepts(rights, i)] == (nans or right)
    for op, right in [("ArgMaxWithValue", most[:1]), ("ArgMinWithValue", least[:1])]:
        rights = expected(op, "float32", row, dimension=-1)
        pairs = product(range(4), repeat=2)
        assert {(i, rank(row[j])) for i, j in pairs if accepts(rights, i, row[j])} == {
            (i, rank(row[i])) for i in nans or right
        }


@pytest.mark.parametrize("row", ROWS)
@pytest.mark.parametrize("descending", [False, True])
def test_a_sort_is_accepted_in_just_the_orders_that_the_definition_allows(row, descending):
    stable = tuple(sorted(range(4), key=lambda i: rank(row[i]), reverse=descending))
    ranks = [rank(row[i]) for i in stable]
    loose = {p for p in permutations(range(4)) if [rank(row[i]) for i in p] == ranks}
    for flag, right in [(True, {stable}), (False, loose)]:
        rights = expected("Sort", "bfloat16", row, descending=descending, stable=flag)
        orders = product(range(4), repeat=4)
        assert {p for p in orders if accepts(rights, [row[i] for i in p], p)} == right


@pytest.mark.parametrize("row", ROWS)
@pytest.mark.parametrize(("largest", "in_order"), list(product([False, True], repeat=2)))
def test_top_k_is_accepted_in_just_the_ways_that_the_definition_allows(row, largest, in_order):
    best = sorted(map(rank, row), reverse=largest)[:2]
    forms = [best] if in_order else [best, best[::-1]]
    right = {p for p in permutations(range(4), 2) if [rank(row[i]) for i in p] in forms}
    rights = expected("TopKV2", "float16", row, 2, largest=largest, sorted=in_order)
    picks = product(range(-1, 5), repeat=2)
    assert {p for p in picks if accepts(rights, [row[i % 4] for i in p], p)} == right


@pytest.mark.parametrize("dtype", ["bfloat16", "int64"])
@pytest.mark.parametrize(
    "op", ["ArgMaxV2", "ArgMin", "ArgMaxWithValue", "ArgMinWithValue", "Sort", "TopKV2"]
)
def test_a_ranking_agrees_with_pythons_sort_along_any_axis(op, dtype):
    for call, rights in small_cases(op, dtype):
        (x, *given), attrs = call.inputs, call.attrs
        named = [attrs[name] for name in ("dimension", "axis", "dim") if name in attrs]
        axis = (named[0] if named else given[0].item()) % x.ndim
        falling = attrs.get("descending", attrs.get("largest", "Max" in op))
        count = {"Sort": x.shape[axis], "TopKV2": given and given[0].item()}.get(op, 1)
        rows = np.moveaxis(x, axis, -1)
        order = np.empty((*rows.shape[:-1], count), int)
        for index in np.ndindex(rows.shape[:-1]):
            row = exactly(rows[index])
            order[index] = [i for (i,) in sorted(row, key=row.get, reverse=falling)][:count]
        indices = np.moveaxis(order, -1, axis)
        values = np.take_along_axis(x, indices, axis)
        if op.startswith("Arg") and not attrs.get("keep_dims"):
            indices, values = indices.squeeze(axis), values.squeeze(axis)
        outputs = (indices, values)[: len(rights)] if op.startswith("Arg") else (values, indices)
        assert [right.shape for right in rights] == [indices.shape] * len(rights)
        assert accepts(rights, *outputs)


def test_a_sort_moves_its_values_bit_for_bit_along_any_axis():
    rights = expected("Sort", "float32", [[1, 0.0], [-0.0, -1]], axis=0)
    assert accepts(rights, [[-0.0, -1], [1, 0.0]], [[1, 1], [0, 0]])
    assert not accepts(rights, [[0.0, -1], [1, 0.0]], [[1, 1], [0, 0]])


def test_a_sort_may_take_subnormals_for_zeros_only_if_the_backend_flushes():
    row, flushing = [2e-40, 1e-40, -1], Accuracy(flushes=frozenset({"float32"}))
    rights = expected("Sort", "float32", row, stable=True, accuracy=flushing)
    assert accepts(rights, [-1, 2e-40, 1e-40], [2, 0, 1])
    assert accepts(rights, [-1, 1e-40, 2e-40], [2, 1, 0])
    assert not accepts(rights, [2e-40, 1e-40, -1], [0, 1, 2])
    assert not accepts(expected("Sort", "float32", row), [-1, 2e-40, 1e-40], [2, 0, 1])
