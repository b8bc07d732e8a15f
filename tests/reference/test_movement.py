"""Data movement and selection, against loops that fetch one element at a time."""

from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import product
from math import prod

import numpy as np
import pytest
from inprocess import entry_for

from opcert.reference.domain.growth import room
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.choices import replaying
from opcert.strategies.valid.space import Space


def made(shape, element):
    """A shape, and the element at each of its indices in row-major order."""
    return tuple(shape), [element(list(i)) for i in product(*map(range, shape))]


def at(x, i):
    assert all(0 <= k < size for k, size in zip(i, x.shape, strict=True))
    return x[tuple(i)]


def spread(x, i):
    """The element that broadcasting puts at an index."""
    return at(x, [0 if n == 1 else k for k, n in zip(i[len(i) - x.ndim :], x.shape, strict=True)])


def common(*arrays):
    rank = max(x.ndim for x in arrays)
    padded = [(1,) * (rank - x.ndim) + x.shape for x in arrays]
    axes = [set(sizes) - {1} for sizes in zip(*padded, strict=True)]
    assert all(len(sizes) <= 1 for sizes in axes)
    return [min(sizes, default=1) for sizes in axes]


def swapped(items, axis, item):
    items = list(items)
    items[axis] = item
    return items


def broadcast_to(x, shape):
    own = [1] * (len(shape) - x.ndim) + list(x.shape)
    sizes = [own[axis] if size == -1 else size for axis, size in enumerate(shape.tolist())]
    assert all(have in (1, size) for have, size in zip(own, sizes, strict=True))
    yield made(sizes, lambda i: spread(x, i))


def tile(x, multiples):
    x = x.reshape((1,) * (len(multiples) - x.ndim) + x.shape)
    counts = [1] * (x.ndim - len(multiples)) + multiples.tolist()
    sizes = [n * m for n, m in zip(x.shape, counts, strict=True)]
    yield made(sizes, lambda i: at(x, [k % n for k, n in zip(i, x.shape, strict=True)]))


def slice_(x, offsets, size):
    spans = list(zip(x.shape, offsets.tolist(), size.tolist(), strict=True))
    assert all(0 <= start <= start + max(length, 0) <= n for n, start, length in spans)
    sizes = [n - start if length == -1 else length for n, start, length in spans]
    yield made(sizes, lambda i: at(x, offsets + i))


def padded_shape(x, paddings):
    sizes = [n + before + after for n, (before, after) in zip(x.shape, paddings, strict=True)]
    assert min(sizes) >= 0 and (paddings.min(axis=1) >= -np.array(x.shape)).all()
    return sizes


def pad(x, paddings, constant=None):
    def element(i):
        source = i - paddings[:, 0]
        if all(0 <= k < n for k, n in zip(source, x.shape, strict=True)):
            return at(x, source)
        return 0 if constant is None else constant.flat[0]

    yield made(padded_shape(x, paddings), element)


def mirror_pad(x, paddings, mode):
    sources = []
    for n, (before, after) in zip(x.shape, paddings.tolist(), strict=True):
        own = list(range(n))
        left, right = (own[::-1], own[::-1]) if mode == "SYMMETRIC" else (own[:0:-1], own[-2::-1])
        assert n or mode == "SYMMETRIC"
        assert before <= len(left) and after <= len(right)
        sources.append((left + own + right)[len(left) - before :])
    sizes = padded_shape(x, paddings)
    yield made(sizes, lambda i: at(x, [row[k] for row, k in zip(sources, i, strict=True)]))


def concat_d(*xs, concat_dim, N):
    assert len(xs) == N >= 2 and len({tuple(swapped(x.shape, concat_dim, 0)) for x in xs}) == 1
    sources = [(x, k) for x in xs for k in range(x.shape[concat_dim])]

    def element(i):
        x, k = sources[i[concat_dim]]
        return at(x, swapped(i, concat_dim, k))

    yield made(swapped(xs[0].shape, concat_dim, len(sources)), element)


def pack(*xs, axis, N):
    (shape,) = {x.shape for x in xs}
    assert N in (len(xs), 1) and -len(shape) - 1 <= axis <= len(shape)
    axis %= len(shape) + 1
    yield made([*shape[:axis], len(xs), *shape[axis:]], lambda i: at(xs[i.pop(axis)], i))


def unpack(x, num, axis):
    assert x.shape[axis] == num
    axis %= x.ndim
    for k in range(num):
        shape = x.shape[:axis] + x.shape[axis + 1 :]
        yield made(shape, lambda i, k=k: at(x, [*i[:axis], k, *i[axis:]]))


def split(split_dim, x, num_split):
    axis = split_dim.item()
    length, left = divmod(x.shape[axis], num_split)
    assert not left
    for k in range(num_split):
        shape = swapped(x.shape, axis, length)
        yield made(shape, lambda i, k=k: at(x, swapped(i, axis, k * length + i[axis])))


def roll(x, shifts, dims):
    assert len(shifts) == (len(dims) or 1)
    source = x if dims else x.reshape(-1)

    def element(i):
        for shift, axis in zip(shifts, dims or [0], strict=True):
            i[axis] = (i[axis] - shift) % source.shape[axis]
        return at(source, i)

    yield x.shape, made(source.shape, element)[1]


def transpose_v2(x, perm):
    perm = perm.tolist()
    yield made(
        [x.shape[a] for a in perm], lambda i: at(x, [i[perm.index(a)] for a in sorted(perm)])
    )


def select(condition, x1, x2):
    assert x1.shape == x2.shape and condition.ndim <= x1.ndim
    yield made(x1.shape, lambda i: at(x1 if spread(condition, i[: condition.ndim]) else x2, i))


def select_v2(condition, x1, x2):
    yield made(common(condition, x1, x2), lambda i: spread(x1 if spread(condition, i) else x2, i))


ORACLES = {
    "TensorMove": lambda x: [made(x.shape, lambda i: at(x, i))],
    "Fill": lambda dims, value: [made(dims.tolist(), lambda i: value.flat[0])],
    "BroadcastTo": broadcast_to,
    "Tile": tile,
    "Slice": slice_,
    "Pad": pad,
    "PadV2": pad,
    "MirrorPad": mirror_pad,
    "ConcatD": concat_d,
    "Pack": pack,
    "Unpack": unpack,
    "Split": split,
    "Roll": roll,
    "TransposeV2": transpose_v2,
    "Tril": lambda x, diagonal: [made(x.shape, lambda i: at(x, i) * (i[-2] + diagonal >= i[-1]))],
    "Triu": lambda x, diagonal: [made(x.shape, lambda i: at(x, i) * (i[-2] + diagonal <= i[-1]))],
    "Select": select,
    "SelectV2": select_v2,
    "MaskedFill": lambda x, mask, value: select_v2(mask, value, x),
}
#: TransposeV2 takes only certain sizes, and has a test of its own.
FREE = [op for op in ORACLES if op != "TransposeV2"]


@cache
def cases(op, dtype="float32", degenerate=True):
    space = Space(entry_for(op, dtype), degenerate)
    return [build(space, recipe) for recipe in recipes_for(space, Level.SMOKE, seed=3)]


def as_bits(array):
    """The loops move integers, so that -0, subnormals and NaN are compared exactly."""
    return array.view(np.uint32) if array.dtype == np.float32 else array


@pytest.mark.parametrize("op", ORACLES)
def test_the_reference_agrees_with_plain_loops(op):
    small = [s for s in cases(op) if sum(prod(e.shape) for e in s.expected) <= 1500]
    assert len(small) > 25
    for case in small:
        call = case.call
        rights = ORACLES[op](*map(as_bits, call.inputs), **call.attrs)
        for expected, (shape, elements) in zip(case.expected, rights, strict=True):
            assert (expected.shape, expected.dtype, expected.open) == (shape, np.float32, None)
            assert as_bits(expected.values).ravel().tolist() == elements


@pytest.mark.parametrize("op", FREE)
def test_tensors_stay_near_the_main_shape_and_within_rank_8(op):
    for case in cases(op):
        most, call = room(case.recipe.shape), case.call
        totals = Counter()
        for (position, _), array in case.data.items():
            totals[position] += array.size
        assert max(*totals.values(), sum(prod(out.shape) for out in call.outputs)) <= most
        assert case.rank <= 8


@pytest.mark.parametrize("op", FREE)
def test_degenerate_shapes_come_only_where_the_backend_takes_them(op):
    assert any(case.empty for case in cases(op))
    for case in cases(op, degenerate=False):
        assert not case.empty
        assert all(out.shape for out in case.call.outputs)


@pytest.mark.parametrize("op", ["Pad", "PadV2"])
def test_float8_is_padded_but_never_cropped(op):
    def least_padding(dtype):
        entry = entry_for(op, "int8")
        inputs, outputs = (
            tuple(replace(t, dtype=dtype) if t.dtype == "int8" else t for t in side)
            for side in (entry.inputs, entry.outputs)
        )
        space = Space(replace(entry, inputs=inputs, outputs=outputs))
        built = (build(space, recipe) for recipe in recipes_for(space, Level.SMOKE))
        return min(case.call.inputs[1].min() for case in built)

    assert least_padding("int8") < 0 == least_padding("float8_e4m3fn")


@pytest.mark.slow
def test_failures_with_dynamic_tensors_shrink_and_replay(project):
    backend = project.backend("""
        def run(self, call):
            ys = [np.array(y) for y in NumpyBackend().run(call)]
            if broken() and len(call.inputs) > 4:  # ConcatD loses its fifth input
                parts = [*call.inputs[:4], np.zeros_like(call.inputs[4]), *call.inputs[5:]]
                return np.concatenate(parts, call.attrs["concat_dim"])
            return [*ys[:2], ys[0], *ys[3:]] if broken() and len(ys) > 2 else ys
    """)
    status, printed = project.smoke(backend, "--catalogue", "--op", "Split", op="ConcatD")
    assert status == 1, printed
    failures = {result["op"]: result["failures"] for result in project.report()["results"]}
    (joined,), (parted,) = failures["ConcatD"], failures["Split"]
    assert joined["input_elements"] <= 5 and parted["input_elements"] <= 3
    replay = ["replay", "--backend", backend]
    replay += [project.folder / "opcert-results" / one["example"] for one in (joined, parted)]
    assert project.opcert(*replay)[0] == 1
    project.fix()
    assert project.opcert(*replay)[0] == 0


@pytest.mark.parametrize(("dtype", "block"), [("float32", 8), ("float16", 16)])
def test_transpose_v2_gets_only_the_calls_that_cann_sends_it(dtype, block):
    space, perms = Space(entry_for("TransposeV2", dtype)), Counter()
    for recipe in recipes_for(space, Level.STANDARD):
        x, perm = space.form(recipe.shape, replaying(recipe.answers)).form.inputs
        (first, *middle, last), perm = x.shape, tuple(perm.values)
        assert min(x.shape) >= 2
        if perm == (0, 2, 1):
            assert max(*middle, last) <= 128
        elif perm == (1, 0, 2):
            assert last < 4 * block or (last <= 256 and min(first, *middle) <= 64)
        else:
            assert 1024 <= first <= 2048 and min(middle) <= 64
            assert last <= 64 and last % block == 0
        assert prod(x.shape) <= 4 * Level.STANDARD.elements
        perms[perm] += prod(x.shape) > 1 << 16
    assert len(perms) == 3 and min(perms.values()) > 0
