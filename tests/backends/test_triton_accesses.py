"""Each load, store and atomic of an interpreted kernel is checked, for its bounds and for races."""

import numpy as np
import pytest
import torch

from opcert.backends.triton.accesses import BadAccess, checked_accesses
from opcert.backends.triton.interpreter import mended_interpreter

tl = pytest.importorskip("triton.language")
from triton.runtime.interpreter import InterpretedFunction as jit  # noqa: E402
from triton.runtime.interpreter import InterpreterError  # noqa: E402

HAS_ATOMIC_STORE = hasattr(tl, "atomic_store")


def wrong_access(kernel, programs, *arguments):
    """In words, or None if the launch had none."""
    bad = BadAccess()
    with mended_interpreter(), np.errstate(all="ignore"), checked_accesses(bad):
        try:
            kernel[(programs,)](*arguments)
        except InterpreterError:
            if not (bad.stray or bad.race):
                raise
    return f"race: {bad.race}" if bad.race else bad.stray


@jit
def touch(X, Y, shift, n, HOW: tl.constexpr):
    at = tl.arange(0, 8)
    if HOW == "reads":
        tl.store(Y + at, tl.load(X + at + shift, mask=at < n))
    elif HOW == "writes":
        tl.store(X + at + shift, 1.0, mask=at < n)
    else:
        tl.atomic_add(X + at + shift, tl.load(Y + at), mask=at < n)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("how", ["reads", "writes", "atomically adds to"])
@pytest.mark.parametrize(
    ("shift", "n", "where"),
    [
        (0, 5, None),
        (99, 0, None),
        (0, 6, "past the end of X, first at element 5 of 5"),
        (-1, 1, "before the start of X, first at element -1 of 5"),
        (1 << 55, 1, "far outside any tensor"),
    ],
)
def test_an_access_outside_its_tensor_is_named_and_not_made(dtype, how, shift, n, where):
    around = np.zeros(15 * dtype.itemsize, np.uint8)
    x = torch.from_numpy(around[5 * dtype.itemsize : -5 * dtype.itemsize]).view(dtype)
    found = wrong_access(touch, 1, x, torch.ones(8, dtype=dtype), shift, n, how)
    if where is None:
        assert found is None
    else:
        assert found.startswith("test_triton_accesses.py:") and f"{how} {where}" in found
        assert not around.any()


def test_an_access_that_lands_in_another_argument_is_stray_too():
    both = np.zeros(16, np.float32)
    x, y = torch.from_numpy(both[:8]), torch.from_numpy(both[8:])
    assert "reads past the end of X" in wrong_access(touch, 1, x, y, 8, 1, "reads")


def test_a_view_may_reach_the_rest_of_its_storage():
    x, y = torch.arange(16.0), torch.zeros(8)
    assert wrong_access(touch, 1, x[4:6], y, -4, 8, "reads") is None
    assert torch.equal(y, x[:8])


@jit
def either(pair, Y, n):
    at = tl.arange(0, 4)
    tl.store(Y + at, tl.load(tl.where(at < n, pair[0] + at, pair[1] + at - n)))


def test_each_pointer_of_a_block_is_checked_against_its_own_tensor():
    pair, y = (torch.ones(1), torch.full((3,), 2.0)), torch.zeros(4)
    assert wrong_access(either, 1, pair, y, 1) is None and y.tolist() == [1, 2, 2, 2]
    assert "first at element 1 of 1" in wrong_access(either, 1, pair, y, 2)


@jit
def through_integers(X, Table, Y):
    tl.store(Table, X.to(tl.int64))
    tl.store(Y, tl.load(tl.load(Table + 1).to(tl.pointer_type(tl.float32))))


def test_a_pointer_as_an_integer_is_its_real_address():
    x, other, y = torch.zeros(1), torch.full((1,), 7.0), torch.zeros(1)
    table = torch.tensor([0, other.data_ptr()])
    assert wrong_access(through_integers, 1, x, table, y) is None
    assert (table[0], y[0]) == (x.data_ptr(), 7)


@jit
def by_blocks(X, Y, n, CHECKED: tl.constexpr):
    block = tl.make_block_ptr(X, (n,), (1,), (0,), (8,), (0,))
    tl.store(Y + tl.arange(0, 8), tl.load(block, boundary_check=CHECKED))


@pytest.mark.skipif(HAS_ATOMIC_STORE, reason="Triton 3.9 has no block pointers")
@pytest.mark.filterwarnings("ignore:.*make_block_ptr")
def test_a_block_pointer_needs_its_boundary_check():
    x, y = torch.ones(5), torch.zeros(8)
    assert wrong_access(by_blocks, 1, x, y, 5, (0,)) is None
    assert "past the end of X" in wrong_access(by_blocks, 1, x, y, 5, ())


@jit
def shares(Y, Lock, HOW: tl.constexpr):
    me, pair = tl.program_id(0), tl.arange(0, 2)
    if HOW == "own elements":
        tl.store(Y + me, tl.load(Y + me) + tl.load(Y + 3))
    elif HOW == "own bytes":
        tl.store(Y.to(tl.pointer_type(tl.int8)) + me, me + 1)
    elif HOW == "the same value":
        tl.store(Y, 5.0)
        tl.store(Y + 1 + me, tl.load(Y))
    elif HOW == "atomics":
        tl.atomic_add(Y + pair, 1.0)
    elif HOW == "a lock":
        while tl.atomic_cas(Lock, 0, 1) == 1:
            pass
        tl.store(Y, tl.load(Y) + 1)
        tl.atomic_xchg(Lock, 0)
    elif HOW == "the last adds up":
        tl.store(Y + me, 2.0)
        if tl.atomic_add(Lock, 1) == 1:
            tl.store(Y + 3, tl.sum(tl.load(Y + pair)))
            tl.store(Lock, 0)
    elif HOW == "a flag":
        while tl.load(Lock, volatile=True) < me:
            pass
        tl.store(Y, tl.load(Y) + 1)
        tl.store(Lock, me + 1)
    elif HOW == "other values":
        tl.store(Y, me + 2.0)
    elif HOW == "the previous result":
        tl.store(Y + me + 1, tl.load(Y + me) + 1)
    elif HOW == "the next input":
        tl.store(Y + me, tl.load(Y + me + 1) + 1)
    elif HOW == "the first clears":
        if me == 0:
            tl.store(Y + pair, 0.0)
        tl.atomic_add(Y + pair, 1.0)
    elif HOW == "a count that is not waited for":
        tl.atomic_add(Lock, 1)
        tl.store(Y, tl.load(Y) + 1)
    elif HOW == "a sum that is read too early":
        tl.atomic_add(Y, 1.0)
        tl.store(Y + 1 + me, tl.load(Y))
    elif HOW == "a look before an atomic maximum":
        if tl.load(Lock) < me + 1:
            tl.atomic_max(Lock, me + 1)
    elif HOW == "an input that is stored unchanged":
        tl.store(Y + me, tl.load(Y) * (me + 1))
    elif HOW == "the present value and then another":
        tl.store(Y, me + 1.0)
    elif HOW == "a store after atomics":
        tl.atomic_add(Y + pair, 1.0)
        tl.store(Y + 3, me + 2.0)


@pytest.mark.parametrize(
    ("how", "race"),
    [
        ("own elements", None),
        ("own bytes", None),
        ("the same value", None),
        ("atomics", None),
        ("a lock", None),
        ("the last adds up", None),
        ("a flag", None),
        ("other values", "writes an element of Y that another program writes"),
        ("the previous result", "reads an element of Y that another program writes"),
        ("the next input", "writes an element of Y that another program reads"),
        ("the first clears", "atomically adds to an element of Y that another program writes"),
        ("a count that is not waited for", "reads an element of Y that another program writes"),
        ("a sum that is read too early", "atomically adds to an element of Y that another"),
        ("a look before an atomic maximum", None),
        ("an input that is stored unchanged", None),
        ("the present value and then another", "another program writes the present value to"),
        ("a store after atomics", "first at element 3, in programs (0, 0, 0) and (1, 0, 0)"),
    ],
)
def test_programs_that_share_an_element_race_unless_they_agree_or_wait(how, race):
    found = wrong_access(shares, 2, torch.ones(4), torch.zeros(1, dtype=torch.int32), how)
    assert found is None if race is None else found.startswith("race: ") and race in found


@jit
def signals(Flag):
    tl.atomic_store(Flag, tl.program_id(0) + 1)


@pytest.mark.skipif(not HAS_ATOMIC_STORE, reason="needs Triton 3.9")
def test_atomic_stores_do_not_race():
    assert wrong_access(signals, 2, torch.zeros(1, dtype=torch.int32)) is None


@jit
def by_descriptor(X, Y, rows):
    tiles = tl.make_tensor_descriptor(X, (rows, 4), (4, 1), (4, 4))
    at = tl.arange(0, 4)
    tl.store(Y + at[:, None] * 4 + at[None, :], tiles.load([0, 0]))


def test_a_descriptor_may_not_claim_more_than_its_tensor_has():
    x, y = torch.ones(3, 4), torch.zeros(4, 4)
    assert wrong_access(by_descriptor, 1, x, y, 3) is None
    assert "past the end of X" in wrong_access(by_descriptor, 1, x, y, 4)


def test_programs_of_two_launches_do_not_race():
    y, lock = torch.ones(4), torch.zeros(1, dtype=torch.int32)
    bad = BadAccess()
    with mended_interpreter(), checked_accesses(bad):
        shares[(2,)](y, lock, "own elements")
        shares[(1,)](y, lock, "the next input")
    assert not bad.race and y.tolist() == [3, 2, 1, 1]
